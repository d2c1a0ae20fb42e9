"""A shortcut to the kubelet's choice: a container gets the lowest zone that has all it wants.

That holds under every policy but `none`. Where no zone has it all, only the full model can tell.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A zone, counted down from the number of zones, so that the lowest is the greatest. 0 is no zone.
Ranks = NDArray[np.uint8]

_MANY = 1000


def lowest_zone(wants: Sequence[tuple[Sequence[int], int]], zones: int) -> int | None:
    """On one node. Each want is what is free of a resource in each zone, and the amount wanted."""
    for zone in range(zones):
        for free, amount in wants:
            if free[zone] < amount:
                break
        else:
            return zone
    return None


def lowest_zone_ranks(wants: Sequence[tuple[NDArray[np.int64], int]]) -> Ranks:
    """On many nodes at once. What is free is indexed by zone, then by node."""
    zones, nodes = wants[0][0].shape
    if nodes < _MANY:
        return _over_all_zones(wants)
    # While a cluster has room, the first zone settles most nodes, and the rest need not be read.
    first = _over_all_zones([(free[:1], amount) for free, amount in wants])
    if len(rest := (first == 0).nonzero()[0]) > nodes // 8:
        return _over_all_zones(wants)
    first *= zones
    first[rest] = _over_all_zones([(free.take(rest, axis=1), amount) for free, amount in wants])
    return first


def _over_all_zones(wants: Sequence[tuple[NDArray[np.int64], int]]) -> Ranks:
    fits: Any = None
    for free, amount in wants:
        fits = free >= amount if fits is None else np.logical_and(fits, free >= amount, out=fits)
    # Far faster than argmax along this axis.
    ranks: Ranks = np.maximum.reduce(np.multiply(fits.view(np.uint8), _ranks(len(fits))))
    return ranks


@lru_cache(maxsize=64)
def _ranks(zones: int) -> Ranks:
    return np.arange(zones, 0, -1, dtype=np.uint8)[:, None]
