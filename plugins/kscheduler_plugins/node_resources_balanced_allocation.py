from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from kscheduler.api.meta import Part
from kscheduler.api.pod import Pod
from kscheduler.framework import (
    CPU_AND_MEMORY,
    MAX_SCORE,
    CycleState,
    Handle,
    Ints,
    Mask,
    NodeInfo,
    Nodes,
    PreScorePlugin,
    Scored,
    ScorePlugin,
    Status,
    WeightedResource,
    scored,
)


class BalancedAllocationArgs(Part, frozen=True):
    resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY

    def __post_init__(self) -> None:
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("resources names a resource twice")
        if any(resource.weight not in (0, 1) for resource in self.resources):
            raise ValueError("every weight in resources must be 1")


class NodeResourcesBalancedAllocation(PreScorePlugin, ScorePlugin):
    """Prefers nodes whose resources would be used in equal shares."""

    Args = BalancedAllocationArgs
    args: BalancedAllocationArgs

    def __init__(self, args: BalancedAllocationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._names = [resource.name for resource in args.resources or CPU_AND_MEMORY]

    def signature(self, state: CycleState, pod: Pod) -> Hashable:
        return tuple(map(pod.footprint.requests.get, self._names))

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        """Pods that request nothing would all go to the one best balanced node."""
        idle = pod.footprint.requests.keys().isdisjoint(self._names)
        return Status.skip() if idle else Status.success()

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        resources = scored(pod, self.args.resources, floored=False)
        if nodes.few and len(resources) == 2:
            return _of_two(nodes.few, *resources)
        usages = [resource.on_all(nodes) for resource in resources]
        shares = [usage.used / usage.divisor for usage in usages]
        if len(shares) == 2:
            both = np.minimum(usages[0].allocatable, usages[1].allocatable) > 0
            deviation = np.abs(shares[0] - shares[1]) * 0.5
            deviation[~both] = 0
        else:
            offered = np.array([usage.allocatable > 0 for usage in usages])
            deviation = _deviation(np.array(shares), offered)
        scores: Ints = ((1 - deviation) * MAX_SCORE).astype(np.int64)
        return scores


def _of_two(nodes: Sequence[NodeInfo], first: Scored, second: Scored) -> Ints:
    scores = []
    for (whole, used), (other, also) in zip(first.on_few(nodes), second.on_few(nodes), strict=True):
        deviation = abs(used / whole - also / other) * 0.5 if whole and other else 0
        scores.append(int((1 - deviation) * MAX_SCORE))
    return np.array(scores)


def _deviation(shares: NDArray[np.float64], offered: Mask) -> NDArray[np.float64]:
    """Each node's standard deviation over the resources that it offers.

    Two have a formula of their own in kube-scheduler, which rounds differently.
    """
    count = np.maximum(offered.sum(axis=0), 1)
    mean = shares.sum(axis=0) / count
    general = np.sqrt((((shares - mean) * offered) ** 2).sum(axis=0) / count)
    spread = shares.max(axis=0) - np.where(offered, shares, 1).min(axis=0)
    deviation: NDArray[np.float64] = np.where(count == 2, spread / 2, general)
    return deviation
