"""Pods."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace
from propcache import cached_property

from kscheduler.api import requests as accounting
from kscheduler.api.affinity import Affinity, Taint, Toleration, TopologySpreadConstraint
from kscheduler.api.containers import Container, ContainerStatus, Presence, Resources
from kscheduler.api.meta import Kind, Object, Part
from kscheduler.api.quantity import Amounts, Quantity
from kscheduler.api.volumes import Volume

PREEMPTED = "PreemptionByScheduler"  # The reason of a victim's DisruptionTarget condition.


class Named(Part, frozen=True):
    name: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] | None = None
    node_name: str = ""
    scheduler_name: str = ""
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    host_network: bool = False
    host_users: bool = True
    workload_ref: Presence | None = None
    scheduling_group: Presence | None = None


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class PodStatus(Part, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: str | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resize: str = ""  # Before 1.33; a condition has said the same since.


class Pod(Object, frozen=True):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = PodStatus()

    @property
    def node_name(self) -> str:
        return self.spec.node_name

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
        return accounting.footprint(self)

    @property
    def requests(self) -> Amounts:
        """What the pod counts for on a node. Zero amounts are left out."""
        return self.footprint.requests

    @cached_property
    def guaranteed(self) -> bool:
        """Whether its QoS class is Guaranteed."""
        return accounting.is_guaranteed(self.spec)

    def condition(self, kind: str) -> Condition | None:
        return next((c for c in self.status.conditions if c.type == kind), None)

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
