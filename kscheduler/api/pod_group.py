"""The PodGroups of scheduler-plugins."""

import msgspec

from kscheduler.api.meta import Kind, Object, Part, object_key
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import Quantity, amounts

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"


class PodGroupSpec(Part, frozen=True):
    min_member: int = 0
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: int | None = None

    def __post_init__(self) -> None:
        amounts(self.min_resources)


class PodGroup(Object, frozen=True):
    """The status is left out: it belongs to scheduler-plugins' controller."""

    spec: PodGroupSpec = msgspec.field(default_factory=PodGroupSpec)


POD_GROUP = Kind(
    "PodGroup", PodGroup, "podgroups", "scheduling.x-k8s.io", ("v1alpha1",), namespaced=True
)


def group_key(pod: Pod) -> str | None:
    """The key of the PodGroup that the pod's label names."""
    name = pod.metadata.labels.get(GROUP_LABEL)
    return object_key(name, pod.metadata.namespace) if name else None
