"""Asks the kubelet model about one pod in one state, and charges the work to a budget."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, product
from math import prod

from msgspec.structs import replace

from kscheduler.numa.kubelet.admission import Admitted, Outcomes, outcomes
from kscheduler.numa.kubelet.budget import STEPS, Budget
from kscheduler.numa.kubelet.causes import NOT_PROVEN
from kscheduler.numa.kubelet.chance import splits
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import ManagerState, charge
from kscheduler.numa.kubelet.node import Counts, Kubelet, State
from kscheduler.numa.ledger.report import Report
from kscheduler.numa.ledger.scenario import MOST_SCENARIOS

Sick = Sequence[tuple[int, int]]  # Pairs of a supply's index and a number of unhealthy devices.
# Most questions are settled within this many steps. The replay of a bound pod then finds the answer
# that its cycle got, whatever their budgets.
_EASY_STEPS = 4096


def admissions(report: Report, state: State, demand: Demand, budget: Budget) -> Outcomes:
    """Every outcome, whichever devices are picked and wherever the unhealthy ones are.

    NOT_PROVEN is among them if some were not looked at. The budget is then overdrawn.
    """
    kubelet = report.kubelet
    sick = [(i, count) for i, count in report.sick if kubelet.supplies[i].name in demand.peak]
    if not sick:
        return _charged(kubelet, state, demand, budget)
    ways = [_losses(kubelet, state, *each) for each in sick]
    losses: Sequence[Sequence[Counts]] = list(islice(product(*ways), MOST_SCENARIOS))
    complete = proven = prod(map(len, ways)) <= MOST_SCENARIOS
    if not complete and demand.simple and kubelet.strict:
        # More room never hurts a lone container, so it is enough that it fits if every zone has
        # lost them all.
        worst = [(count,) * len(state.free[index]) for index, count in sick]
        found = _charged(kubelet, _less(kubelet, state, sick, worst), demand, budget)
        proven = all(isinstance(outcome, Admitted) for outcome in found.listed)
    each: list[Outcomes] = []
    for lost in losses if complete else losses[:1]:
        if each and budget.left < 0:
            complete = proven = False
            break
        each.append(_charged(kubelet, _less(kubelet, state, sick, lost), demand, budget))
    listed = [
        replace(o, state=charge(kubelet, state, o.holding)) if isinstance(o, Admitted) else o
        for o in dict.fromkeys(o for found in each for o in found.listed)
    ]
    budget.left -= 10 * len(listed)
    return Outcomes(
        listed if proven else [*listed, NOT_PROVEN],
        complete and all(found.complete for found in each),
        max(found.widest for found in each),
    )


def _charged(kubelet: Kubelet, state: State, demand: Demand, budget: Budget) -> Outcomes:
    # Rounded up, so that the answer can be shared among questions whose budgets differ.
    allowed = min(STEPS, 1 << max(0, budget.left).bit_length())
    found, steps = _outcomes(kubelet, state, demand, min(allowed, _EASY_STEPS))
    if steps > _EASY_STEPS // 2 or not found.complete:  # Past half, the model economises.
        found, steps = _outcomes(kubelet, state, demand, allowed)
    budget.left -= steps
    return found


@lru_cache(maxsize=2048)
def _outcomes(kubelet: Kubelet, state: State, demand: Demand, steps: int) -> tuple[Outcomes, int]:
    """With the steps that they took."""
    found = outcomes(kubelet, state, demand, budget := Budget(steps))
    listed = [_plain(o) if isinstance(o, Admitted) else o for o in found.listed]
    return Outcomes(listed, found.complete, found.widest), steps - budget.left


def _plain(admitted: Admitted) -> Admitted:
    """Without the blocks of init containers that a later one has taken over whole.

    When they go changes nothing, and each would double the states that are possible.
    """
    state, holding = admitted.state, admitted.holding
    if not (empty := [block for block in holding.blocks if not block.size]):
        return Admitted(state, holding, ())
    lasting = {block.zones for block in holding.blocks if not block.stage}
    idle = [block for block in empty if block.zones in lasting]
    counts = [
        n - sum(block.zones >> zone & 1 for block in idle) for zone, n in enumerate(state.blocks)
    ]
    blocks = tuple(block for block in holding.blocks if block.size or block.zones not in lasting)
    return Admitted(state._replace(blocks=tuple(counts)), holding._replace(blocks=blocks), ())


def _less(kubelet: Kubelet, state: State, sick: Sick, losses: Sequence[Counts]) -> State:
    managers = ManagerState(kubelet, state)
    for (index, _), lost in zip(sick, losses, strict=True):
        managers.take(index, lost)
    return managers.state()


def _losses(kubelet: Kubelet, state: State, index: int, count: int) -> list[Counts]:
    """How many free devices each pool may lack, the most first. Some sick ones may be in use."""
    free = state.free[index]
    in_use = sum(kubelet.supplies[index].allocatable) - sum(free)
    totals = range(min(count, sum(free)), max(0, count - in_use) - 1, -1)
    return list(islice((lost for n in totals for lost in splits(free, n)), MOST_SCENARIOS + 1))
