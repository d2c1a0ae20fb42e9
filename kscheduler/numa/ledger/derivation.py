"""A node's ledger, as a pure function of its History and of the pods that we are binding to it.

It opens with the report, and replays in order what the report does not cover. Each step keeps its
last result beside the report, so that one more pod costs one more admission.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from kscheduler.api.pod import Pod
from kscheduler.api.topology import Topology
from kscheduler.numa.kubelet.admission import Placement, pins
from kscheduler.numa.kubelet.causes import Refusal
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import Holding
from kscheduler.numa.kubelet.node import Kubelet, State
from kscheduler.numa.ledger import coverage, floor, opening
from kscheduler.numa.ledger.attribution import distinct
from kscheduler.numa.ledger.belief import Belief, Course
from kscheduler.numa.ledger.history import History, Reading
from kscheduler.numa.ledger.report import Amounts, Report
from kscheduler.numa.ledger.tenant import NEVER, Tenant, tenant_of
from kscheduler.numa.ledger.world import admissions, distinct_states

T = TypeVar("T")
Step = Callable[[Course, Belief, Tenant], Belief]
Event = tuple[Step, Tenant]


class Prediction(NamedTuple):
    """A pod is admitted if `holdings` has any: one for each outcome that is possible."""

    holdings: Sequence[Holding] = ()
    refusal: Refusal | None = None  # None, with no holdings: too many states are possible to tell.
    doubtful: bool = False  # It is turned down although the likeliest outcome is an admission.


class Ledger(NamedTuple):
    report: Report
    states: Sequence[State]  # All that are possible, the likeliest first.
    floor: Amounts | None  # Set if `states` is only a sample.
    least: Amounts  # What a pod that takes one zone is sure to find in each,
    most: Amounts  # and the most that each may have.
    reported: State  # As the report had it, with what the report hides.
    unconfirmed: tuple[str, ...]  # The UIDs of the pods that hold room and that it does not cover.
    doubted: tuple[str, ...]  # Those of them that the kubelet may refuse.
    awaits_report: bool  # Only a report can tell where there is room now.
    confirmed: bool  # The report names the pods that it covers, and we know them.

    @property
    def kubelet(self) -> Kubelet:
        return self.report.kubelet

    @property
    def uncertain(self) -> bool:
        return len(self.states) > 1 or self.floor is not None or bool(self.report.sick)

    @property
    def outlook(self) -> int:
        """A hash of all that its predictions depend on."""
        return hash((self.kubelet, *self.states, self.floor, self.report.sick))

    def predict(self, demand: Demand) -> Prediction:
        holdings: list[Holding] = []
        for state in self.states:
            for outcome in admissions(self.report, state, demand):
                if not isinstance(outcome, Placement):
                    return Prediction((), outcome, doubtful=bool(holdings))
                holdings.append(outcome.holding)
        if self.floor and not floor.is_safe(
            self.kubelet, floor.least([self.floor, self.least]), demand
        ):
            return Prediction(doubtful=True)
        return Prediction(distinct(holdings) if len(holdings) > 1 else holdings)


def derive(
    history: History,
    assumed: Sequence[Pod] = (),
    evicted: Sequence[Pod] = (),
    added: Sequence[Pod] = (),
) -> Ledger | None:
    """None if the node has no usable report. `evicted` and then `added` make it a what-if."""
    if not (reading := history.reading) or not (report := history.report):
        return None
    tenants = [*history.tenants.values(), *_newcomers(assumed, history.tick)]
    course, covered, confirmed = _opened(history, reading, report, tenants)
    replayed = _replayed(report, tenants, covered)
    events = _events(report, covered, replayed)
    belief = _replay(reading, course, events, keep=len(assumed))
    by_uid = {tenant.uid: tenant for tenant in tenants} if evicted else {}
    for pod in evicted:
        if (tenant := by_uid.get(pod.uid)) and pins(report.kubelet, tenant.demand):
            belief = course.leave(belief, tenant)
    for tenant in _newcomers(added, history.tick + len(assumed)):
        belief = course.arrive(belief, tenant) if pins(report.kubelet, tenant.demand) else belief
    belief = course.fan_out(belief)
    states = distinct_states(belief.worlds, ids=report.books is not None)
    ledger = Ledger(
        report,
        states,
        None if history.overdue else belief.floor,
        _sure_room(report, states),
        floor.most([state.free for state in states]),
        course.opening.worlds[0].state,
        tuple([tenant.uid for tenant in replayed if tenant.left == NEVER]),
        belief.doubted,
        belief.vague and not history.overdue,
        confirmed,
    )
    if not (evicted or added):
        reading.memos["outlook"] = ledger.outlook
    return ledger


def _sure_room(report: Report, states: Sequence[State]) -> Amounts:
    least = floor.least([floor.room(report.kubelet, state) for state in states])
    for index, count in report.sick:
        healthy = tuple(max(0, n - count) for n in least[index])
        least = (*least[:index], healthy, *least[index + 1 :])
    return least


def _newcomers(pods: Sequence[Pod], tick: int) -> list[Tenant]:
    return [tenant_of(pod, tick + 1 + at, witnessed=True) for at, pod in enumerate(pods)]


def _memo(reading: Reading, name: str, key: object, compute: Callable[[], T]) -> T:
    if (known := reading.memos.get(name)) is None or known[0] != key:
        known = reading.memos[name] = key, compute()
    value: T = known[1]
    return value


def _opened(
    history: History, reading: Reading, report: Report, tenants: Sequence[Tenant]
) -> tuple[Course, Sequence[Tenant], bool]:
    """The report's opening balance, the pods that it covers, and whether it says so itself."""
    topology, since = reading.topology, history.reported
    assert isinstance(topology, Topology)
    speculate = (history.report_is_early or bool(report.books)) and not history.overdue
    if report.books:
        named = opening.named_in(report, tenants)
        key = tuple(tenant.uid for tenant in named), speculate
        course = _memo(
            reading,
            "course",
            key,
            lambda: Course(topology.name, report, opening.from_books(report, named, speculate)),
        )
        return course, named, True
    known = coverage.eligible(report, tenants, since)
    covers, initializing = _memo(
        reading, "covers", known, lambda: _covers(history, report, known, topology.name)
    )

    def best() -> tuple[Course, Sequence[Tenant], bool]:
        found = [
            (opening.from_amounts(report, topology, c, initializing, speculate), c) for c in covers
        ]
        balance, cover = max(found, key=lambda pair: pair[0].faithful)
        return Course(topology.name, report, balance), cover.pods, cover.confirmed

    return _memo(reading, "course", (covers, initializing, speculate), best)


def _covers(
    history: History, report: Report, known: Sequence[Tenant], node: str
) -> tuple[list[coverage.Cover], frozenset[str]]:
    """With the covered pods whose init containers' memory some later pod may have met."""
    since, previous = history.reported, history.reported_before
    covers = [
        coverage.borne_out(report, c, node, previous) for c in coverage.covers(report, known, since)
    ]
    last = max((cover.pods[-1].arrived for cover in covers if cover.pods), default=0)
    horizon = min([since, *(tenant.arrived for tenant in known if tenant.arrived > last)])
    met = (t.uid for t in known if t.arrived <= last and t.started > horizon and t.demand.passing)
    return covers, frozenset(met)


def _replayed(report: Report, tenants: Sequence[Tenant], covered: Sequence[Tenant]) -> list[Tenant]:
    """The pods that the report does not cover, but for those whose stay can have left no trace."""
    listed = {tenant.uid for tenant in covered}
    last = covered[-1].arrived if covered else 0
    replayed: list[Tenant] = []
    next_arrival = NEVER
    for tenant in reversed(tenants):
        if tenant.uid in listed or not pins(report.kubelet, tenant.demand):
            continue
        gone_by_then = tenant.leaving and tenant.arrived < last
        if not gone_by_then and tenant.left >= next_arrival:
            replayed.append(tenant)
            next_arrival = tenant.arrived
    return replayed[::-1]


def _events(report: Report, covered: Sequence[Tenant], replayed: Sequence[Tenant]) -> list[Event]:
    timeline: list[tuple[int, int, Step, Tenant]] = []
    for tenant in replayed:
        timeline.append((tenant.arrived, 0, Course.arrive, tenant))
    for tenant in (*covered, *replayed):
        if tenant.started != NEVER and tenant.demand.passing:
            timeline.append((tenant.started, 1, Course.start, tenant))
        if tenant.leaving and pins(report.kubelet, tenant.demand):
            if tenant.stopping < tenant.left:
                timeline.append((tenant.stopping, 2, Course.stop, tenant))
            if tenant.left != NEVER:
                timeline.append((tenant.left, 3, Course.leave, tenant))
    timeline.sort(key=lambda entry: entry[:2])
    return [entry[2:] for entry in timeline]


def _replay(reading: Reading, course: Course, events: Sequence[Event], keep: int) -> Belief:
    """Goes on from the latest belief kept whose events these begin with.

    The last `keep` events are arrivals that may yet be undone, so the beliefs before them are kept.
    """
    # All that a step reads of a tenant and that can change: a confirmed bind changes none of it.
    marks = [(step, t.uid, t.admitted == NEVER, t.witnessed or t.placement) for step, t in events]
    earlier, earlier_marks, kept = reading.memos.get("replay", (None, [], {}))
    if earlier is course and len(events) in kept and earlier_marks[: len(events)] == marks:
        return kept[len(events)]  # type: ignore[no-any-return]
    usable = {n: b for n, b in kept.items() if earlier is course and earlier_marks[:n] == marks[:n]}
    done = max(usable, default=0)
    belief: Belief = usable[done] if usable else course.begin()
    for position in range(done, len(events)):
        usable[position] = belief
        step, tenant = events[position]
        belief = step(course, belief, tenant)
    usable[len(events)] = belief
    recent = {n: b for n, b in usable.items() if n >= len(events) - keep}
    reading.memos["replay"] = course, marks, recent
    return belief
