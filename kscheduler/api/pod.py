"""Pods."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace
from propcache import cached_property

from kscheduler.api import requests as accounting
from kscheduler.api.affinity import Taint
from kscheduler.api.meta import Kind, Object
from kscheduler.api.pod_spec import Named, PodSpec
from kscheduler.api.pod_status import Condition, PodStatus
from kscheduler.api.quantity import Amounts

__all__ = ["POD", "PREEMPTED", "Condition", "Named", "Pod", "PodSpec", "PodStatus"]

PREEMPTED = "PreemptionByScheduler"  # The reason of a victim's DisruptionTarget condition.


class Pod(Object, frozen=True):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = PodStatus()

    @cached_property
    def uid(self) -> str:
        """Kept, since a pod's way through the scheduler asks for it dozens of times."""
        return self.metadata.uid

    @property
    def node_name(self) -> str:
        return self.spec.node_name

    @property
    def kubelet_uid(self) -> str:
        """The kubelet's own name for the pod, which differs for a static pod's mirror."""
        return self.annotations.get("kubernetes.io/config.mirror", self.uid)

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def preempted(self) -> bool:
        """Whether it is terminating because some scheduler evicted it."""
        target = self.condition("DisruptionTarget") if self.terminating else None
        return target is not None and (target.status, target.reason) == ("True", PREEMPTED)

    @cached_property
    def footprint(self) -> accounting.Footprint:
        """Raises ValueError if a quantity is malformed."""
        return accounting.footprint(self.spec, self.status)

    @property
    def requests(self) -> Amounts:
        """What the pod counts for on a node. Zero amounts are left out."""
        return self.footprint.requests

    @cached_property
    def guaranteed(self) -> bool:
        """Whether its QoS class is Guaranteed."""
        return accounting.is_guaranteed(self.spec)

    def condition(self, kind: str) -> Condition | None:
        return self.status.condition(kind)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.spec.tolerations)

    def on_node(self, name: str, annotations: Mapping[str, str] | None = None) -> Pod:
        """The pod as it will be once a Binding with these annotations is accepted."""
        metadata = self.metadata
        if annotations:
            metadata = replace(metadata, annotations={**metadata.annotations, **annotations})
        bound = Pod(metadata, replace(self.spec, node_name=name), self.status)
        bound.__dict__["footprint"] = self.footprint
        return bound


POD = Kind("Pod", Pod, "pods", namespaced=True)
