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
from kscheduler.framework.node_info import NodeInfo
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


class Scored(NamedTuple):
    """A resource that counts in a pod's score."""

    name: str
    request: int
    weight: int
    floored: bool

    def on_all(self, nodes: Nodes) -> ResourceUsage:
        allocatable = nodes.allocatable(self.name)
        used = np.minimum(nodes.requested(self.name, self.floored) + self.request, allocatable)
        divisor, weight = map(nodes.column, _columns(self.name, self.weight))
        return ResourceUsage(allocatable, used, divisor, weight)

    def on(self, node: NodeInfo) -> tuple[int, int]:
        """`allocatable` and `used`, for one node."""
        return self.on_few((node,))[0]

    def on_few(self, nodes: Sequence[NodeInfo]) -> list[tuple[int, int]]:
        name, request, _, floored = self
        found = []
        for node in nodes:
            allocatable = node.node.allocatable.get(name, 0)
            used = (node.floored if floored else node.requested).get(name, 0) + request
            found.append((allocatable, used if used < allocatable else allocatable))
        return found


def scored(pod: Pod, resources: Sequence[WeightedResource], *, floored: bool) -> list[Scored]:
    """A special resource, such as a device, counts only for a pod that requests it."""
    footprint, found = pod.footprint, []
    for resource in resources or CPU_AND_MEMORY:
        name = resource.name
        if name in footprint.requests or name in (CPU, MEMORY, EPHEMERAL_STORAGE):
            floor = floored and name in (CPU, MEMORY)
            request = (footprint.floored if floor else footprint.requests).get(name, 0)
            found.append(Scored(name, request, resource.weight or 1, floor))
    return found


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
