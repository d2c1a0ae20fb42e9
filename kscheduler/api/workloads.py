"""Namespaces, and the objects whose selectors say which pods belong together."""

import msgspec

from kscheduler.api.meta import Kind, Object, Part
from kscheduler.api.selectors import LabelSelector


class Namespace(Object, frozen=True):
    """Only its labels matter."""


class PlainSelection(Part, frozen=True):
    selector: dict[str, str] | None = None


class Service(Object, frozen=True):
    spec: PlainSelection = PlainSelection()


class ReplicationController(Object, frozen=True):
    spec: PlainSelection = PlainSelection()


class Selection(Part, frozen=True):
    selector: LabelSelector | None = None


class PodSet(Object, frozen=True):
    """A ReplicaSet or a StatefulSet."""

    spec: Selection = msgspec.field(default_factory=Selection)


NAMESPACE = Kind("Namespace", Namespace, "namespaces")
SERVICE = Kind("Service", Service, "services", namespaced=True)
REPLICATION_CONTROLLER = Kind(
    "ReplicationController", ReplicationController, "replicationcontrollers", namespaced=True
)
REPLICA_SET = Kind("ReplicaSet", PodSet, "replicasets", "apps", namespaced=True)
STATEFUL_SET = Kind("StatefulSet", PodSet, "statefulsets", "apps", namespaced=True)
