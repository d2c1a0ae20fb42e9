"""The labels and annotations of Koordinator and of its node daemon, koordlet.

Each JSON annotation is declared once, as an `Annotation` that reads and writes its typed form.
"""

import msgspec

from kscheduler.api import node
from kscheduler.api.annotations import Annotation
from kscheduler.api.cpulist import parse_cpulist
from kscheduler.api.meta import Part
from kscheduler.api.quantity import Quantity, amounts

# Labels of a pod.
QOS_CLASS = "koordinator.sh/qosClass"
PRIORITY_CLASS = "koordinator.sh/priority-class"

# Labels of a node.
CPU_BIND_POLICY = "node.koordinator.sh/cpu-bind-policy"
NUMA_ALLOCATE_STRATEGY = "node.koordinator.sh/numa-allocate-strategy"
NUMA_TOPOLOGY_POLICY = "node.koordinator.sh/numa-topology-policy"
ENABLE_NUMA_RESERVATION = "node.koordinator.sh/enable-numa-reservation"

_NAMES = {
    "required_policy": "requiredCPUBindPolicy",
    "preferred_policy": "preferredCPUBindPolicy",
    "exclusive_policy": "preferredCPUExclusivePolicy",
    "numa_policy": "numaTopologyPolicy",
    "single_zone_exclusive": "singleNUMANodeExclusive",
    "zones": "numaNodeResources",
}


class ResourceSpec(Part, frozen=True, rename=_NAMES):
    required_policy: str | None = None
    preferred_policy: str | None = None
    exclusive_policy: str | None = None


class NUMATopologySpec(Part, frozen=True, rename=_NAMES):
    numa_policy: str | None = None
    single_zone_exclusive: str | None = None


class ZoneResources(Part, frozen=True, omit_defaults=False):
    node: int = 0
    resources: dict[str, Quantity] | None = None

    def __post_init__(self) -> None:
        amounts(self.resources or {})


class ResourceStatus(Part, frozen=True, rename=_NAMES):
    cpuset: str = ""
    zones: tuple[ZoneResources, ...] | None = None

    def __post_init__(self) -> None:
        parse_cpulist(self.cpuset)


class CPUDetail(Part, frozen=True, omit_defaults=False):
    id: int = 0
    core: int = 0
    socket: int = 0
    node: int = 0


class CPUTopology(Part, frozen=True):
    detail: tuple[CPUDetail, ...] | None = None


class CPUManagerPolicy(Part, frozen=True):
    policy: str = ""
    options: dict[str, str] | None = None
    reserved_cpus: str = msgspec.field(default="", name="reservedCPUs")

    def __post_init__(self) -> None:
        parse_cpulist(self.reserved_cpus)

    @property
    def full_pcpus_only(self) -> bool:
        return self.policy == "static" and (self.options or {}).get("full-pcpus-only") == "true"


class PodCPUAlloc(Part, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    cpuset: str = ""
    managed_by_kubelet: bool = False

    def __post_init__(self) -> None:
        parse_cpulist(self.cpuset)


class Reservation(node.Reservation, frozen=True):
    def __post_init__(self) -> None:
        self.amounts()


class SystemQoS(Part, frozen=True):
    cpuset: str = ""
    cpuset_exclusive: bool | None = None

    def __post_init__(self) -> None:
        parse_cpulist(self.cpuset)

    @property
    def exclusive_cpus(self) -> frozenset[int]:
        return parse_cpulist("" if self.cpuset_exclusive is False else self.cpuset)


class SharedPool(Part, frozen=True):
    socket: int
    node: int
    cpuset: str = ""

    def __post_init__(self) -> None:
        parse_cpulist(self.cpuset)


class CPUBasicInfo(Part, frozen=True):
    cpu_model: str = ""
    hyper_thread_enabled: bool = False
    turbo_enabled: bool = False
    cat_l3_cbm_mask: str = ""
    vendor_id: str = msgspec.field(default="", name="vendorID")


_POD = "scheduling.koordinator.sh/"
_NODE = "node.koordinator.sh/"

# On a pod.
RESOURCE_SPEC = Annotation(_POD + "resource-spec", ResourceSpec, ResourceSpec())
NUMA_TOPOLOGY_SPEC = Annotation(_POD + "numa-topology-spec", NUMATopologySpec, NUMATopologySpec())
RESOURCE_STATUS = Annotation(_POD + "resource-status", ResourceStatus, ResourceStatus())

# On a Node, and copied to its topology object.
RESERVATION = Annotation(node.RESERVATION, Reservation, Reservation())
SYSTEM_QOS = Annotation(_NODE + "system-qos-resource", SystemQoS, SystemQoS())
AMPLIFICATION: Annotation[dict[str, float]] = Annotation(
    _NODE + "resource-amplification-ratio", dict[str, float], {}
)

# On a topology object. For the lists, koordlet writes `null` where they are empty.
CPU_TOPOLOGY = Annotation(_NODE + "cpu-topology", CPUTopology, CPUTopology())
CPU_BASIC_INFO = Annotation(_NODE + "cpu-basic-info", CPUBasicInfo, CPUBasicInfo())
CPU_MANAGER_POLICY = Annotation(
    "kubelet.koordinator.sh/cpu-manager-policy", CPUManagerPolicy, CPUManagerPolicy()
)
POD_CPU_ALLOCS: Annotation[tuple[PodCPUAlloc, ...] | None] = Annotation(
    _NODE + "pod-cpu-allocs", tuple[PodCPUAlloc, ...], None
)
SHARED_POOLS: Annotation[tuple[SharedPool, ...] | None] = Annotation(
    _NODE + "cpu-shared-pools", tuple[SharedPool, ...], None
)
BE_SHARED_POOLS: Annotation[tuple[SharedPool, ...] | None] = Annotation(
    _NODE + "be-cpu-shared-pools", tuple[SharedPool, ...], None
)
