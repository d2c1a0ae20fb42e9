"""How full each node would be with a pod on it, for the plugins that score by that."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY
from kscheduler.framework.arrays import Ints
from kscheduler.framework.columns import Column
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.scores import CPU_AND_MEMORY, MAX_SCORE, WeightedResource


class ResourceUsage(NamedTuple):
    allocatable: Ints
    used: Ints  # With the pod, and at most `allocatable`.
    divisor: NDArray[np.float64]  # `allocatable`, or 1 where that is 0.
    weight: Ints  # 0 on the nodes that lack the resource.

    def percent(self, part: Ints) -> Ints:
        """Rounded down. Dividing floats is several times faster, and exact up to 80 TiB."""
        return (part * MAX_SCORE / self.divisor).astype(np.int64)


def resource_usages(
    pod: Pod, nodes: Nodes, resources: Sequence[WeightedResource], *, floored: bool
) -> list[ResourceUsage]:
    """A special resource, such as a device, counts only for a pod that requests it."""
    usages = []
    for resource in resources or CPU_AND_MEMORY:
        name = resource.name
        if name in pod.requests or name in (CPU, MEMORY, EPHEMERAL_STORAGE):
            floor = floored and name in (CPU, MEMORY)
            request = (pod.footprint.floored if floor else pod.requests).get(name, 0)
            allocatable = nodes.allocatable(name)
            used = np.minimum(nodes.requested(name, floor) + request, allocatable)
            divisor, weight = map(nodes.column, _columns(name, resource.weight or 1))
            usages.append(ResourceUsage(allocatable, used, divisor, weight))
    return usages


def weighted_mean(parts: Sequence[tuple[Ints, Ints]], size: int) -> Ints:
    """Of scores with their weights, rounded down; 0 where all weights are."""
    if not parts:
        return np.zeros(size, np.int64)
    total = reduce(np.add, [scores * weight for scores, weight in parts])
    weights = reduce(np.add, [weight for _, weight in parts])
    mean: Ints = (total / np.maximum(weights, 1)).astype(np.int64)
    return mean


@lru_cache(maxsize=64)
def _columns(name: str, weight: int) -> tuple[Column, Column]:
    return (
        Column(lambda info: info.node.allocatable.get(name) or 1, np.float64, static=True),
        Column(lambda info: weight if info.node.allocatable.get(name) else 0, static=True),
    )
