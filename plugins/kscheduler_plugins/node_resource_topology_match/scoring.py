"""Rates the zones that a pod would really get: fewer first, then by the strategy's formula.

Each number of zones has a band of scores, and the formula picks a place within it. Where the
kubelet aligns each container by itself, the widest container counts. A node that does not align the
pod scores 0.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from itertools import islice
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscheduler.api.quantity import CPU, Amounts
from kscheduler.framework import MAX_SCORE, Ints, Mask, NodeInfo, Rows
from kscheduler.numa.bits import members
from kscheduler.numa.kubelet.admission import Admitted, admit
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import Holding
from kscheduler.numa.kubelet.node import POD_SCOPE, Kubelet, State
from kscheduler.numa.kubelet.outcome import Grant
from kscheduler.numa.ledger.derivation import Ledger
from kscheduler_plugins.node_resource_topology_match.arguments import ScoringStrategy
from kscheduler_plugins.node_resource_topology_match.choices import Choice, can_steer, choices
from kscheduler_plugins.node_resource_topology_match.columns import STEERS, UNLIMITED, ZONES
from kscheduler_plugins.node_resource_topology_match.few_nodes import Shares
from kscheduler_plugins.node_resource_topology_match.tracking import ledger_of
from kscheduler_plugins.node_resource_topology_match.zone_fit import ALIGNING, ZoneFit

Floats = NDArray[np.float64]

_STATES_RATED = 4  # Of a node's possible states, the likeliest.
_CHOICES_RATED = 5  # Where the model is asked. The chosen node has all of its choices ranked.
_MARGIN = 1e-3  # Keeps a whole score from being rounded down by a float's error.


def scores(fit: ZoneFit, strategy: ScoringStrategy, rows: Rows | None = None) -> Ints:
    """Of the feasible nodes `rows`, or of all that `fit` covers."""
    aligning = fit.having(ALIGNING)
    result = _by_columns(fit, strategy, fit.placed & aligning)
    modelled = aligning > fit.placed
    if fit.demand.tokens:
        steerable = fit.nodes.column(STEERS) & aligning
        if all(need.tokens for need in fit.parts):
            result = np.where(steerable, _best_zone(fit, strategy) * fit.placed, result)
        else:
            modelled |= steerable
    if len(rest := modelled.nonzero()[0] if rows is None else rows[modelled[rows]]):
        result[rest] = _by_model(fit, strategy, rest)
    return result if rows is None else result[rows]


def best_first(
    ledger: Ledger, demand: Demand, strategy: ScoringStrategy, found: Sequence[Choice]
) -> list[Choice]:
    """By the fewest zones, the closest, the most certain, and then the strategy's formula."""
    kubelet = ledger.kubelet
    sets = [{holding.zones(kubelet) for holding in choice.holdings} for choice in found]
    worst = [max(each, key=lambda z: (z.bit_count(), -_closeness(kubelet, z))) for each in sets]
    left = {n: np.array([_left(ledger, n, zones) for zones in worst], float) for n in demand.peak}
    ratings = np.broadcast_to(_rating(strategy, demand.peak, left, 1.0)[0], len(found)).tolist()

    def rank(at: int) -> tuple[float, ...]:
        return found[at].widest, -_closeness(kubelet, worst[at]), len(sets[at]), -ratings[at]

    return [found[at] for at in sorted(range(len(found)), key=rank)]


def plain_scores(wanted: Amounts, strategy: ScoringStrategy, zones: list[Shares]) -> Ints | None:
    """`scores`, from `FewNodesFit`. None for a strategy that does not go by shares alone."""
    if strategy.type not in ("LeastAllocated", "MostAllocated"):
        return None
    weights, (lowest, highest), result = _weights(wanted, strategy), _band(1), []
    packs, span, base = strategy.type == "MostAllocated", highest - lowest, lowest + _MARGIN
    for shares in zones:
        taken = counted = 0.0
        for name, share in shares:
            taken += share * weights[name]
            counted += weights[name]
        result.append(int((taken / counted if packs else 1 - taken / counted) * span + base))
    return np.array(result)


def _by_columns(fit: ZoneFit, strategy: ScoringStrategy, placed: Mask) -> Ints:
    # Where no zone fits this reads the last one, and the score is not used.
    slot = fit.depth + ZONES - np.maximum(fit.first_fit(fit.whole), 1)
    later = (slot != ZONES).nonzero()[0]
    cells = slot[later].astype(np.intp) * len(slot) + later  # Far faster than two indexes.
    left = {name: fit.room(name)[ZONES].copy() for name, _ in fit.whole}
    for name, amounts in left.items():
        amounts[later] = fit.room(name).take(cells)
    rating, pinned = _rating(strategy, fit.demand.peak, left, 1.0)
    return _in_band(*_band(1), rating) * (placed & pinned)


def _best_zone(fit: ZoneFit, strategy: ScoringStrategy) -> Ints:
    """For a pod that can be steered to any zone which holds it whole."""
    best = np.zeros(len(fit.traits), np.int64)
    for slot in range(ZONES, ZONES + fit.depth):
        left = {name: fit.room(name)[slot] for name, _ in fit.whole}
        fits = np.logical_and.reduce([left[name] >= amount for name, amount in fit.whole])
        rating, pinned = _rating(strategy, fit.demand.peak, left, 1.0)
        best = np.maximum(best, _in_band(*_band(1), rating) * (fits & pinned))
    return best


def _by_model(fit: ZoneFit, strategy: ScoringStrategy, rows: Rows) -> Ints:
    cells = []
    for row in rows.tolist():
        ledger = ledger_of(node := fit.nodes[row])
        if ledger and (worst := _worst(ledger, _best_aimed(ledger, node, fit.demand, strategy))):
            amounts = [_left(ledger, name, worst.zones) for name, _ in fit.whole]
            cells.append((*_band(worst.width), -worst.remoteness, *amounts))
        else:
            cells.append((0,) * (3 + len(fit.whole)))
    lowest, highest, closeness, *left = np.array(cells, float).T
    wanted = fit.demand.peak
    rating, _ = _rating(strategy, wanted, dict(zip(wanted, left, strict=True)), closeness)
    return _in_band(lowest, highest, rating)


def _best_aimed(
    ledger: Ledger, node: NodeInfo, demand: Demand, strategy: ScoringStrategy
) -> Demand:
    if not can_steer(demand, node, ledger):
        return demand
    found = list(islice(choices(ledger, demand, len(ledger.kubelet.zones)), _CHOICES_RATED))
    return demand.aimed(best_first(ledger, demand, strategy, found)[0].aim) if found else demand


def _band(width: int) -> tuple[int, int]:
    lowest = 10 + 30 // width
    return lowest, MAX_SCORE if width == 1 else max(lowest, 9 + 30 // (width - 1))


def _in_band(lowest: Floats | int, highest: Floats | int, rating: Floats | float) -> Ints:
    return np.asarray(rating * (highest - lowest) + (lowest + _MARGIN)).astype(np.int64)


class _Spread(NamedTuple):
    width: int
    remoteness: float
    zones: int


def _worst(ledger: Ledger, demand: Demand) -> _Spread | None:
    kubelet, holdings = ledger.kubelet, ledger.predict(demand).holdings
    whole = max(
        filter(None, (_spread(kubelet, _parts(kubelet, h)) for h in holdings)), default=None
    )
    if not whole or whole.width == 1 or kubelet.scope == POD_SCOPE or demand.simple:
        return whole
    found = (_widest_container(kubelet, state, demand) for state in ledger.states[:_STATES_RATED])
    if not (widest := max(filter(None, found), default=None)):
        return whole
    # Of two nodes that give each container one zone, the one with the closer zones wins.
    remoteness = widest.remoteness if widest.width > 1 else -_closeness(kubelet, whole.zones)
    return _Spread(widest.width, remoteness, whole.zones)


@lru_cache(maxsize=1024)
def _widest_container(kubelet: Kubelet, state: State, demand: Demand) -> _Spread | None:
    outcome = admit(kubelet, state, demand)
    grants = outcome.grants if isinstance(outcome, Admitted) else ()
    spreads = (_spread(kubelet, _granted(kubelet, grant)) for grant in grants)
    return max(filter(None, spreads), default=None)


def _granted(kubelet: Kubelet, grant: Grant) -> tuple[int, ...]:
    cpus = ((kubelet.index[CPU], kubelet.count(grant.cpus)),) if grant.cpus else ()
    return (*_parts(kubelet, Holding(units=grant.devices + cpus)), grant.memory)


@lru_cache(maxsize=1024)
def _parts(kubelet: Kubelet, holding: Holding) -> tuple[int, ...]:
    """The zone set of each resource."""
    parts = [Holding(units=(unit,)) for unit in holding.units] + [Holding(blocks=holding.blocks)]
    return tuple(part.zones(kubelet) for part in parts)


@lru_cache(maxsize=1024)
def _spread(kubelet: Kubelet, parts: tuple[int, ...]) -> _Spread | None:
    """The zones of the resource that is spread most, and one more if another lies outside them.

    So of two nodes that both keep a pod's CPUs from its GPUs, the one with the closer GPUs wins.
    """
    if not (zones := reduce(or_, parts)):
        return None
    if zones.bit_count() == 1:
        return _Spread(1, -1.0, zones)
    widest = max(map(int.bit_count, parts))
    measured = [part for part in parts if part.bit_count() > 1] or [zones]
    closeness = min(_closeness(kubelet, part) for part in measured)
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


def _weights(wanted: Amounts, strategy: ScoringStrategy) -> dict[str, float]:
    weights = dict.fromkeys(wanted, 1.0)
    for resource in strategy.resources:
        weights[resource.name] = max(1.0, resource.weight)
    return weights


def _rating(
    strategy: ScoringStrategy,
    wanted: Amounts,
    left: Mapping[str, Floats | Ints],
    closeness: Floats | float,
) -> tuple[Floats | float, Mask]:
    """From 0 to 1, over the resources that each node pins; and where it pins any."""
    pinned = {name: amounts < UNLIMITED for name, amounts in left.items()}
    any_pinned = reduce(np.logical_or, pinned.values())
    if strategy.type == "LeastNUMANodes":
        return closeness, any_pinned
    # The share of what is unlimited is as good as 0.
    shares = {name: wanted[name] / np.maximum(left[name], wanted[name]) for name in left}
    if strategy.type == "BalancedAllocation":
        count = reduce(np.add, pinned.values(), np.zeros(len(any_pinned)))
        mean = reduce(np.add, shares.values()) / np.maximum(count, 1)
        squares = reduce(np.add, [(shares[name] - mean) ** 2 * pinned[name] for name in left])
        return 1 - squares / np.maximum(count - 1, 1), any_pinned
    weights = _weights(wanted, strategy)
    taken = reduce(np.add, [s if weights[n] == 1 else s * weights[n] for n, s in shares.items()])
    counted = [w if m.all() else m * w for name, m in pinned.items() if (w := weights[name])]
    taken /= np.maximum(reduce(np.add, counted), 1)
    return taken if strategy.type == "MostAllocated" else 1 - taken, any_pinned
