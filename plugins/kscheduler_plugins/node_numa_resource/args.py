"""NodeNUMAResourceArgs."""

from typing import Annotated, Literal

import msgspec

from kscheduler.api.meta import Part
from kscheduler.numa.strategy import Strategy


class RatedResource(Part, frozen=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1


class ScoringStrategy(Part, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    resources: tuple[RatedResource, ...] = ()

    @property
    def strategy(self) -> Strategy:
        weights = {resource.name: resource.weight for resource in self.resources}
        return Strategy(self.type == "MostAllocated", tuple(weights.items()) or Strategy().weights)


class NodeNUMAResourceArgs(Part, frozen=True):
    default_cpu_bind_policy: Literal["FullPCPUs", "SpreadByPCPUs", ""] = msgspec.field(
        default="FullPCPUs", name="defaultCPUBindPolicy"
    )
    scoring_strategy: ScoringStrategy = ScoringStrategy()
    numa_scoring_strategy: ScoringStrategy = ScoringStrategy()
