"""Rates the zones that a pod would really get: fewer first, then by the strategy's formula.

Each number of zones has a band of scores, and the formula picks a place within it. A node that does
not align the pod scores 0.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscheduler.framework import MAX_SCORE, Ints
from kscheduler.numa.bits import members
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import Holding
from kscheduler.numa.kubelet.node import Kubelet
from kscheduler.numa.ledger.derivation import Ledger
from kscheduler_plugins.node_resource_topology_match.arguments import ScoringStrategy
from kscheduler_plugins.node_resource_topology_match.columns import UNLIMITED, ZONES
from kscheduler_plugins.node_resource_topology_match.survey import ALIGNING, Survey
from kscheduler_plugins.node_resource_topology_match.tracking import ledger_of

Floats = NDArray[np.float64]

# By the number of zones, from none to the most that a kubelet handles.
_LOWEST = np.array([0, *(10 + 30 // width for width in range(1, 65))], float)
_SPAN = np.maximum(0, np.array([0, MAX_SCORE, *_LOWEST[1:-1] - 1]) - _LOWEST) / MAX_SCORE


def scores(survey: Survey, strategy: ScoringStrategy, rows: NDArray[np.intp] | None = None) -> Ints:
    """Of the feasible nodes `rows`, or of all the survey's."""
    placed, size = survey.placed, len(survey.nodes)
    aligning = survey.having(ALIGNING)
    # Where the pod is not placed by columns, this reads some zone and is overwritten or unused.
    zone = np.minimum(survey.depth - survey.first_fit(survey.whole), survey.depth - 1)
    every = np.arange(size)
    left = {name: survey.room(name)[ZONES:][zone, every].astype(float) for name, _ in survey.whole}
    width, closeness = (placed & aligning).astype(np.intp), np.ones(size)
    modelled = aligning > placed
    for row in (modelled.nonzero()[0] if rows is None else rows[modelled[rows]]).tolist():
        if (ledger := ledger_of(survey.nodes[row])) and (worst := _worst(ledger, survey.demand)):
            width[row], closeness[row] = worst.width, -worst.remoteness
            for name in left:
                left[name][row] = _left(ledger, name, worst.zones)
    pinned = {name: amounts < UNLIMITED for name, amounts in left.items()}
    width *= np.logical_or.reduce(list(pinned.values()))
    if strategy.type == "LeastNUMANodes":
        rating = MAX_SCORE * closeness
    else:
        rating = _rating(strategy, survey.demand.peak, left, pinned)
    result: Ints = (_LOWEST[width] + _SPAN[width] * rating + 1e-9).astype(np.int64)
    return result if rows is None else result[rows]


class _Spread(NamedTuple):
    width: int
    remoteness: float
    zones: int


def _worst(ledger: Ledger, demand: Demand) -> _Spread | None:
    holdings = ledger.predict(demand).holdings
    return max(filter(None, (_spread(ledger.kubelet, h) for h in holdings)), default=None)


@lru_cache(maxsize=1024)
def _spread(kubelet: Kubelet, holding: Holding) -> _Spread | None:
    """The zones of the resource that is spread most, and one more if another lies outside them.

    So of two nodes that both keep a pod's CPUs from its GPUs, the one with the closer GPUs wins.
    """
    if not (zones := holding.zones(kubelet)):
        return None
    if zones.bit_count() == 1:
        return _Spread(1, -1.0, zones)
    parts = [Holding(units=(unit,)) for unit in holding.units] + [Holding(blocks=holding.blocks)]
    spreads = [part.zones(kubelet) for part in parts]
    widest = max(map(int.bit_count, spreads))
    measured = [spread for spread in spreads if spread.bit_count() > 1] or [zones]
    closeness = min(_closeness(kubelet, spread) for spread in measured)
    return _Spread(min(zones.bit_count(), widest + 1), -closeness, zones)


def _left(ledger: Ledger, resource: str, zones: int) -> int:
    if (index := ledger.kubelet.index.get(resource)) is None or index not in ledger.kubelet.zoned:
        return UNLIMITED
    amounts = ledger.least if zones.bit_count() == 1 else ledger.states[0].free
    return sum([amounts[index][zone] for zone in members(zones)])


def _closeness(kubelet: Kubelet, zones: int) -> float:
    """The zones' mean distance to themselves, over that to each other."""
    local = sum([kubelet.distances[zone][zone] for zone in members(zones)]) * zones.bit_count()
    return min(1.0, local / max(1, kubelet.distance(zones)))


def _rating(
    strategy: ScoringStrategy,
    wanted: Mapping[str, int],
    left: Mapping[str, Floats],
    pinned: Mapping[str, NDArray[np.bool_]],
) -> Floats:
    """From 0 to 100, over the resources that each node pins."""
    shares = {name: wanted[name] / np.maximum(left[name], wanted[name]) for name in left}
    if strategy.type == "BalancedAllocation":
        count = sum(mask.astype(float) for mask in pinned.values())
        mean = sum(shares[name] * pinned[name] for name in left) / np.maximum(count, 1)
        squares = sum((shares[name] - mean) ** 2 * pinned[name] for name in left)
        return MAX_SCORE * (1 - squares / np.maximum(count - 1, 1))  # type: ignore[no-any-return]
    stated = {resource.name: max(1, resource.weight) for resource in strategy.resources}
    weights = {name: pinned[name] * float(stated.get(name, 1)) for name in left}
    taken = sum(shares[name] * weights[name] for name in left) / np.maximum(
        sum(weights.values()), 1
    )
    return MAX_SCORE * (taken if strategy.type == "MostAllocated" else 1 - taken)  # type: ignore[no-any-return]
