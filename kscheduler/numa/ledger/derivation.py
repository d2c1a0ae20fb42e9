"""A node's ledger, as a pure function of its History and of the pods that we are binding to it.

It starts from the report, and replays in order what the report does not cover. docs/ledger.md
explains how, with an example.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kscheduler.api.pod import Pod
from kscheduler.api.topology import Topology
from kscheduler.numa.kubelet.admission import Admitted, pins
from kscheduler.numa.kubelet.budget import STEPS, Budget
from kscheduler.numa.kubelet.causes import NOT_PROVEN, Refusal
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import Holding
from kscheduler.numa.kubelet.node import SINGLE_NUMA_NODE, Kubelet, State
from kscheduler.numa.ledger import baseline, coverage, lower_bounds, timeline
from kscheduler.numa.ledger.admissions import admissions
from kscheduler.numa.ledger.attribution import distinct
from kscheduler.numa.ledger.cache import DerivationCache
from kscheduler.numa.ledger.history import History, Reading
from kscheduler.numa.ledger.lower_bounds import LowerBound
from kscheduler.numa.ledger.memory_trail import MemoryTrail, may_span, trail
from kscheduler.numa.ledger.replay import Replay
from kscheduler.numa.ledger.report import Amounts, Report
from kscheduler.numa.ledger.scenario import distinct_states
from kscheduler.numa.ledger.tracked_pod import NEVER, TrackedPod, track

_WHAT_IF_STEPS = STEPS // 4
_BASELINE_STEPS = STEPS // 3
_MOST_MOMENTS = 32


class Prediction(Struct, frozen=True):
    """A pod is admitted if `holdings` has any: one for each outcome that is possible."""

    holdings: Sequence[Holding] = ()
    refusal: Refusal | None = None  # None, with no holdings: too many states are possible to tell.
    doubtful: bool = False  # It is turned down although the likeliest outcome is an admission.
    widest: int = 0  # The most zones that it may take, even where `holdings` is only a sample.
    sample: bool = False  # More outcomes are possible than `holdings` has.


class Ledger(Struct, frozen=True):
    report: Report
    kubelet: Kubelet  # The report's.
    states: Sequence[State]  # All that are possible, the likeliest first.
    lower_bound: LowerBound | None  # Set if `states` is only a sample.
    least: Amounts  # What a pod that takes one zone is sure to find in each,
    most: Amounts  # and the most that each may have.
    reported: State  # As the report had it, with what the report hides.
    unconfirmed: tuple[str, ...]  # The UIDs of the pods that hold room and that it does not cover.
    doubted: tuple[str, ...]  # Those of them that the kubelet may refuse.
    awaits_report: bool  # Only a report can tell where there is room now.
    confirmed: bool  # The report names the pods that it covers, and we know them.
    held: Sequence[Mapping[str, Holding]]  # In each scenario, what the located pods hold, by UID.

    @property
    def uncertain(self) -> bool:
        return len(self.states) > 1 or self.lower_bound is not None or bool(self.report.sick)

    @property
    def digest(self) -> int:
        """A hash of all that its predictions depend on."""
        return hash((self.kubelet, *self.states, self.lower_bound, self.report.sick))

    def predict(self, demand: Demand, budget: Budget | None = None) -> Prediction:
        """Runs the model in every state. What it leaves open, a lower bound has to prove."""
        holdings: list[Holding] = []
        budget, widest, proven, complete = budget or Budget(), 0, not self.lower_bound, True
        for state in self.states:
            if holdings and budget.left < 0:
                proven = False
                break
            found = admissions(self.report, state, demand, budget)
            widest, complete = max(widest, found.widest), complete and found.complete
            for outcome in found.listed:
                if isinstance(outcome, Admitted):
                    holdings.append(outcome.holding)
                elif outcome is NOT_PROVEN and holdings:
                    proven = False
                else:
                    return Prediction((), outcome, doubtful=bool(holdings))
        if not proven:
            bound = self.lower_bound or LowerBound.of_states(self.states)
            if not (bound.admits(self.report, demand) and self._totals_suffice(demand)):
                return Prediction(doubtful=True) if self.uncertain else Prediction((), NOT_PROVEN)
            widest = max(widest, bound.widest(self.report, demand))
        listed = distinct(holdings) if len(holdings) > 1 else holdings
        return Prediction(listed, widest=widest, sample=not (proven and complete))

    def _totals_suffice(self, demand: Demand) -> bool:
        index, sick = self.kubelet.index, dict(self.report.sick)
        return all(
            amount + sick.get(index[name], 0) <= sum(state.free[index[name]])
            for name, amount in demand.peak.items()
            if name in index
            for state in self.states
        )


def derive(
    history: History,
    assumed: Sequence[Pod] = (),
    evicted: Sequence[Pod] = (),
    added: Sequence[Pod] = (),
    cache: DerivationCache | None = None,
) -> Ledger | None:
    """None if the node has no usable report. `evicted` and then `added` make it a what-if."""
    if not (reading := history.reading) or not (report := history.report):
        return None
    cache = cache or DerivationCache()
    tracked_pods = [*history.tracked_pods.values(), *_newcomers(assumed, history.tick)]
    replay, covered, confirmed = _from_report(history, reading, report, tracked_pods, cache)
    replayed = timeline.uncovered(report, tracked_pods, covered, history.reported)
    possible = cache.replayed(replay, timeline.events(report, covered, replayed), len(assumed))
    if evicted or added:
        possible = replace(possible, steps=max(possible.steps, _WHAT_IF_STEPS))
        gone = {pod.uid for pod in evicted}
        victims = [t for t in tracked_pods if t.uid in gone and pins(report.kubelet, t.demand)]
        possible = replay.leave(possible, victims)
        # A trial may have placed an added pod before the evictions. Its annotation then says where.
        guests = _newcomers(added, history.tick + len(assumed), witnessed=False)
        possible = replay.arrive(possible, [t for t in guests if pins(report.kubelet, t.demand)])
    possible = replay.fan_out(possible)
    states = distinct_states(possible.scenarios, ids=report.state is not None)
    return Ledger(
        report,
        report.kubelet,
        states,
        possible.lower_bound,
        _sure_room(report, states),
        lower_bounds.most([state.free for state in states]),
        replay.baseline.scenarios[0].state,
        tuple([tracked.uid for tracked in replayed if tracked.left == NEVER]),
        possible.doubted,
        possible.freed_unlocated and not history.overdue,
        confirmed,
        [scenario.held for scenario in possible.scenarios],
    )


def trail_of(history: History, assumed: Sequence[Pod], cache: DerivationCache) -> MemoryTrail:
    """What the next report will not show. It is empty unless memory may have spanned zones."""
    if not (reading := history.reading) or not (report := history.report) or report.state:
        return MemoryTrail()
    kubelet = report.kubelet
    if not kubelet.kinds or kubelet.policy == SINGLE_NUMA_NODE:
        return MemoryTrail()
    pods = [*history.tracked_pods.values(), *_newcomers(assumed, history.tick)]
    if not any(may_span(kubelet, pod.demand) for pod in pods):
        return MemoryTrail()
    replay, covered, _ = _from_report(history, reading, report, pods, cache)
    replayed = timeline.uncovered(report, pods, covered, history.reported)
    possible = replay.begin()
    passed = deque(possible.scenarios[:1], _MOST_MOMENTS)
    for event in timeline.events(report, covered, replayed):
        if (possible := event.apply(replay, possible)).lower_bound:
            break
        passed.appendleft(possible.scenarios[0])
    return trail(kubelet, passed)


def _sure_room(report: Report, states: Sequence[State]) -> Amounts:
    least = lower_bounds.least([lower_bounds.room(report.kubelet, state) for state in states])
    for index, count in report.sick:
        healthy = tuple(max(0, n - count) for n in least[index])
        least = (*least[:index], healthy, *least[index + 1 :])
    return least


def _newcomers(pods: Sequence[Pod], tick: int, *, witnessed: bool = True) -> list[TrackedPod]:
    return [track(pod, tick + 1 + at, witnessed=witnessed) for at, pod in enumerate(pods)]


def _from_report(
    history: History,
    reading: Reading,
    report: Report,
    tracked_pods: Sequence[TrackedPod],
    cache: DerivationCache,
) -> tuple[Replay, Sequence[TrackedPod], bool]:
    """The replay from the report's baseline, the pods that it covers, and if it names them."""
    topology, since = reading.topology, history.reported
    assert isinstance(topology, Topology)
    speculate = (history.report_is_early or bool(report.state)) and not history.overdue
    if report.state:
        named = baseline.named_in(report, tracked_pods)
        key = report, tuple(tracked.uid for tracked in named), speculate
        replay = cache.get(
            "baseline",
            key,
            lambda: Replay(topology.name, report, baseline.from_state(report, named, speculate)),
        )
        return replay, named, True
    known = coverage.eligible(report, tracked_pods, since)
    covers, initializing = cache.get(
        "covers", (report, since, known), lambda: _covers(history, report, known, topology.name)
    )

    def best() -> tuple[Replay, Sequence[TrackedPod], bool]:
        budget, found = Budget(_BASELINE_STEPS), []
        for cover in covers:
            start = baseline.from_amounts(
                report, topology, cover, initializing, speculate, history.memory_trail, budget
            )
            found.append((start, cover))
            if start.consistent:
                break
        start, cover = max(found, key=lambda pair: pair[0].consistent)
        return Replay(topology.name, report, start), cover.pods, cover.confirmed

    return cache.get(
        "baseline", (report, covers, initializing, speculate, history.memory_trail), best
    )


def _covers(
    history: History, report: Report, known: Sequence[TrackedPod], node: str
) -> tuple[list[coverage.Cover], frozenset[str]]:
    """With the covered pods whose init containers' memory some later pod may have met."""
    since, previous = history.reported, history.reported_before
    covers = [
        coverage.borne_out(report, c, node, previous) for c in coverage.covers(report, known, since)
    ]
    last = max((cover.pods[-1].arrived for cover in covers if cover.pods), default=0)
    horizon = min([since, *(tracked.arrived for tracked in known if tracked.arrived > last)])
    met = (t.uid for t in known if t.arrived <= last and t.started > horizon and t.demand.passing)
    return covers, frozenset(met)
