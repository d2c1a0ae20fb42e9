"""Where a ledger starts: the states that a node may have been in when it was reported."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import accumulate, islice, product
from operator import add, attrgetter, or_
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kscheduler.api.topology import Topology
from kscheduler.numa.kubelet.admission import ideal_width, pins
from kscheduler.numa.kubelet.budget import STEPS, Budget, OutOfSteps
from kscheduler.numa.kubelet.demand import NOTHING, Demand
from kscheduler.numa.kubelet.holding import Block, Holding, ManagerState
from kscheduler.numa.kubelet.node import (
    RESTRICTED,
    Counts,
    Kubelet,
    State,
)
from kscheduler.numa.ledger import attribution, hidden_use
from kscheduler.numa.ledger.attribution import Pods, guesses, refitted, without
from kscheduler.numa.ledger.counting import Named
from kscheduler.numa.ledger.coverage import Cover
from kscheduler.numa.ledger.lower_bounds import LowerBound
from kscheduler.numa.ledger.memory_trail import MemoryTrail
from kscheduler.numa.ledger.per_pod_reports import holding_of, zone_set
from kscheduler.numa.ledger.report import AGENT, Amounts, Report
from kscheduler.numa.ledger.rte import container_zones
from kscheduler.numa.ledger.scenario import (
    ANONYMOUS,
    MOST_SCENARIOS,
    Scenario,
    distinct_scenarios,
    fits,
)
from kscheduler.numa.ledger.stored_placement import Stored
from kscheduler.numa.ledger.tracked_pod import TrackedPod

_MOST_HOLDINGS = 400  # In all scenarios together, which bounds the work on a crowded node.
_ANONYMOUS: WeakKeyDictionary[Report, tuple[MemoryTrail, Scenario]] = WeakKeyDictionary()


class Baseline(NamedTuple):
    scenarios: Sequence[Scenario]
    used: Amounts = ()  # What the pods that are not located in the scenarios must be part of.
    unlocated: Mapping[str, tuple[Demand, Named]] = {}  # By UID.
    unknown_pods: tuple[str, ...] = ()  # In the agent's report, and not among the pods we know.
    narrow: bool = False  # No anonymous memory spans zones.
    consistent: bool = True  # The amounts bear every stored placement out.
    lower_bound: LowerBound | None = None  # Set if `scenarios` is only a sample.


class _Branch(NamedTuple):
    """Where some pods may be, and what is left of the amounts in use without them."""

    held: Mapping[str, Holding]
    rest: Amounts


def named_in(report: Report, tracked_pods: Sequence[TrackedPod]) -> tuple[TrackedPod, ...]:
    """The pods that the agent's or koordlet's report lists."""
    if report.reporter == AGENT:
        return tuple(tracked for tracked in tracked_pods if tracked.uid in report.holders)
    by_uid = {tracked.uid: tracked for tracked in tracked_pods}
    # By name too, for a static pod, whose mirror has another UID.
    first = {tracked.key: tracked for tracked in reversed(tracked_pods) if not tracked.witnessed}
    found = (by_uid.get(pod.uid) or first.get(key) for key, pod in report.holders.items())
    return tuple(sorted(filter(None, found), key=lambda tracked: tracked.arrived))


def from_state(report: Report, covered: Sequence[TrackedPod], speculate: bool) -> Baseline:
    assert report.state
    key = attrgetter("uid" if report.reporter == AGENT else "key")
    listed = {key(tracked): tracked for tracked in covered}
    held, unknown_pods = {}, []
    for name, pod in report.holders.items():
        tracked = listed.get(name)
        holding = holding_of(report.kubelet, pod, tracked.demand if tracked else NOTHING)
        if any(holding) and (tracked or speculate):
            held[tracked.uid if tracked else name] = holding
            unknown_pods += [] if tracked else [name]
    scenario = Scenario(report.state, held)
    return Baseline([scenario], unknown_pods=tuple(unknown_pods))


def from_amounts(
    report: Report,
    topology: Topology,
    cover: Cover,
    initializing: frozenset[str],
    speculate: bool,
    trail: MemoryTrail,
    budget: Budget,
) -> Baseline:
    """`speculate`: the report may count pods that left before we knew of them."""
    kubelet = report.kubelet
    pods = [tracked for tracked in cover.pods if pins(kubelet, tracked.demand)]
    # A fingerprint that matches no pods of ours says that the totals may agree by chance.
    suspect = speculate and bool(report.fingerprint) and not cover.confirmed
    speculate &= not (cover.confirmed or cover.exact) and bool(pods or report.fingerprint)
    if not (pods or cover.partial or speculate):
        return Baseline([anonymous(report, trail)])
    used, named = _with_zoneless(report, pods), _named_zones(kubelet, topology, pods)
    stored = _usable(kubelet, used, {t.uid: t.stored(kubelet, topology.name) for t in pods})
    hiding = {t.uid for t in pods if hidden_use.hides_something(report, t, initializing)}
    wanted = [t for t in pods if stored[t.uid] or cover.partial or t.uid in hiding]
    wanted.sort(key=lambda tracked: _looseness(kubelet, tracked, stored[tracked.uid]))
    most = max(2, min(MOST_SCENARIOS, _MOST_HOLDINGS // max(1, len(wanted))))
    branches, consistent, skipped = [_Branch({}, used)], True, []
    for tracked in wanted:
        options, zones = list(stored[tracked.uid]), named.get(tracked.uid, ())
        try:
            branches, as_stored = _grown(kubelet, branches, tracked, options, zones, most, budget)
            consistent &= as_stored or not options
        except OutOfSteps:
            skipped += [tracked] if tracked.uid in hiding else []
    unlocated = {
        t.uid: (t.demand, named.get(t.uid, ())) for t in pods if t.uid not in branches[0].held
    }
    branches = _plausible(report, branches, list(unlocated.values()))
    if not unlocated:
        branches = _without_residue(report, cover, branches)
    complete = not skipped
    if speculate or (suspect and not consistent):
        annotated, listed_all = _as_annotated(report, stored, most)
        branches, complete = branches + annotated, complete and listed_all
    narrow = cover.exact and kubelet.policy == RESTRICTED
    scenarios = [_charged(kubelet, branch, initializing, trail, narrow) for branch in branches]
    scenarios = list(distinct_scenarios(scenarios, ids=False))
    bound = None
    if not complete or len(scenarios) > MOST_SCENARIOS:
        bound = hidden_use.lower_bound(kubelet, scenarios, skipped, initializing)
    return Baseline(scenarios, used, unlocated, (), narrow, consistent, bound)


def anonymous(report: Report, trail: MemoryTrail) -> Scenario:
    """Where no pod that we know accounts for any of the use."""
    if (known := _ANONYMOUS.get(report)) is None or known[0] != trail:
        rest = _Branch({}, report.used)
        scenario = _charged(report.kubelet, rest, frozenset(), trail, narrow=False)
        known = _ANONYMOUS[report] = trail, scenario
    return known[1]


def _usable(
    kubelet: Kubelet, used: Amounts, stored: Mapping[str, Stored]
) -> dict[str, Sequence[Holding]]:
    """Annotations that are samples count only if all pods' first options give just the amounts."""
    if any(each.sample for each in stored.values()):
        rest: Amounts | None = used
        for each in sorted(stored.values(), key=lambda each: _width(kubelet, each.holdings)):
            rest = rest and without(kubelet, rest, each.holdings[0]) if each.holdings else None
        if rest is None or any(map(any, rest)):
            return {uid: () if each.sample else each.holdings for uid, each in stored.items()}
    return {uid: each.holdings for uid, each in stored.items()}


def _width(kubelet: Kubelet, holdings: Sequence[Holding]) -> int:
    return holdings[0].zones(kubelet).bit_count() if holdings else 0


def _plausible(report: Report, branches: list[_Branch], others: Pods) -> list[_Branch]:
    """Those that leave room for what is held unseen, and for the other pods; else all."""
    if len(branches) == 1:
        return branches
    free = report.kubelet.empty._replace(free=report.free)
    fitting = [b for b in branches if _all_fit(free, [held.hidden for held in b.held.values()])]
    branches = fitting or branches
    rests, budget = [branch.rest for branch in branches], Budget(STEPS // 10)
    return [branches[at] for at in attribution.with_room_for(report.kubelet, rests, others, budget)]


def _all_fit(state: State, holdings: Iterable[Holding]) -> bool:
    units: dict[int, Counts] = {}
    blocks: list[Block] = []
    for holding in holdings:
        blocks += holding.lasting_blocks
        for index, counts in holding.units:
            units[index] = tuple(map(add, units[index], counts)) if index in units else counts
    return fits(state, Holding(tuple(units.items()), 0, tuple(blocks)))


def _as_annotated(
    report: Report, stored: Mapping[str, Sequence[Holding]], most: int
) -> tuple[list[_Branch], bool]:
    """The pods where their annotations say, and nothing else; none if some pod lacks one.

    With whether those are all.
    """
    choices = list(islice(product(*stored.values()), 2 * most + 1))
    fitting = [choice for choice in choices if _all_fit(report.kubelet.empty, choice)]
    branches = [_Branch(dict(zip(stored, c, strict=True)), _nothing(report)) for c in fitting]
    return branches[:most], len(choices) <= 2 * most and len(branches) <= most


def _nothing(report: Report) -> Amounts:
    return tuple((0,) * len(row) for row in report.used)


def _with_zoneless(report: Report, pods: Sequence[TrackedPod]) -> Amounts:
    """Devices that pods hold and no zone shows as used must be those with no zone."""
    used, shown = list(report.used), [tracked.demand.shown(report.kubelet) for tracked in pods]
    for index, supply in enumerate(report.kubelet.supplies):
        if supply.others == (0,):
            unseen = sum(amounts.get(supply.name, 0) for amounts in shown) - sum(used[index])
            used[index] = (*used[index][:-1], max(0, min(unseen, supply.allocatable[-1])))
    return tuple(used)


def _named_zones(
    kubelet: Kubelet, topology: Topology, pods: Sequence[TrackedPod]
) -> dict[str, Named]:
    containers = {
        (tracked.namespace, tracked.name, need.name): tracked.uid
        for tracked in pods
        for need in tracked.demand.shown_needs(kubelet)
        if any(name in kubelet.index for name, _ in need.amounts)
    }
    named: dict[str, Named] = {}
    for container, zone in container_zones(topology, containers).items():
        uid = containers[container]
        named[uid] = (*named.get(uid, ()), (container[2], zone_set(kubelet.zones, [zone])))
    return named


def _looseness(
    kubelet: Kubelet, tracked: TrackedPod, stored: Sequence[Holding]
) -> tuple[bool, int]:
    """The surest pods are located first, and wide ones last: they take what the others leave."""
    if not stored:
        return ideal_width(kubelet, tracked.demand) > 1, MOST_SCENARIOS + 1
    return _width(kubelet, stored) > 1, len(stored)


def _grown(
    kubelet: Kubelet,
    branches: list[_Branch],
    tracked: TrackedPod,
    stored: list[Holding],
    named: Named,
    most: int,
    budget: Budget,
) -> tuple[list[_Branch], bool]:
    """The branches with the pod located in every way that fits, and whether that is as stored.

    Raises OutOfSteps if they would be more than `most`, or are too costly to find.
    """
    if (tries := len(branches) * len(stored)) > 1:
        budget.spend(tries * 15)
    zones = reduce(or_, (zones for _, zones in named), 0)
    stored = [holding for holding in stored if holding.zones(kubelet) & zones == zones]
    fixed = kubelet.strict and not kubelet.aligns_by_socket
    movable = [h for h in stored if not fixed or h.zones(kubelet).bit_count() > 1]
    sources: list[Callable[[Amounts], Iterable[Holding | None]]] = [
        lambda rest: stored,
        lambda rest: [refitted(kubelet, rest, holding) for holding in movable],
        lambda rest: guesses(kubelet, rest, tracked.demand, named, budget),
    ]
    for source in sources:
        grown = [
            _Branch({**branch.held, tracked.uid: holding}, rest)
            for branch in branches
            for holding in source(branch.rest)
            if holding and (rest := without(kubelet, branch.rest, holding)) is not None
        ]
        if len(grown) > most:
            raise OutOfSteps
        if grown:
            return grown, source is sources[0]
    return branches, False


def _without_residue(report: Report, cover: Cover, branches: list[_Branch]) -> list[_Branch]:
    """With every pod located, what is left over may be an artefact."""
    kubelet = report.kubelet
    # A pod caught in mid-admission is charged afresh, so its part so far must not count too.
    rest = {s.name: sum(row) for s, row in zip(kubelet.supplies, branches[0].rest, strict=True)}
    if any(_is_part_of(kubelet, tracked.demand, rest) for tracked in cover.partial):
        return [branch._replace(rest=_nothing(report)) for branch in branches]
    exact = [branch for branch in branches if not any(map(any, branch.rest))]
    return exact or [_without_overcharge(kubelet, branch) for branch in branches]


def _is_part_of(kubelet: Kubelet, demand: Demand, amounts: Mapping[str, int]) -> bool:
    """Whether each amount is what the pod's first so many containers ask for."""
    needs = [dict(need.amounts) for need in demand.shown_needs(kubelet)]
    return all(
        amount in accumulate((need.get(name, 0) for need in needs), initial=0)
        for name, amount in amounts.items()
    )


def _without_overcharge(kubelet: Kubelet, branch: _Branch) -> _Branch:
    """RTE charges a block that spans zones in full to each of them."""
    blocks = (block for holding in branch.held.values() for block in holding.shown_blocks)
    if not (wide := reduce(or_, (b.zones for b in blocks if b.zones.bit_count() > 1), 0)):
        return branch
    rest = tuple(
        tuple(0 if index in kubelet.kinds and wide >> zone & 1 else n for zone, n in enumerate(row))
        for index, row in enumerate(branch.rest)
    )
    return branch._replace(rest=rest)


def _charged(
    kubelet: Kubelet,
    branch: _Branch,
    initializing: frozenset[str],
    trail: MemoryTrail,
    narrow: bool,
) -> Scenario:
    """What the report shows is charged first, and what it hides as far as there is room for it."""
    managers, held = ManagerState(kubelet, kubelet.empty), {}
    for uid, holding in branch.held.items():
        lasting = holding._replace(blocks=holding.lasting_blocks)
        held[uid] = attribution.with_cpus(kubelet, managers.cpus, lasting)
        managers.charge(held[uid])
    held[ANONYMOUS] = attribution.anonymous_holding(
        kubelet, managers.state(), branch.rest, narrow=narrow
    )
    managers.charge(held[ANONYMOUS])
    managers = ManagerState(kubelet, trail.applied(kubelet, managers.state(), held.values()))
    for uid in initializing & branch.held.keys():
        passing = Holding(blocks=tuple(block for block in branch.held[uid].blocks if block.stage))
        if fits(managers.state(), passing):
            managers.charge(passing)
            held[uid] = held[uid]._replace(blocks=passing.blocks + held[uid].blocks)
    return Scenario(managers.state(), held, branch.rest)
