"""What a plugin may ask of the scheduler that runs it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from kscheduler.api.meta import Kind, Object
from kscheduler.api.pod import Pod
from kscheduler.framework.client import Client
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Cluster, Nodes
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import Status
from kscheduler.framework.store import Store

T = TypeVar("T", bound=Object)


class WaitingPod(Protocol):
    """A pod that has a node, and waits at Permit."""

    @property
    def pod(self) -> Pod: ...

    def allow(self, plugin: str) -> None:
        """It goes on once every plugin that made it wait has allowed it."""

    def reject(self, plugin: str, reason: str) -> None:
        """It is unreserved as soon as the current cycle has ended."""


class Handle(Protocol):
    """One for each profile."""

    @property
    def profile_name(self) -> str: ...

    @property
    def aliases(self) -> Mapping[str, str]:
        """The names by which the profile called plugins, where they are not ours."""

    @property
    def client(self) -> Client: ...

    @property
    def nodes(self) -> Cluster: ...

    def now(self) -> float:
        """Seconds since the epoch."""

    def enabled(self, plugin: str, point: str) -> bool: ...

    def store(self, kind: Kind[T]) -> Store[T]:
        """The objects of a kind that some plugin `watches`."""

    def notice(self, message: str) -> None:
        """Tell the operator, once."""

    def record(
        self, kind: Kind[Any], obj: Object, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """Attach an Event to an object."""

    def report_fault(self, kind: Kind[Any], obj: Object, message: str) -> None:
        """An object is malformed: one log line, event and count, however often this is called."""

    def wake(self, node: str, at: float) -> None:
        """At that time the node counts as changed, with a TIMER change."""

    def pending_pod(self, uid: str) -> Pod | None:
        """A pod of our profiles that the server does not show as bound."""

    def activate(self, pods: Iterable[Pod], at: float | None = None) -> None:
        """Move pending pods to the active queue, now or at that time, whatever their backoff."""

    @property
    def waiting_pods(self) -> Mapping[str, WaitingPod]:
        """By UID, of all profiles."""

    def nominated_node(self, pod: Pod) -> str: ...

    def nominated_pods(self, node: str) -> Collection[Pod]:
        """The pods, of any scheduler, for which room is held on that node.

        A column may read them: the node counts as changed whenever they do.
        """

    def pre_filter(self, pod: Pod) -> tuple[CycleState, Status]:
        """Run PreFilter for another pod than the cycle's own."""

    def check(self, state: CycleState, pod: Pod, node: Nodes) -> Status:
        """Run all filters on a single node, such as a what-if, minding its nominated pods."""

    def departures_pending(self, node: NodeInfo) -> bool:
        """Whether any filter of the profile says so."""

    def accounted_resources(self) -> frozenset[str]:
        """The `accounts_for` of all the profile's filters. Not to be asked in `__init__`."""

    def preemption_vetoes(self) -> Sequence[str]:
        """The filters of the profile on whose account nobody may be evicted."""
