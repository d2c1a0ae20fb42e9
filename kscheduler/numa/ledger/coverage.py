"""Which of a node's pods a stock exporter's report accounts for.

The kubelet admits pods in binding order, so a report covers those up to some point, less some of
those that were leaving. The fingerprint tells which; without one, we go by the pods that had been
admitted when it arrived. Either way the amounts must bear it out, since the pod-resources API
lists a pod in mid-admission with part of what it gets, and some kubelets list finished pods.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, product
from operator import attrgetter
from typing import NamedTuple

from kscheduler.numa.kubelet.admission import pins
from kscheduler.numa.kubelet.budget import STEPS
from kscheduler.numa.ledger.attribution import without
from kscheduler.numa.ledger.fingerprint import of_hashes
from kscheduler.numa.ledger.report import Report
from kscheduler.numa.ledger.tracked_pod import NEVER, TrackedPod

_SEARCH_STEPS = STEPS // 4
_MOST_SHUFFLED = 7  # Leaving pods that are tried in every combination.
_MOST_RIVALS = 4
_OVERTAKEN = 8  # Pods whose binding we may hear of later than of a report that lists them.

Pods = Sequence[TrackedPod]


class Cover(NamedTuple):
    pods: tuple[TrackedPod, ...]  # In binding order.
    confirmed: bool  # By the fingerprint.
    exact: bool  # They add up to just the amounts in use.
    partial: tuple[TrackedPod, ...] = ()  # Listed, but not counted in full.


def eligible(report: Report, tracked_pods: Pods, since: int) -> tuple[TrackedPod, ...]:
    """The pods that a report which arrived at that tick can know of."""
    known = max(
        (at + 1 for at, t in enumerate(tracked_pods) if min(t.arrived, t.admitted) < since),
        default=0,
    )
    return tuple(tracked_pods[: known + _OVERTAKEN if report.fingerprint else known])


def covers(report: Report, tracked_pods: Pods, since: int) -> list[Cover]:
    """The likeliest first. There are several where like pods came and went."""
    listed = _by_fingerprint(report, tracked_pods, since)
    if not tracked_pods:
        return [Cover((), bool(listed), exact=not any(map(any, report.used)))]
    totals = _Totals(report, tracked_pods)
    if listed:
        exact = [pods for pods in listed if totals.balance(pods)]
        found = exact or _balanced(totals, listed[0], since)
        likeliest = listed[0]
    else:
        tracked_pods = [t for t in tracked_pods if min(t.arrived, t.admitted) < since]
        found = _balanced(totals, tracked_pods, since)
        likeliest = [t for t in tracked_pods[: _admitted(tracked_pods, since)] if t.left > since]
    if found and listed and report.exclusive_only:
        found = [_with_unseen(report, tracked_pods, pods, since) for pods in found]
    if found:
        return [Cover(_ordered(pods), bool(listed), exact=True) for pods in found]
    kept = totals.trimmed(likeliest)
    partial = tuple(t for t in likeliest if t not in kept) if listed else ()
    return [Cover(_ordered(kept), bool(listed), False, partial)]


def borne_out(report: Report, cover: Cover, node: str, previous: int) -> Cover:
    """Without the pods that came since the `previous` report and are not where we expected them.

    Where the totals do not add up, use that no pod explains could otherwise pass for theirs.
    """
    if cover.exact:
        return cover
    kubelet, rest, kept = report.kubelet, report.used, []
    for tracked in cover.pods:
        holdings, _, sample = tracked.stored(kubelet, node)
        stored = () if sample else holdings
        left = next(filter(None, (without(kubelet, rest, holding) for holding in stored)), None)
        if left or not stored or not previous or tracked.arrived < previous:
            rest = left or rest
            kept.append(tracked)
    return cover._replace(pods=tuple(kept))


def _by_fingerprint(report: Report, tracked_pods: Pods, since: int) -> list[Pods]:
    if not report.fingerprint:
        return []
    if report.exclusive_only:
        tracked_pods = [t for t in tracked_pods if _holds_something(report, t)]
    hashes = {tracked.uid: tracked.hash for tracked in tracked_pods}
    reused = len(set(hashes.values())) < len(hashes)  # A name: two sets may then match.
    matches = (
        pods
        for pods in _candidates(tracked_pods, since)
        if of_hashes([hashes[tracked.uid] for tracked in pods]) == report.fingerprint
    )
    return list(islice(matches, _MOST_RIVALS if reused else 1))


def _holds_something(report: Report, tracked: TrackedPod) -> bool:
    return not report.kubelet.index.keys().isdisjoint(tracked.demand.shown(report.kubelet))


def _with_unseen(report: Report, tracked_pods: Pods, listed: Pods, since: int) -> Pods:
    """Adds the pods of that time whose pinned resources are all hidden, so that none lists them.

    To replay them after the listed ones would move them to other zones.
    """
    last, unseen = max((tracked.arrived for tracked in listed), default=0), []
    for tracked in tracked_pods:
        if not pins(report.kubelet, tracked.demand) or tracked.left < since:
            continue
        shows = _holds_something(report, tracked)
        if tracked.arrived > last and (shows or tracked.admitted > since):
            break
        unseen += [] if shows else [tracked]
    return [*listed, *unseen]


def _balanced(totals: "_Totals", tracked_pods: Pods, since: int) -> list[Pods]:
    pinned = [tracked for tracked in tracked_pods if pins(totals.kubelet, tracked.demand)]
    if not pinned:
        return [()] if totals.balance(()) else []
    rivals = _MOST_RIVALS if any(tracked.leaving for tracked in pinned) else 1
    return list(islice(filter(totals.balance, _candidates(_ordered(pinned), since)), rivals))


def _ordered(pods: Iterable[TrackedPod]) -> tuple[TrackedPod, ...]:
    return tuple(sorted(pods, key=lambda tracked: tracked.arrived))


def _admitted(tracked_pods: Pods, since: int) -> int:
    """How many, from the first, the kubelet had taken by then."""
    return max(
        (at + 1 for at, tracked in enumerate(tracked_pods) if tracked.admitted < since), default=0
    )


def _candidates(tracked_pods: Pods, since: int) -> Iterator[Pods]:
    """The sets of pods that the report may cover, the likeliest first, until the steps are spent.

    If the true set is not reached, the report is read like one with no fingerprint.
    """
    admitted = _admitted(tracked_pods, since)
    cuts = [*range(admitted, len(tracked_pods) + 1), *range(admitted - 1, -1, -1)]
    seen, steps = set(), _SEARCH_STEPS
    for shuffled, cut in product((False, True), cuts):
        staying = [tracked for tracked in tracked_pods[:cut] if tracked.stopping == NEVER]
        leaving = [tracked for tracked in tracked_pods[:cut] if tracked.stopping != NEVER]
        steps -= 2 + cut // 8
        for kept in _shuffled(leaving) if shuffled else _in_turn(leaving, since):
            if (steps := steps - 1 - len(kept) // 10) < 0:
                return
            if (key := (len(staying), frozenset([t.uid for t in kept]))) not in seen:
                seen.add(key)
                steps -= 2 + cut // 6
                yield [*staying, *kept]


def _in_turn(leaving: Pods, since: int) -> Iterator[Pods]:
    """Those still there, if they went in the order of stopping, of leaving or of erasure."""
    yield [tracked for tracked in leaving if tracked.left > since]
    for moment in ("stopping", "left", "erased_at"):
        latest = sorted(leaving, key=attrgetter(moment), reverse=True)
        yield from (latest[:count] for count in range(len(latest) + 1))


def _shuffled(leaving: Pods) -> Iterator[Pods]:
    latest = sorted(leaving, key=attrgetter("left"), reverse=True)[:_MOST_SHUFFLED]
    return (kept for size in range(1, len(latest)) for kept in combinations(latest, size))


class _Totals:
    """Weighs pods against the whole node's use of each resource that the zones show in full."""

    def __init__(self, report: Report, tracked_pods: Pods) -> None:
        self.kubelet = report.kubelet
        supplies = zip(self.kubelet.supplies, report.used, strict=True)
        self._used = {supply.name: sum(used) for supply, used in supplies if not supply.others}
        demands = {tracked.demand for tracked in tracked_pods}
        self._weights = {demand: self._weight(demand.shown(self.kubelet)) for demand in demands}
        self._total = self._weight(self._used)

    def _weight(self, amounts: dict[str, int]) -> int:
        """All amounts in one integer, so that one sum adds them all."""
        return sum([amounts.get(name, 0) << 80 * at for at, name in enumerate(self._used)])

    def balance(self, pods: Pods) -> bool:
        return sum([self._weights[tracked.demand] for tracked in pods]) == self._total

    def trimmed(self, pods: Pods) -> list[TrackedPod]:
        """Without the leaving and then the latest pods, for as long as they outweigh the use."""
        amounts = {tracked.uid: tracked.demand.shown(self.kubelet) for tracked in pods}
        if not any(amounts.values()):
            return list(pods)
        excess = {
            n: sum(a.get(n, 0) for a in amounts.values()) - use for n, use in self._used.items()
        }
        kept = []
        for tracked in sorted(pods, key=lambda t: (t.stopping == NEVER, -t.arrived)):
            own = amounts[tracked.uid]
            if any(excess.get(name, 0) > 0 for name in own):
                excess = {name: over - own.get(name, 0) for name, over in excess.items()}
            else:
                kept.append(tracked)
        return kept
