"""Everything that is known about one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Generic, TypeVar

from kscheduler.api.meta import Kind, Malformed, Object
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.framework.state import CycleState

T = TypeVar("T")
K = TypeVar("K", bound=Object)

UNLISTED = Node()  # The `node` of a name that pods or reports use and no Node has.
_NOTHING_RESERVED: Mapping[str, CycleState] = {}


class MemoryKey(Generic[T]):
    """Names one value that every node remembers. A `Tracker` is such a key, with its rules."""

    def __init__(self, initial: T) -> None:
        self.initial = initial


class NodeInfo:
    """Plugins only read it. Pods are keyed by UID."""

    __slots__ = (
        "_derived",
        "actual",
        "assumed",
        "bound",
        "disturbed_at",
        "evicted",
        "finished",
        "floored",
        "memories",
        "name",
        "node",
        "objects",
        "requested",
        "reserved",
        "row",
        "supposed",
        "version",
    )

    def __init__(self, name: str, node: Node = UNLISTED) -> None:
        self.name = name
        self.node = node
        self.row = -1  # Its position in the whole cluster's Nodes. It may change between cycles.
        self.version = 0  # Grows with every change.
        # The version of its last change other than a pod's being assumed, behind all the others.
        self.disturbed_at = 0
        self.bound: dict[str, Pod] = {}  # In the order in which their bindings were committed.
        self.assumed: dict[str, Pod] = {}  # Ours, in the order in which we expect that to happen.
        self.finished: dict[str, Pod] = {}  # Succeeded or Failed: they hold nothing.
        self.requested: dict[str, int] = {}
        self.floored: dict[str, int] = {}  # See Footprint.floored.
        self.objects: dict[Kind[Any], Any] = {}
        self.memories: dict[MemoryKey[Any], Any] = {}
        self._derived: dict[Callable[[NodeInfo], Any], Any] = {}
        # In a what-if: the node as it is, the pods added (last in `assumed`) and those taken away.
        self.actual = self
        self.supposed: tuple[Pod, ...] = ()
        self.evicted: tuple[Pod, ...] = ()
        # By UID, the states in which `ReservePlugin.suppose` has noted what added pods would get.
        self.reserved = _NOTHING_RESERVED

    @property
    def pods(self) -> Iterator[Pod]:
        """The pods that hold room, in binding order."""
        return chain(self.bound.values(), self.assumed.values())

    @property
    def pod_count(self) -> int:
        return len(self.bound) + len(self.assumed)

    def pod(self, uid: str) -> Pod | None:
        return self.bound.get(uid) or self.assumed.get(uid)

    def object(self, kind: Kind[K]) -> K | Malformed | None:
        """The object of a `per_node` kind that is named after this node."""
        return self.objects.get(kind)

    def memory(self, tracker: MemoryKey[T]) -> T:
        memory: T = self.memories.get(tracker, tracker.initial)
        return memory

    def derived(self, derive: Callable[[NodeInfo], T]) -> T:
        """`derive(self)`, kept until this node changes. Pass the same function every time."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        value: T = self._derived[derive]
        return value

    def changed(self) -> None:
        self.disturbed_at = self.version = self.version + 1
        self._derived.clear()

    def charge(self, pod: Pod, sign: int) -> None:
        footprint = pod.footprint
        for name, amount in footprint.requests.items():
            self.requested[name] = self.requested.get(name, 0) + sign * amount
        for name, amount in footprint.floored.items():
            self.floored[name] = self.floored.get(name, 0) + sign * amount

    def what_if(
        self,
        add: Iterable[Pod] = (),
        remove: Iterable[Pod] = (),
        reserved: Mapping[str, CycleState] = _NOTHING_RESERVED,
    ) -> NodeInfo:
        """A copy from which these pods have left, and on which those have then arrived."""
        other = NodeInfo(self.name, self.node)
        other.row, other.version, other.actual = self.row, self.version, self.actual
        other.finished, other.objects, other.memories = self.finished, self.objects, self.memories
        other.bound, other.assumed = dict(self.bound), dict(self.assumed)
        other.requested, other.floored = dict(self.requested), dict(self.floored)
        evicted = list(self.evicted)
        supposed = {pod.uid: pod for pod in self.supposed}
        for pod in remove:
            if held := other.bound.pop(pod.uid, None) or other.assumed.pop(pod.uid, None):
                other.charge(held, -1)
                if not supposed.pop(pod.uid, None):
                    evicted.append(held)
        if self.reserved or reserved:
            kept = {uid: state for uid, state in self.reserved.items() if uid in supposed}
            other.reserved = {**kept, **reserved}
        for pod in add:
            if not other.pod(pod.uid):
                other.assumed[pod.uid] = supposed[pod.uid] = pod
                other.charge(pod, 1)
        other.supposed, other.evicted = tuple(supposed.values()), tuple(evicted)
        return other
