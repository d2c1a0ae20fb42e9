"""Tokens of kscheduler.io/zone, as the devices that they are to the kubelet.

Idle tokens have no zone, so they change no admission, and a Kubelet does not list them. An *aim*
gives a zone to as many tokens as one pod requests. For that pod's admission alone they are one more
supply, and the kubelet's usual rules do the rest.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice, repeat

from kscheduler.api.quantity import ZONE_TOKEN
from kscheduler.api.requests import Items
from kscheduler.api.steering import TOKEN_COUNT
from kscheduler.numa.kubelet.budget import Budget
from kscheduler.numa.kubelet.chance import splits
from kscheduler.numa.kubelet.demand import Aim, Demand, Need
from kscheduler.numa.kubelet.holding import Units
from kscheduler.numa.kubelet.node import (
    NONE,
    POD_SCOPE,
    SINGLE_NUMA_NODE,
    Kubelet,
    State,
    Supply,
)
from kscheduler.numa.kubelet.outcome import Admitted, Outcome
from kscheduler.numa.kubelet.subsets import covered, subsets

_MOST_SETS = 2048  # Of one width. Up to 13 zones, that is all of them.
_MOST_KUBELET_STEPS = 10_000_000  # A few seconds, in which the kubelet admits no other pod.


def with_tokens(kubelet: Kubelet, state: State, demand: Demand) -> tuple[Kubelet, State, Demand]:
    """The same admission, with the aimed tokens as the last supply."""
    serving = _serving(kubelet, demand.aim)
    free = (*state.free, serving.supplies[-1].allocatable)
    return serving, state._replace(free=free), _requesting(demand.needs)


@lru_cache(maxsize=1024)
def _serving(kubelet: Kubelet, aim: Aim) -> Kubelet:
    counts = (*(aim.count(zone) for zone in kubelet.zones), len(aim))  # The last are idle.
    return replace(kubelet, supplies=(*kubelet.supplies, Supply(ZONE_TOKEN, counts, counts, (0,))))


@lru_cache(maxsize=256)
def _requesting(needs: tuple[Need, ...]) -> Demand:
    def requesting(need: Need) -> Need:
        tokens = ((ZONE_TOKEN, need.tokens),) if need.tokens else ()
        return Need(need.name, need.role, need.amounts + tokens)

    return Demand(tuple(map(requesting, needs)))


def without_tokens(kubelet: Kubelet, outcome: Outcome) -> Outcome:
    """`kubelet` is the one that lists none."""
    size = len(kubelet.supplies)

    def others(units: Units) -> Units:
        return tuple([unit for unit in units if unit[0] < size])

    def shorter(state: State) -> State:
        return state._replace(free=state.free[:size])

    if not isinstance(outcome, Admitted):
        return outcome._replace(trace=shorter(outcome.trace)) if outcome.trace else outcome
    state, holding, grants = outcome.state, outcome.holding, outcome.grants
    return Admitted(
        shorter(state),
        holding._replace(units=others(holding.units), leftovers=others(holding.leftovers)),
        tuple([grant._replace(devices=others(grant.devices)) for grant in grants]),
    )


def aims(kubelet: Kubelet, state: State, demand: Demand) -> Iterator[Aim]:
    """All that could place the pod: first those with room, then by width, then the closest."""
    if not demand.tokens or kubelet.policy == NONE or len(kubelet.zones) == 1:
        return
    holders = [need for need in demand.needs if need.tokens]
    hinted = [demand.as_one] if kubelet.scope == POD_SCOPE else [need.amounts for need in holders]
    if sum(_kubelet_steps(kubelet, amounts) for amounts in hinted) > _MOST_KUBELET_STEPS:
        return
    if kubelet.scope != POD_SCOPE and len(holders) > 1:
        # Each container gets a hint of its own, so it matters how many tokens each zone has.
        for zones in _zone_sets(kubelet, state, tuple(demand.peak.items()), demand.tokens):
            ids, spare = kubelet.ids(zones), demand.tokens - zones.bit_count()
            for more in splits((spare,) * len(ids), spare):
                yield tuple(chain(*(repeat(id_, 1 + n) for id_, n in zip(ids, more, strict=True))))
        return
    wanted = demand.as_one if kubelet.scope == POD_SCOPE else holders[0].amounts
    widest = 1 if kubelet.policy == SINGLE_NUMA_NODE else demand.tokens
    for zones in _zone_sets(kubelet, state, wanted, widest, narrowest_only=kubelet.strict):
        ids = kubelet.ids(zones)
        yield ids[:1] * (demand.tokens - len(ids)) + ids


def _kubelet_steps(kubelet: Kubelet, amounts: Items) -> int:
    """The most that one hint with aimed tokens costs the real kubelet, which prunes nothing.

    It counts the tokens in every zone set. Then it merges every combination of one offer for each
    resource, and half of all sets are offers of the tokens.
    """
    sets = 1 << len(kubelet.zones)
    lists = sum(kubelet.index.get(name) in kubelet.zoned for name, _ in amounts)
    single = kubelet.policy == SINGLE_NUMA_NODE
    merges: int = len(kubelet.zones) ** lists if single else (sets - 1) ** lists * sets // 2
    return sets * TOKEN_COUNT + merges


def _zone_sets(
    kubelet: Kubelet, state: State, wanted: Items, widest: int, *, narrowest_only: bool = False
) -> Iterator[int]:
    """`narrowest_only`: the kubelet refuses a set that lacks room, or is wider than need be."""
    wants = [(i, n) for name, n in wanted if (i := kubelet.index.get(name)) in kubelet.zoned]
    cramped = []
    for width in range(1, min(widest, len(kubelet.zones)) + 1):
        found = False
        for zones in _closest_first(kubelet, width):
            if all(covered(kubelet.places[i], state.free[i], zones) >= n for i, n in wants):
                found = True
                yield zones
            else:
                cramped.append(zones)
        if found and narrowest_only:
            return
    yield from () if narrowest_only else cramped


@lru_cache(maxsize=256)
def _closest_first(kubelet: Kubelet, width: int) -> list[int]:
    every = subsets(kubelet.all_zones, width, (), Budget(sys.maxsize))
    return sorted(islice(every, _MOST_SETS), key=kubelet.distance)
