"""NodeResourceTopology objects, in either API version."""

from functools import lru_cache
from string import digits

from kscheduler.api.annotations import Annotation
from kscheduler.api.meta import Int64, Kind, Object, Part
from kscheduler.api.quantity import Quantity

# How `topologyPolicies` spells each policy and scope.
LEGACY_POLICIES = {
    "single-numa-node": "SingleNUMANode",
    "restricted": "Restricted",
    "best-effort": "BestEffort",
}
LEGACY_SCOPES = {"container": "ContainerLevel", "pod": "PodLevel"}

# From `kscheduler agent`: the zone of each PCIe root, such as {"pci0000:00": 0}.
PCIE_ROOTS: Annotation[dict[str, int]] = Annotation("kscheduler.io/pcie-roots", dict[str, int], {})


class Attribute(Part, frozen=True):
    name: str
    value: str


class Cost(Part, frozen=True):
    name: str
    value: Int64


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
    def is_numa_node(self) -> bool:
        return self.type.lower() in ("node", "numa", "numanode")

    @property
    def id(self) -> int | None:
        """The NUMA node's id, which ends its name. None for another zone, such as a socket."""
        return _number(self.name) if self.is_numa_node else None


@lru_cache(maxsize=256)
def _number(name: str) -> int | None:
    number = name[len(name.rstrip(digits)) :]
    return int(number) if 0 < len(number) < 5 else None


class Topology(Object, frozen=True):
    zones: tuple[Zone, ...] | None = None
    attributes: tuple[Attribute, ...] = ()
    topology_policies: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for key, value in self.annotations.items():
            if len(value) > 1024:
                self.annotations[key] = _one_copy(value)


@lru_cache(maxsize=128)
def _one_copy(text: str) -> str:
    """Like machines have the same CPU layout, whose text is most of their objects' size."""
    return text


TOPOLOGY = Kind(
    "NodeResourceTopology",
    Topology,
    "noderesourcetopologies",
    "topology.node.k8s.io",
    ("v1alpha2", "v1alpha1"),
    per_node=True,
)
