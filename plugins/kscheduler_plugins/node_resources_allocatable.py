"""Favours the smallest nodes, or the largest, whatever runs on them."""

from typing import Literal

import numpy as np

from kscheduler.api.meta import Part
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, MEMORY
from kscheduler.framework import (
    MAX_SCORE,
    Column,
    CycleState,
    Handle,
    Ints,
    NodeInfo,
    Nodes,
    ScorePlugin,
    WeightedResource,
)

# A millicore weighs as much as a MiB.
_DEFAULT = (WeightedResource(CPU, 1 << 20), WeightedResource(MEMORY, 1))


class NodeResourcesAllocatableArgs(Part, frozen=True):
    resources: tuple[WeightedResource, ...] = ()
    mode: Literal["Least", "Most"] = "Least"

    def __post_init__(self) -> None:
        for resource in self.resources:
            if resource.weight <= 0:
                raise ValueError(f"the weight of {resource.name} must be 1 or more")


class NodeResourcesAllocatable(ScorePlugin):
    Args = NodeResourcesAllocatableArgs

    def __init__(self, args: NodeResourcesAllocatableArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._weights = {resource.name: resource.weight for resource in args.resources or _DEFAULT}
        self._sign = -1 if args.mode == "Least" else 1
        self._size = Column(self._signed_mean, static=True)

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        return nodes.column(self._size)

    def normalize_score(self, state: CycleState, pod: Pod, nodes: Nodes, scores: Ints) -> Ints:
        lowest = scores.min()
        spread = scores.max() - lowest
        return (scores - lowest) * MAX_SCORE // spread if spread else np.zeros_like(scores)

    def _signed_mean(self, info: NodeInfo) -> int:
        allocatable = info.node.allocatable
        total = sum(allocatable.get(name, 0) * weight for name, weight in self._weights.items())
        return self._sign * (total // sum(self._weights.values()))
