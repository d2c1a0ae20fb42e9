"""PodTopologySpread's arguments."""

from typing import Annotated, Literal

from msgspec import Meta

from kscheduler.api.affinity import TopologySpreadConstraint
from kscheduler.api.meta import Part
from kscheduler.api.topology_labels import HOSTNAME, ZONE

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"

_SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, SOFT),
    TopologySpreadConstraint(5, ZONE, SOFT),
)


class DefaultConstraint(TopologySpreadConstraint, frozen=True):
    max_skew: Annotated[int, Meta(ge=1)] = 0
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] | None = None  # type: ignore[assignment]
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"

    def __post_init__(self) -> None:
        if not (self.max_skew and self.topology_key and self.when_unsatisfiable):
            raise ValueError("a constraint needs maxSkew, topologyKey and whenUnsatisfiable")
        if self.label_selector is not None:
            raise ValueError("remove labelSelector: it is deduced for each pod")


class PodTopologySpreadArgs(Part, frozen=True):
    default_constraints: tuple[DefaultConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError("defaultConstraints need defaultingType: List")
        pairs = [(c.topology_key, c.when_unsatisfiable) for c in self.default_constraints]
        if repeated := next((pair for pair in pairs if pairs.count(pair) > 1), None):
            raise ValueError(f"two of defaultConstraints have {repeated[0]} and {repeated[1]}")

    def defaults(self, action: str) -> list[TopologySpreadConstraint]:
        given = _SYSTEM_DEFAULTS if self.defaulting_type == "System" else self.default_constraints
        return [constraint for constraint in given if constraint.when_unsatisfiable == action]
