"""Which pod holds what part of the amounts that a stock exporter shows as used.

A pod's stored placement is accepted as far as the amounts bear it out. A pod without one could be
wherever they leave room for it. What is attributed to nobody is *anonymous*.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from kscheduler.api.quantity import CPU, MEMORY
from kscheduler.numa.bits import mask_of, members
from kscheduler.numa.kubelet.admission import Admitted, admit
from kscheduler.numa.kubelet.budget import STEPS, Budget, OutOfSteps
from kscheduler.numa.kubelet.chance import MOST_OUTCOMES, Odometer, splits
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import Block, Holding, charge, drained
from kscheduler.numa.kubelet.node import SINGLE_NUMA_NODE, Counts, Kubelet, State
from kscheduler.numa.kubelet.packing import pack
from kscheduler.numa.ledger import counting
from kscheduler.numa.ledger.counting import Named
from kscheduler.numa.ledger.report import Amounts, less
from kscheduler.numa.lowest_zone import lowest_zone

Pods = Sequence[tuple[Demand, Named]]

_GUESS_STEPS = STEPS // 4
_MOST_LOOKED_AHEAD = 12


def without(kubelet: Kubelet, used: Amounts, holding: Holding) -> Amounts | None:
    """The amounts less what an exporter shows of the holding; None if they do not contain it."""
    left = list(used)
    for index, counts in holding.shown:
        pools = zip(kubelet.places[index], left[index], counts, strict=True)
        left[index] = tuple(
            [have - count if place else max(0, have - count) for place, have, count in pools]
        )
        if min(left[index]) < 0:
            return None
    for block in sorted(holding.shown_blocks, key=lambda block: block.zones.bit_count()):
        if sum([left[block.kind][zone] for zone in members(block.zones)]) < block.size:
            return None
        left[block.kind] = drained(left[block.kind], block.zones, block.size)
    return tuple(left)


def refitted(kubelet: Kubelet, used: Amounts, holding: Holding) -> Holding | None:
    """The holding with its CPUs and devices moved to where the amounts have some in use.

    How they are split over several zones depends on the layout, which exporters hide.
    """
    units, leftovers = [], dict(holding.leftovers)
    for index, counts in holding.shown:
        pools = list(zip(kubelet.places[index], used[index], counts, strict=True))
        kept = [min(have, count) if place else count for place, have, count in pools]
        spare = [max(0, have - count) for _, have, count in pools]
        if (moved := next(splits(spare, sum(counts) - sum(kept)), None)) is None:
            return None
        parts = zip(kept, moved, leftovers.get(index, (0,) * len(kept)), strict=True)
        units.append((index, tuple(map(sum, parts))))
    return holding._replace(units=tuple(units))


class _Guess(Odometer):
    guessing = True

    def __init__(self, named: Named) -> None:
        super().__init__()
        # In pod scope the hint has no container's name.
        self._named = {"": named[0][1], **dict(named)} if named else {}

    def hint(self, container: str, preferred: Iterable[int]) -> int:
        return self._named.get(container) or super().hint(container, preferred)


def guesses(
    kubelet: Kubelet, used: Amounts, demand: Demand, named: Named, budget: Budget
) -> list[Holding]:
    """Everywhere that an admitted pod could be, within `used`. Raises OutOfSteps."""
    budget.spend(1)
    found, steps = _guesses(kubelet, used, demand, named)
    budget.spend(steps)
    if found is None:
        raise OutOfSteps
    return found


@lru_cache(maxsize=1024)
def _guesses(
    kubelet: Kubelet, used: Amounts, demand: Demand, named: Named
) -> tuple[list[Holding] | None, int]:
    """Runs the model on a machine whose free room is `used`. With the steps that it took."""
    room, shown = [], demand.shown(kubelet)
    for index, supply in enumerate(kubelet.supplies):
        unseen = demand.peak.get(supply.name, 0) - shown.get(supply.name, 0)
        pools = zip(kubelet.places[index], used[index], supply.allocatable, strict=True)
        room.append(tuple(min(most, n + unseen) if place else most for place, n, most in pools))
    cpus = (
        cpus_for(kubelet, kubelet.empty.cpus, room[kubelet.index[CPU]]) if kubelet.empty.cpus else 0
    )
    mirror = kubelet.empty._replace(free=tuple(room), cpus=cpus)
    chance, plain = _Guess(named), lenient(kubelet, kubelet.policy)
    budget = Budget(_GUESS_STEPS)
    budget.spend(15 * len(kubelet.zones))
    found: list[Holding] = []
    for outcome in chance.each(lambda: admit(plain, mirror, demand, chance, budget)):
        if budget.left < 0 or len(found) == MOST_OUTCOMES:
            return None, _GUESS_STEPS - budget.left
        found += [outcome.holding] if isinstance(outcome, Admitted) else []
        budget.left -= 20
    return distinct(found), _GUESS_STEPS - budget.left


@lru_cache(maxsize=256)
def lenient(kubelet: Kubelet, policy: str) -> Kubelet:
    """For a pod that is known to be admitted: without the options that refuse or only rank."""
    options = kubelet.options._replace(whole_cores=False, distribute=False, prefer_closest=False)
    return replace(kubelet, policy=policy, options=options)


def distinct(holdings: Iterable[Holding]) -> list[Holding]:
    """The first of those that differ in more than the ids of their CPUs."""
    first: dict[object, Holding] = {}
    for holding in holdings:
        first.setdefault((holding.units, holding.blocks, holding.leftovers), holding)
    return list(first.values())


def with_room_for(
    kubelet: Kubelet, rests: Sequence[Amounts], others: Pods, budget: Budget
) -> Sequence[int]:
    """The positions of the amounts that may contain those other pods; all, if none does."""
    confined = [pod for pod in others if counting.is_confined(kubelet, pod[0])]
    portions = counting.portions_of(kubelet, confined)[:_MOST_LOOKED_AHEAD]

    def has_room(rest: Amounts) -> bool:
        try:
            return next(counting.remainders(rest, portions, budget), None) is not None
        except OutOfSteps:
            return True

    return [at for at, rest in enumerate(rests) if has_room(rest)] or range(len(rests))


def shown_totals(kubelet: Kubelet, pods: Pods) -> list[int]:
    """What an exporter shows of them all, by supply."""
    counts = Counter(demand for demand, _ in pods).items()
    return [
        sum(demand.shown(kubelet).get(supply.name, 0) * count for demand, count in counts)
        for supply in kubelet.supplies
    ]


def some_remainder(kubelet: Kubelet, used: Amounts, pods: Pods) -> Amounts:
    """What may be left of `used` without the pods. If that is hard to find, it has their totals."""
    if not any(supply.others for supply in kubelet.supplies):
        portions, budget = counting.portions_of(kubelet, pods), Budget(_GUESS_STEPS // 4)
        with suppress(OutOfSteps):
            for rest in counting.remainders(used, portions, budget):
                return rest
    rows = zip(used, shown_totals(kubelet, pods), strict=True)
    return tuple(drained(row, (1 << len(row)) - 1, total) for row, total in rows)


def estimate(kubelet: Kubelet, state: State, amounts: Mapping[str, int]) -> Holding:
    """Without the model: the amounts in the lowest zone that has them, or else spread."""
    wanted = [amounts.get(supply.name, 0) for supply in kubelet.supplies]
    zone = lowest_zone(list(zip(state.free, wanted, strict=True)), len(kubelet.zones))
    left = tuple(
        drained(row, (1 << len(row)) - 1 if zone is None else 1 << zone, amount)
        for row, amount in zip(state.free, wanted, strict=True)
    )
    return anonymous_holding(kubelet, state, less(state.free, left), narrow=True)


@lru_cache(maxsize=1024)
def cpus_for(kubelet: Kubelet, pool: int, counts: Counts) -> int:
    """So many CPUs of each zone, as far as the pool has them."""
    cpus = 0
    for own, count in zip(kubelet.zone_cpus, counts, strict=True):
        taken = pack(kubelet.layout, pool & own, count, kubelet.options) & pool if count else 0
        if missing := count - taken.bit_count():
            taken |= mask_of(members(pool & own & ~taken)[:missing])
        cpus |= taken
    return cpus


def with_cpus(kubelet: Kubelet, pool: int, holding: Holding) -> Holding:
    """The holding, with other CPU ids if its own are not in the pool or misfit its amounts."""
    counts = dict(holding.units).get(kubelet.index.get(CPU, -1))
    if counts and not holding.cpus & ~pool and kubelet.count(holding.cpus) == counts:
        return holding
    return holding._replace(cpus=cpus_for(kubelet, pool, counts) if counts else 0)


def anonymous_holding(kubelet: Kubelet, state: State, used: Amounts, *, narrow: bool) -> Holding:
    """All of `used`, as one holding that can be charged to `state`.

    `narrow` says that no block among it is known to span zones.
    """
    units = tuple((i, row) for i, row in enumerate(used) if i not in kubelet.kinds and any(row))
    blocks = [
        Block(kind, zones, size)
        for zones in _groups(kubelet, state, used, narrow or kubelet.policy == SINGLE_NUMA_NODE)
        for kind in kubelet.kinds
        if (size := sum([used[kind][zone] for zone in members(zones)]))
    ]
    return with_cpus(kubelet, state.cpus, Holding(units, 0, tuple(blocks)))


def anonymous_state(kubelet: Kubelet, used: Amounts) -> State:
    """The state of a node of whose pods nothing is known."""
    return charge(
        kubelet, kubelet.empty, anonymous_holding(kubelet, kubelet.empty, used, narrow=False)
    )


def _groups(kubelet: Kubelet, state: State, used: Amounts, narrow: bool) -> Iterable[int]:
    """A wide block drains its lowest zone first, so a zone with no memory left spills over."""
    rows = zip(*(used[kind] for kind in kubelet.kinds), strict=True)
    busy = [zone for zone, amounts in enumerate(rows) if any(amounts)]
    if narrow and not any(state.groups):
        return [1 << zone for zone in busy]
    known: Mapping[int, None] = {state.groups[zone]: None for zone in busy if state.groups[zone]}
    memory = kubelet.index.get(MEMORY)
    groups: list[int] = []
    spills = False
    for zone in (zone for zone in busy if not state.groups[zone]):
        if groups and not narrow and memory is not None and (spills or not used[memory][zone]):
            groups[-1] |= 1 << zone
        else:
            groups.append(1 << zone)
        spills = memory is not None and used[memory][zone] >= state.free[memory][zone]
    # Groups overlap where a single zone's block sits inside a wider one.
    if any(a != b and a & b for a in known for b in known):
        return [*groups, *(1 << zone for zone in busy if state.groups[zone])]
    return [*known, *groups]
