"""How the possible states change when pods leave, or may have left.

A stock exporter does not say in which zone another scheduler's pod is. Such a pod is *unlocated*,
and is looked for only when it goes: each place where it may have been then becomes a scenario.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from kscheduler.numa.kubelet.budget import STEPS, Budget, OutOfSteps
from kscheduler.numa.kubelet.holding import EMPTY, Holding, charge, release
from kscheduler.numa.kubelet.node import Kubelet, State
from kscheduler.numa.ledger import attribution, counting
from kscheduler.numa.ledger.baseline import Baseline
from kscheduler.numa.ledger.counting import Portions
from kscheduler.numa.ledger.possible_states import PossibleStates
from kscheduler.numa.ledger.report import Amounts, Report
from kscheduler.numa.ledger.scenario import ANONYMOUS, MOST_SCENARIOS, Scenario

_MOST_WIDE = 4  # Unlocated pods that may span zones, and that are looked for at one time.
_LOOK_AHEAD_STEPS = STEPS // 10


@dataclass(frozen=True, eq=False)
class Departures:
    report: Report
    baseline: Baseline

    @property
    def kubelet(self) -> Kubelet:
        return self.report.kubelet

    def leave(self, possible: PossibleStates, uids: Sequence[str]) -> PossibleStates:
        """These pods have freed their room."""
        unlocated = [uid for uid in uids if self._is_unlocated(possible, uid)]
        later = self._released(possible, set(uids).difference(unlocated))
        if unlocated:
            later = self._unlocated_leave(later, unlocated)
        unknown = len(later.scenarios) > 1 and not self.baseline.unlocated.keys().isdisjoint(uids)
        if not (later.stopping or later.initializing or later.lower_bound or unknown):
            return later
        return replace(
            later,
            stopping=tuple(uid for uid in later.stopping if uid not in uids),
            initializing=tuple(uid for uid in later.initializing if uid not in uids),
            freed_unlocated=later.freed_unlocated or unknown or later.lower_bound is not None,
        )

    def fan_out(self, possible: PossibleStates) -> PossibleStates:
        """Adds the scenarios in which what may have ended unseen has ended."""
        if possible.lower_bound or not (possible.initializing or possible.stopping):
            return possible
        budget, later = Budget(possible.steps), possible
        try:
            for uid in dict.fromkeys(possible.initializing + possible.stopping):
                stopping = uid in possible.stopping
                if stopping and self._is_unlocated(later, uid):
                    later = self._located(later, uid, budget)
                ended = [e for each in later.scenarios for e in self._endings(each, uid, stopping)]
                budget.spend(15 * len(ended))
                later = later.listing(self.report, [*later.scenarios, *ended], budget)
        except OutOfSteps:
            return possible.bounded(budget)
        return later

    def _endings(self, scenario: Scenario, uid: str, stopping: bool) -> Iterator[Scenario]:
        if uid in scenario.held:
            for stage in {block.stage for block in scenario.held[uid].blocks} - {0}:
                yield scenario.past_stage(self.kubelet, uid, stage)
            if stopping:
                yield scenario.without(self.kubelet, [uid])

    def _is_unlocated(self, possible: PossibleStates, uid: str) -> bool:
        return uid in self.baseline.unlocated and uid not in possible.located

    def _released(self, possible: PossibleStates, uids: Collection[str]) -> PossibleStates:
        """Without pods whose holdings the scenarios have."""
        if not uids:
            return possible
        budget = Budget(possible.steps)
        if not possible.lower_bound:
            with suppress(OutOfSteps):
                budget.spend((len(possible.scenarios) - 1) * (10 + 8 * len(uids)))
                scenarios = [each.without(self.kubelet, uids) for each in possible.scenarios]
                return possible.listing(self.report, scenarios, budget)
        possible = possible.bounded(budget)
        bound = possible.lower_bound
        assert bound
        for uid in uids if possible.bounded_from else ():
            if uid not in possible.overtaken:
                holdings = (held.get(uid, EMPTY) for held in possible.bounded_from)
                bound = bound.after_release(self.kubelet, holdings)
        sample = possible.scenarios[0].without(self.kubelet, uids)
        return replace(possible, scenarios=[sample], lower_bound=bound)

    def _unlocated_leave(self, possible: PossibleStates, uids: Sequence[str]) -> PossibleStates:
        budget, kubelet = Budget(possible.steps), self.kubelet
        if not possible.lower_bound:
            with suppress(OutOfSteps):
                return self._in_every_way(possible, uids, budget)
        possible = possible.bounded(budget)
        assert possible.lower_bound
        sure = self._portions([uid for uid in uids if uid not in possible.overtaken])
        sample = possible.scenarios[0]
        rest = attribution.some_remainder(
            kubelet, sample.anonymous, [self.baseline.unlocated[uid] for uid in uids]
        )
        return replace(
            possible,
            scenarios=[self._with_anonymous(sample, rest)],
            lower_bound=possible.lower_bound.after_departures(sure),
            located=possible.located.union(uids),
        )

    def _in_every_way(
        self, possible: PossibleStates, uids: Sequence[str], budget: Budget
    ) -> PossibleStates:
        """Like pods are interchangeable, so only how many of them each zone had makes a case."""
        kubelet, pods = self.kubelet, self.baseline.unlocated
        if (emptied := self._emptied(possible, uids, budget)) is not None:
            return emptied
        wide = [uid for uid in uids if not counting.is_confined(kubelet, pods[uid][0])]
        if len(wide) > _MOST_WIDE:
            raise OutOfSteps
        for uid in wide:
            possible = self._located(possible, uid, budget)
            scenarios = [each.without(kubelet, [uid]) for each in possible.scenarios]
            possible = possible.listing(self.report, scenarios, budget)
        possible = replace(possible, located=possible.located.union(uids))
        if not (portions := self._portions([uid for uid in uids if uid not in wide])):
            return possible
        found = [
            (scenario, rest)
            for scenario in possible.scenarios
            for rest in _all_remainders(scenario.anonymous, portions, budget)
        ]
        if not found:
            return replace(possible, freed_unlocated=True)
        found = [found[at] for at in self._plausible(possible, [r for _, r in found], budget)]
        budget.spend(len(found) * self._steps_to_recharge)
        scenarios = [self._with_anonymous(scenario, rest) for scenario, rest in found]
        return possible.listing(self.report, scenarios, budget)

    def _emptied(
        self, possible: PossibleStates, uids: Sequence[str], budget: Budget
    ) -> PossibleStates | None:
        """If several pods held all the anonymous use between them, their zones do not matter."""
        pods = [self.baseline.unlocated[uid] for uid in uids]
        totals = attribution.shown_totals(self.kubelet, pods)
        if len(uids) == 1 or any(list(map(sum, s.anonymous)) != totals for s in possible.scenarios):
            return None
        budget.spend(len(possible.scenarios) * self._steps_to_recharge)
        nothing = tuple((0,) * len(row) for row in self.baseline.used)
        scenarios = [self._with_anonymous(scenario, nothing) for scenario in possible.scenarios]
        later = replace(possible, located=possible.located.union(uids))
        return later.listing(self.report, scenarios, budget)

    def _located(self, possible: PossibleStates, uid: str, budget: Budget) -> PossibleStates:
        """Splits the scenarios by where one pod is."""
        kubelet, (demand, named) = self.kubelet, self.baseline.unlocated[uid]
        possible = replace(possible, located=possible.located | {uid})
        found = []
        for scenario in possible.scenarios:
            # Only a wide pod's places depend on the scenario, so other guesses are shared.
            shared = counting.is_confined(kubelet, demand)
            within = self.baseline.used if shared else scenario.anonymous
            for guess in attribution.guesses(kubelet, within, demand, named, budget):
                budget.spend(10)
                if (rest := attribution.without(kubelet, scenario.anonymous, guess)) is not None:
                    found.append((scenario, guess, rest))
        if not found:
            return replace(possible, freed_unlocated=True)
        found = [found[at] for at in self._plausible(possible, [f[2] for f in found], budget)]
        budget.spend(2 * len(found) * self._steps_to_recharge)
        scenarios = [self._claimed(scenario, uid, guess, rest) for scenario, guess, rest in found]
        return possible.listing(self.report, scenarios, budget)

    def _plausible(
        self, possible: PossibleStates, rests: Sequence[Amounts], budget: Budget
    ) -> Sequence[int]:
        """The positions of those that leave room for the pods that are still unlocated."""
        if len(rests) == 1:
            return [0]
        others = [
            pod for uid, pod in self.baseline.unlocated.items() if uid not in possible.located
        ]
        own = Budget(_LOOK_AHEAD_STEPS)
        kept = attribution.with_room_for(self.kubelet, rests, others, own)
        budget.spend(_LOOK_AHEAD_STEPS - own.left + len(others) // 2)
        return kept

    def _portions(self, uids: Sequence[str]) -> Portions:
        return counting.portions_of(self.kubelet, [self.baseline.unlocated[uid] for uid in uids])

    @property
    def _steps_to_recharge(self) -> int:
        return 30 + 15 * len(self.kubelet.zones)

    def _with_anonymous(self, scenario: Scenario, rest: Amounts) -> Scenario:
        """With only `rest` left of the anonymous use."""
        pool, narrow = scenario.held[ANONYMOUS], self.baseline.narrow
        state, anonymous = _recharged(self.kubelet, scenario.state, pool, rest, narrow)
        return Scenario(state, {**scenario.held, ANONYMOUS: anonymous}, rest)

    def _claimed(self, scenario: Scenario, uid: str, guess: Holding, rest: Amounts) -> Scenario:
        """With that part of the anonymous use put down to the pod."""
        kubelet, pool = self.kubelet, scenario.held[ANONYMOUS]
        holding = attribution.with_cpus(kubelet, pool.cpus, guess.visible)
        state = charge(kubelet, release(kubelet, scenario.state, pool), holding)
        unclaimed = state._replace(cpus=pool.cpus & ~holding.cpus)
        anonymous = attribution.anonymous_holding(
            kubelet, unclaimed, rest, narrow=self.baseline.narrow
        )
        held = {**scenario.held, uid: holding, ANONYMOUS: anonymous}
        return Scenario(charge(kubelet, state, anonymous), held, rest)


def _all_remainders(used: Amounts, portions: Portions, budget: Budget) -> list[Amounts]:
    found = list(islice(counting.remainders(used, portions, budget), MOST_SCENARIOS + 1))
    if len(found) > MOST_SCENARIOS:
        raise OutOfSteps
    return found


@lru_cache(maxsize=1024)
def _recharged(
    kubelet: Kubelet, state: State, pool: Holding, rest: Amounts, narrow: bool
) -> tuple[State, Holding]:
    state = release(kubelet, state, pool)
    unclaimed = state._replace(cpus=pool.cpus)
    anonymous = attribution.anonymous_holding(kubelet, unclaimed, rest, narrow=narrow)
    return charge(kubelet, state, anonymous), anonymous
