"""How each event since a node's report changes the states that it may be in.

Three things split one state into several. A stopping pod frees its room before its phase says so,
an init container's memory goes unseen when a later container starts, and the kubelet picks devices
at random. More room can cause a refusal, so none of the states can stand for the others.

A replay has a budget of steps. When that is spent, or the states are too many, it goes on with a
lower bound and one sample state, at a small fixed cost for each event.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from kscheduler.numa.kubelet.admission import Admitted
from kscheduler.numa.kubelet.budget import Budget, OutOfSteps
from kscheduler.numa.kubelet.causes import NOT_PROVEN
from kscheduler.numa.kubelet.holding import charge
from kscheduler.numa.kubelet.node import BEST_EFFORT
from kscheduler.numa.ledger import attribution
from kscheduler.numa.ledger.admissions import admissions
from kscheduler.numa.ledger.baseline import Baseline
from kscheduler.numa.ledger.departures import Departures
from kscheduler.numa.ledger.possible_states import PossibleStates
from kscheduler.numa.ledger.report import Report
from kscheduler.numa.ledger.scenario import Scenario, fits
from kscheduler.numa.ledger.tracked_pod import NEVER, TrackedPod

REPLAY_STEPS = 20_000
_STEPS_PER_POD = 100  # Each pod brings these, so that any number of plain ones is followed exactly.


class Replay:
    """The rules by which possible states follow one another, from one report of one node."""

    def __init__(self, node: str, report: Report, baseline: Baseline) -> None:
        self.node, self.report, self.baseline = node, report, baseline
        self.kubelet = report.kubelet
        self._departures = Departures(report, baseline)

    def begin(self) -> PossibleStates:
        scenarios, bound = self.baseline.scenarios, self.baseline.lower_bound
        return PossibleStates(
            scenarios[:1] if bound else scenarios,
            REPLAY_STEPS,
            bound,
            [scenario.held for scenario in scenarios] if bound else (),
            stopping=self.baseline.unknown_pods,
            initializing=_initializing(scenarios),
        )

    def arrive(self, possible: PossibleStates, pods: Sequence[TrackedPod]) -> PossibleStates:
        for pod in pods:
            possible = self._arrive(self.fan_out(possible), pod)
        return possible

    def start(self, possible: PossibleStates, pods: Sequence[TrackedPod]) -> PossibleStates:
        """Their init containers are done."""
        for uid in [pod.uid for pod in pods if pod.uid in possible.initializing]:
            budget = Budget(possible.steps)
            initializing = tuple(other for other in possible.initializing if other != uid)
            try:
                possible = self._started(possible, uid, budget)
            except OutOfSteps:
                possible = self._started(possible.bounded(budget), uid, budget)
            possible = replace(possible, initializing=initializing)
        return possible

    def stop(self, possible: PossibleStates, pods: Sequence[TrackedPod]) -> PossibleStates:
        """From now on the kubelet may have freed their room."""
        return replace(possible, stopping=(*possible.stopping, *(pod.uid for pod in pods)))

    def leave(self, possible: PossibleStates, pods: Sequence[TrackedPod]) -> PossibleStates:
        return self._departures.leave(possible, [pod.uid for pod in pods])

    def fan_out(self, possible: PossibleStates) -> PossibleStates:
        return self._departures.fan_out(possible)

    def _started(self, possible: PossibleStates, uid: str, budget: Budget) -> PossibleStates:
        scenarios = [each.past_stage(self.kubelet, uid, NEVER) for each in possible.scenarios]
        budget.left -= 15 * (len(scenarios) - 1)
        return possible.listing(self.report, scenarios, budget)

    def _arrive(self, possible: PossibleStates, pod: TrackedPod) -> PossibleStates:
        budget = Budget(possible.steps + _STEPS_PER_POD * (possible.steps > 0))
        try:
            later = self._admit(possible, pod, budget)
        except OutOfSteps:
            later = self._admit_to_sample(possible.bounded(budget), pod, budget)
        if bound := later.lower_bound:
            later = replace(later, lower_bound=bound.after_arrival(self.kubelet, pod.demand))
        if pod.demand.passing and pod.uid in _initializing(later.scenarios, pod.uid):
            later = replace(later, initializing=(*later.initializing, pod.uid))
        return replace(later, overtaken=later.stopping) if later.stopping else later

    def _admit_to_sample(
        self, possible: PossibleStates, pod: TrackedPod, budget: Budget
    ) -> PossibleStates:
        try:
            return self._admit(possible, pod, budget)
        except OutOfSteps:
            sample = self._estimated(possible.scenarios[0], pod)
            return replace(possible, scenarios=[sample], steps=budget.left)

    def _admit(self, possible: PossibleStates, pod: TrackedPod, budget: Budget) -> PossibleStates:
        """Raises OutOfSteps unless it can list every way for the pod to go, or a sample is kept."""
        demands = (
            [pod.demand, pod.demand.aimed(())] if self._may_be_unsteered(pod) else [pod.demand]
        )
        if len(demands) == 1 and (scenarios := self._as_stored(possible, pod, budget)):
            return possible.listing(self.report, scenarios, budget)
        scenarios, refusing = [], []
        for scenario in possible.scenarios:
            for demand in demands:
                budget.spend(5)
                found = admissions(self.report, scenario.state, demand, budget)
                placed = [outcome for outcome in found.listed if isinstance(outcome, Admitted)]
                cut = NOT_PROVEN in found.listed
                if (cut or not found.complete) and not (possible.lower_bound and placed):
                    raise OutOfSteps
                scenarios += [scenario.holding(pod.uid, p.holding, p.state) for p in placed]
                refusing += [scenario] if len(placed) + cut < len(found.listed) else []
        if pod.admitted == NEVER:
            scenarios += refusing
        elif not scenarios:
            scenarios = [self._forced(scenario, pod, budget) for scenario in refusing]
        later = possible.listing(self.report, scenarios, budget)
        return replace(later, doubted=(*later.doubted, pod.uid)) if refusing else later

    def _may_be_unsteered(self, pod: TrackedPod) -> bool:
        """If its request has lapsed, the kubelet met the pod either before that or after."""
        handshake = self.report.handshake
        return bool(pod.demand.aim) and (not handshake or handshake.dropped(pod.uid))

    def _as_stored(
        self, possible: PossibleStates, pod: TrackedPod, budget: Budget
    ) -> list[Scenario]:
        """If we did not see a pod come, its annotation knows better than our order of pods."""
        if pod.witnessed or not pod.placement:
            return []
        kubelet, scenarios = self.kubelet, []
        holdings, complete, _ = pod.stored(kubelet, self.node)
        if not (complete or possible.lower_bound):
            return []
        for stored in holdings:
            if pod.started == pod.arrived:
                stored = stored._replace(blocks=stored.lasting_blocks)
            for scenario in possible.scenarios:
                budget.spend(30 + 3 * len(stored.blocks))
                if fits(scenario.state, stored):
                    holding = attribution.with_cpus(kubelet, scenario.state.cpus, stored)
                    state = charge(kubelet, scenario.state, holding)
                    scenarios.append(scenario.holding(pod.uid, holding, state))
        return scenarios

    def _forced(self, scenario: Scenario, pod: TrackedPod, budget: Budget) -> Scenario:
        """The kubelet admitted a pod that we took it to refuse, so it is somewhere."""
        budget.spend(20)
        ungrouped = scenario.state._replace(groups=self.kubelet.empty.groups)
        lenient = Report(self.report.reporter, attribution.lenient(self.kubelet, BEST_EFFORT))
        outcome = admissions(lenient, ungrouped, pod.demand, budget).listed[0]
        if not isinstance(outcome, Admitted):
            return self._estimated(scenario, pod) if outcome is NOT_PROVEN else scenario
        state = charge(self.kubelet, scenario.state, outcome.holding)
        return scenario.holding(pod.uid, outcome.holding, state)

    def _estimated(self, scenario: Scenario, pod: TrackedPod) -> Scenario:
        holding = attribution.estimate(self.kubelet, scenario.state, pod.demand.peak)
        return scenario.holding(pod.uid, holding, charge(self.kubelet, scenario.state, holding))


def _initializing(scenarios: Sequence[Scenario], only: str | None = None) -> tuple[str, ...]:
    """The pods whose init containers may hold memory."""
    staged = (
        uid
        for scenario in scenarios
        for uid in (scenario.held if only is None else scenario.held.keys() & {only})
        if any(block.stage for block in scenario.held[uid].blocks)
    )
    return tuple(dict.fromkeys(staged))
