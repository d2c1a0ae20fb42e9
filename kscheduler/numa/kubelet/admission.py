"""The kubelet's admission of one pod: from a node's state, a placement or a refusal.

Containers are taken in order. Each gets a hint, then devices, CPUs and memory, and the first
failure refuses the pod: nothing is tried elsewhere. What a plain init container got can be reused
by later ones, and ties them to its zones until it is used up.

Every search is paid from a budget. When that runs out the answer is NOT_PROVEN, a refusal, unless
an easier question is known to have the same verdict.
"""

from dataclasses import replace
from functools import lru_cache

from kscheduler.numa.kubelet.allocation import Allocator, Refused, request_of
from kscheduler.numa.kubelet.budget import STEPS, Budget, OutOfSteps
from kscheduler.numa.kubelet.causes import NOT_PROVEN, Cause, Refusal
from kscheduler.numa.kubelet.chance import LOWEST, Chance
from kscheduler.numa.kubelet.demand import APP, INIT, Demand, Need
from kscheduler.numa.kubelet.exploration import explore
from kscheduler.numa.kubelet.headroom import has_headroom, whole_cores_suffice
from kscheduler.numa.kubelet.node import NONE, POD_SCOPE, Kubelet, State, is_memory
from kscheduler.numa.kubelet.outcome import Admitted, Outcome, Outcomes, all_of
from kscheduler.numa.kubelet.tokens import with_tokens, without_tokens
from kscheduler.numa.kubelet.widths import fewest_zones

__all__ = ["Admitted", "Outcome", "Outcomes", "admit", "ideal_width", "outcomes", "pins"]

_ESTIMATE_STEPS = STEPS // 3


def admit(
    kubelet: Kubelet,
    state: State,
    demand: Demand,
    chance: Chance = LOWEST,
    budget: Budget | None = None,
) -> Outcome:
    """With the devices that `chance` picks. Several calls can share one budget."""
    if demand.aim:
        return without_tokens(kubelet, admit(*with_tokens(kubelet, state, demand), chance, budget))
    budget = budget or Budget()
    if budget.left < 0:
        return NOT_PROVEN
    try:
        return _admit(Allocator(kubelet, state, chance, budget), demand)
    except OutOfSteps:
        return (not chance.guessing and _estimate(kubelet, state, demand)) or NOT_PROVEN


def outcomes(
    kubelet: Kubelet, state: State, demand: Demand, budget: Budget | None = None
) -> Outcomes:
    """Whichever devices are picked.

    Under the policy none no verdict depends on the pick, and the lowest stands for all.
    """
    if demand.aim:
        steered = outcomes(*with_tokens(kubelet, state, demand), budget)
        listed = list(dict.fromkeys(without_tokens(kubelet, outcome) for outcome in steered.listed))
        return (
            Outcomes(listed, False, steered.widest)
            if not steered.complete
            else all_of(kubelet, listed)
        )
    budget = budget or Budget()
    if kubelet.policy == NONE or budget.left < 0 or not _wants_devices(kubelet, demand):
        only = admit(kubelet, state, demand, LOWEST, budget)
        exact = only.grants if isinstance(only, Admitted) else only is not NOT_PROVEN
        return all_of(kubelet, [only]) if exact else Outcomes([only], False, len(kubelet.zones))
    found = explore(kubelet, state, demand, budget)
    if NOT_PROVEN in found.listed and (estimate := _estimate(kubelet, state, demand)):
        sample = [outcome for outcome in found.listed if isinstance(outcome, Admitted)]
        agrees = sample and isinstance(estimate, Admitted)
        return Outcomes(sample if agrees else [estimate], False, len(kubelet.zones))
    return found


def pins(kubelet: Kubelet, demand: Demand) -> bool:
    """Whether this kubelet pins anything of the pod."""
    return not kubelet.index.keys().isdisjoint(demand.peak)


@lru_cache(maxsize=1024)
def ideal_width(kubelet: Kubelet, demand: Demand) -> int:
    """The fewest zones that could ever hold the pod. If that is too hard to find, no more."""
    rows = []
    for name, amount in demand.peak.items():
        if (index := kubelet.index.get(name)) is not None:
            counts = kubelet.supplies[index].allocatable
            zoned = sum(n for place, n in zip(kubelet.places[index], counts, strict=True) if place)
            rows.append((index, counts, min(amount, zoned)))
    return fewest_zones(kubelet, rows).at_least


def _wants_devices(kubelet: Kubelet, demand: Demand) -> bool:
    return bool(kubelet.devices and request_of(kubelet, demand.as_one).devices)


def _admit(allocator: Allocator, demand: Demand) -> Outcome:
    kubelet, hint = allocator.kubelet, None
    try:
        if kubelet.scope == POD_SCOPE:
            hint = allocator.hint(request_of(kubelet, demand.as_one), None)
        grants = [allocator.grant(need, place, hint) for place, need in enumerate(demand.needs)]
    except Refused as refused:
        return allocator.swept(refused.refusal)
    return Admitted(allocator.state(), allocator.holding(), tuple(grants))


def _estimate(kubelet: Kubelet, state: State, demand: Demand) -> Outcome | None:
    """The true verdict with a likely placement, where it does not hang on the search for zones."""
    try:
        outcome = _easier_admission(kubelet, state, demand, Budget(_ESTIMATE_STEPS))
    except OutOfSteps:
        return None
    if isinstance(outcome, Admitted):
        return Admitted(outcome.state, outcome.holding, ())
    return outcome


def _easier_admission(
    kubelet: Kubelet, state: State, demand: Demand, budget: Budget
) -> Outcome | None:
    def merged(*, aligning: bool) -> Outcome:
        allocator = Allocator(_plainer(kubelet, aligning), state, LOWEST, budget)
        return _admit(allocator, demand if demand.simple else _as_two_containers(demand))

    if not whole_cores_suffice(kubelet, state.cpus, demand.needs):
        return None
    if _totals_decide(kubelet, state, demand):
        outcome = merged(aligning=False)
        # Memory that has no offer is left out of the merge, and the hint may yet have room for it.
        doubtful = isinstance(outcome, Refusal) and outcome.cause is Cause.NO_MEMORY
        return None if doubtful else outcome
    if demand.simple or _adds_up(kubelet, demand):
        # It is admitted on any set that all lists prefer, so their ranking is immaterial.
        outcome = merged(aligning=True)
        if isinstance(outcome, Refusal):
            return outcome if kubelet.strict else None
        return outcome if all(grant.hint.preferred for grant in outcome.grants) else None
    own_hints = kubelet.scope != POD_SCOPE or kubelet.policy == NONE
    if own_hints and has_headroom(Allocator(kubelet, state, LOWEST, budget), {}, demand.needs):
        outcome = merged(aligning=False)
        return outcome if isinstance(outcome, Admitted) else None
    return None


def _totals_decide(kubelet: Kubelet, state: State, demand: Demand) -> bool:
    """Whether any hints would do, so long as the whole machine has enough."""
    # A lone container's hint is a part of an offer of memory, and is widened again if it is short.
    # Only a part of a group, wider than one zone, is refused.
    harmless = demand.simple and all(group.bit_count() <= 2 for group in state.groups)
    pins_memory = any(is_memory(name) and name in kubelet.index for name in demand.peak)
    return not kubelet.strict and (harmless or not pins_memory)


def _adds_up(kubelet: Kubelet, demand: Demand) -> bool:
    """Whether the containers share one hint, which is for just what they want together."""
    whole = len(demand.as_one) == len(demand.peak)
    return kubelet.scope == POD_SCOPE and whole and not demand.passing


@lru_cache(maxsize=256)
def _plainer(kubelet: Kubelet, aligning: bool) -> Kubelet:
    """Without the options that only choose among placements, and the check of whole cores."""
    options = kubelet.options._replace(prefer_closest=False, distribute=False, whole_cores=False)
    return replace(kubelet, policy=kubelet.policy if aligning else NONE, options=options)


def _as_two_containers(demand: Demand) -> Demand:
    """A pod that needs the same totals."""
    peak = Need("(all)", INIT, tuple(demand.peak.items()))
    lasting = Need("(all)", APP, tuple(demand.lasting.items()))
    return Demand((lasting,) if demand.peak == demand.lasting else (peak, lasting))
