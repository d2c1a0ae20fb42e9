"""A pod that holds, or held, room on a node: as little of it as the ledger needs."""

from math import inf
from sys import maxsize

from msgspec import Struct

from kscheduler.api.meta import object_key
from kscheduler.api.pod import Pod
from kscheduler.numa.kubelet.demand import Demand, demand_of
from kscheduler.numa.kubelet.node import Kubelet
from kscheduler.numa.ledger.fingerprint import pod_hash
from kscheduler.numa.ledger.stored_placement import PLACEMENT, Stored, checked, stored_aim

NEVER = maxsize


class TrackedPod(Struct, frozen=True):
    """Its moments are ticks of its node's History: when we saw each thing, not when it happened."""

    uid: str
    namespace: str
    name: str
    demand: Demand
    placement: str  # The annotation's text.
    witnessed: bool  # We assumed it, so we know in which order it met the other pods.
    arrived: int
    admitted: int = NEVER
    started: int = NEVER  # Its init containers are done.
    stopping: int = NEVER  # From here on the kubelet may have freed its room,
    left: int = NEVER  # and from here on it has.
    erased_at: float = inf  # When its object went. Kubelets before 1.34 list it until then.

    @property
    def key(self) -> str:
        return object_key(self.name, self.namespace)

    @property
    def hash(self) -> int:
        return pod_hash(self.namespace, self.name)

    @property
    def leaving(self) -> bool:
        return self.stopping != NEVER

    def stored(self, kubelet: Kubelet, node: str) -> Stored:
        """Where its annotation says that it may be."""
        return checked(kubelet, self.placement, self.uid, node, self.demand)


def track(pod: Pod, arrived: int, *, witnessed: bool) -> TrackedPod:
    meta = pod.metadata
    placement = meta.annotations.get(PLACEMENT.key, "")
    demand = demand_of(pod)
    if demand.tokens:
        demand = demand.aimed(stored_aim(pod))
    return TrackedPod(meta.uid, meta.namespace, meta.name, demand, placement, witnessed, arrived)


def was_admitted(pod: Pod) -> bool:
    """A refused pod gets a start time too, but none of its containers ever starts."""
    status = pod.status
    if status.phase == "Failed":
        statuses = (*status.init_container_statuses, *status.container_statuses)
        return any(container.has_started for container in statuses)
    return status.phase != "Pending" or bool(status.start_time or status.container_statuses)


def has_started(pod: Pod) -> bool:
    """Whether its init containers are done."""
    status = pod.status
    return status.phase == "Running" or any(c.has_started for c in status.container_statuses)
