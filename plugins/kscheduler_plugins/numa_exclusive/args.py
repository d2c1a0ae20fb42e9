"""The arguments of Katalyst's NodeResourceTopology plugin, and the node switch."""

from typing import Literal

from kscheduler.api.meta import Part
from kscheduler.api.quantity import CPU, MEMORY
from kscheduler.framework import WeightedResource
from kscheduler.numa.strategy import Strategy


class ScoringStrategy(Part, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "BalancedAllocation"] = "LeastAllocated"
    resources: tuple[WeightedResource, ...] = ()

    @property
    def strategy(self) -> Strategy:
        weights = {resource.name: max(1, resource.weight) for resource in self.resources}
        return Strategy(self.type == "MostAllocated", tuple(weights.items()) or Strategy().weights)


class NUMAExclusiveArgs(Part, frozen=True):
    aligned_resources: tuple[str, ...] = (CPU, MEMORY)
    scoring_strategy: ScoringStrategy = ScoringStrategy()
    resource_plugin_policy: Literal["dynamic", "native"] = "dynamic"
    enable_reclaim: bool = False

    def __post_init__(self) -> None:
        if self.resource_plugin_policy == "native":
            raise ValueError(
                "resourcePluginPolicy native is not supported; where the kubelet picks zones, "
                "run a topology exporter and enable NodeResourceTopologyMatch"
            )
