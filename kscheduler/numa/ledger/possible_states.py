"""All that a node may be, at one moment since its report."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kscheduler.numa.kubelet.budget import Budget, OutOfSteps
from kscheduler.numa.kubelet.holding import Holding
from kscheduler.numa.ledger.lower_bounds import LowerBound
from kscheduler.numa.ledger.report import Report
from kscheduler.numa.ledger.scenario import MOST_SCENARIOS, Scenario, distinct_scenarios


class PossibleStates(Struct, frozen=True):
    scenarios: Sequence[Scenario]  # In the first, nothing has been freed that we did not see go.
    steps: int  # What the replay may still spend. It is part of the value, so no cache changes it.
    lower_bound: LowerBound | None = None  # Once it is set, `scenarios` is a sample of one.
    # Who held what, in each of the scenarios that the lower bound was taken from.
    bounded_from: Sequence[Mapping[str, Holding]] = ()
    stopping: tuple[str, ...] = ()
    overtaken: tuple[str, ...] = ()  # Stopping pods whose room a later pod may have taken.
    initializing: tuple[str, ...] = ()
    doubted: tuple[str, ...] = ()  # The pods that some scenario refuses.
    freed_unlocated: bool = False  # A pod has left, and we do not know from which zones.
    located: frozenset[str] = frozenset()  # The baseline's unlocated pods that we have looked for.

    def listing(
        self, report: Report, scenarios: Sequence[Scenario], budget: Budget
    ) -> "PossibleStates":
        """With these scenarios. Raises OutOfSteps if they are too many, or too costly."""
        if len(scenarios) > 1 and not self.lower_bound:
            budget.spend(len(scenarios) * (5 + len(scenarios[0].held) // 2))
            scenarios = distinct_scenarios(scenarios, ids=report.state is not None)
            if len(scenarios) > MOST_SCENARIOS:
                raise OutOfSteps
        listed = scenarios[:1] if self.lower_bound else scenarios
        return replace(self, scenarios=listed, steps=budget.left)

    def bounded(self, budget: Budget) -> "PossibleStates":
        """With a lower bound in place of the list."""
        if self.lower_bound:
            return replace(self, steps=budget.left)
        return replace(
            self,
            scenarios=self.scenarios[:1],
            steps=budget.left,
            lower_bound=LowerBound.of_scenarios(self.scenarios),
            bounded_from=[scenario.held for scenario in self.scenarios],
        )
