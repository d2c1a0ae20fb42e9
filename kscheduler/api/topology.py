"""NodeResourceTopology objects, in either API version."""

from kscheduler.api.meta import Kind, Object, Part
from kscheduler.api.quantity import Quantity


class Attribute(Part, frozen=True):
    name: str
    value: str


class Cost(Part, frozen=True):
    name: str
    value: int


class ZoneResource(Part, frozen=True):
    name: str
    capacity: Quantity
    allocatable: Quantity
    available: Quantity


class Zone(Part, frozen=True):
    name: str
    type: str
    resources: tuple[ZoneResource, ...] = ()
    costs: tuple[Cost, ...] = ()
    attributes: tuple[Attribute, ...] = ()

    @property
    def id(self) -> int | None:
        """The NUMA node's id, or None if this zone is something else, such as a socket."""
        prefix, _, number = self.name.partition("-")
        numbered = prefix == "node" and number.isascii() and number.isdigit() and len(number) < 5
        return int(number) if self.type == "Node" and numbered else None


class Topology(Object, frozen=True):
    zones: tuple[Zone, ...] | None = None
    attributes: tuple[Attribute, ...] = ()
    topology_policies: tuple[str, ...] | None = None


TOPOLOGY = Kind(
    "NodeResourceTopology",
    Topology,
    "noderesourcetopologies",
    "topology.node.k8s.io",
    ("v1alpha2", "v1alpha1"),
    per_node=True,
)
