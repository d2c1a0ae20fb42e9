"""Takes what informers deliver to the cache and the queue."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any, Protocol

from msgspec.structs import replace

from kscheduler.api.meta import Kind, Malformed, Object
from kscheduler.api.node import NODE, Node, NodeStatus
from kscheduler.api.pod import POD, Pod
from kscheduler.framework.changes import PENDING_POD, Action, Change
from kscheduler.framework.plugin import AlignerPlugin
from kscheduler.framework.search import Search, finish
from kscheduler.scheduler.guard import call_or
from kscheduler.scheduler.parts import Parts

_Arrival = tuple[str, int, int, str]


class Intake(Protocol):
    """As a Sink, but that a list is taken in object by object."""

    def replace(self, objects: Sequence[Any]) -> Search[None]: ...
    def put(self, obj: Any) -> None: ...
    def read_ahead(self, obj: Any) -> None: ...
    def remove(self, obj: Any) -> None: ...
    def unavailable(self, why: str, forbidden: bool) -> None: ...


def intake(kind: Kind[Any], parts: Parts) -> Intake:
    return _Pods(parts) if kind is POD else _Nodes(parts) if kind is NODE else _Objects(kind, parts)


class _Objects:
    def __init__(self, kind: Kind[Any], parts: Parts) -> None:
        self._kind, self._parts = kind, parts
        self._store = parts.cache.stores[kind]

    def replace(self, objects: Sequence[Object]) -> Search[None]:
        self._store.unavailable, self._store.forbidden = "", False
        yield from self._keep_only(objects)
        for obj in objects:
            self.put(obj)
            yield

    def put(self, obj: Object) -> None:
        if isinstance(obj, Malformed):
            self._parts.notices.fault(self._kind, obj, obj.error)
        self._parts.cache.put_object(self._kind, obj)

    def read_ahead(self, obj: Object) -> None:
        cache = self._parts.cache
        if not isinstance(obj, Malformed) and (info := cache.nodes.find(obj.name)):
            cache.read_ahead(obj, info.node)

    def remove(self, obj: Object) -> None:
        self._parts.cache.remove_object(self._kind, obj.key)

    def unavailable(self, why: str, forbidden: bool) -> None:
        self._store.unavailable, self._store.forbidden = why, forbidden
        finish(self._keep_only(()))

    def _keep_only(self, objects: Sequence[Object]) -> Search[None]:
        listed = {obj.key for obj in objects}
        for key in [*self._store.objects, *self._store.malformed]:
            if key not in listed:
                self._parts.cache.remove_object(self._kind, key)
                yield


class _Required:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def unavailable(self, why: str, forbidden: bool) -> None:
        self._parts.notices.notice(f"scheduling on what was last seen: {why}")


class _Nodes(_Required):
    def replace(self, objects: Sequence[Node | Malformed]) -> Search[None]:
        listed = {node.name: node.uid for node in objects}
        for name in self._parts.slicer.deferred:
            if name not in listed:
                self._remove(name)
        for info in list(self._parts.cache.nodes):
            if listed.get(info.name) != info.node.uid:
                self._remove(info.name)
                yield
        for node in objects:
            self.put(node)
            yield

    def put(self, obj: Node | Malformed) -> None:
        cache, slicer = self._parts.cache, self._parts.slicer
        if not isinstance(node := _checked(obj, "capacity", "allocatable"), Node):
            self._parts.notices.fault(NODE, obj, node.error)
            self._remove(obj.name)
        elif slicer.rows_are_fixed and (
            slicer.defers(node.name) or not cache.nodes.find(node.name)
        ):
            slicer.defer(node.name, partial(self._put_anew, node))
        else:
            cache.put_node(node)

    def read_ahead(self, obj: Node | Malformed) -> None:
        """Nodes wait for no long list."""

    def remove(self, obj: Object) -> None:
        self._remove(obj.name)

    def _put_anew(self, node: Node) -> None:
        self._parts.cache.remove_node(node.name)
        self._parts.cache.put_node(node)

    def _remove(self, name: str) -> None:
        """While its row must stay, it is closed to pods. With no UID, it takes no bind either."""
        cache, slicer = self._parts.cache, self._parts.slicer
        if not slicer.rows_are_fixed:
            cache.remove_node(name)
            return
        slicer.defer(name, partial(cache.remove_node, name))
        if info := cache.nodes.find(name):
            node = info.node
            closed = replace(node.spec, unschedulable=True)
            cache.put_node(Node(replace(node.metadata, uid=""), closed, NodeStatus()))


class _Pods(_Required):
    def replace(self, objects: Sequence[Pod | Malformed]) -> Search[None]:
        parts, listed = self._parts, {pod.uid for pod in objects}
        for uid in {*parts.cache.pod_uids, *parts.queue.entries, *parts.holds.uids} - listed:
            self._remove(uid, None)
            yield
        aligners = {a.name: a for each in parts.pipelines.values() for a in each.aligners.all}
        arrival = partial(_arrival, list(aligners.values()))
        by_node: defaultdict[str, list[tuple[_Arrival, Pod | Malformed]]] = defaultdict(list)
        for pod in objects:
            by_node[getattr(pod, "node_name", "")].append((arrival(pod), pod))
            yield
        pending = by_node.pop("", [])
        for pods in (*by_node.values(), pending):
            for _, pod in sorted(pods, key=itemgetter(0)):
                self.put(pod)
                yield

    def put(self, obj: Pod | Malformed) -> None:
        parts = self._parts
        if not isinstance(pod := _checked(obj, "footprint"), Pod):
            parts.notices.fault(POD, obj, pod.error)  # Its last good state goes on counting.
        elif node := pod.spec.node_name:
            parts.cache.put_pod(pod)
            self._no_longer_pending(pod.uid, node)
        elif pod.terminating or pod.finished:
            self._remove(pod.uid, None)
        elif pod.spec.scheduler_name not in parts.pipelines:
            parts.holds.nominate(pod, pod.status.nominated_node_name)
        else:
            self._pending(pod)

    def read_ahead(self, obj: Pod | Malformed) -> None:
        if isinstance(pod := _checked(obj, "footprint"), Pod) and pod.spec.node_name:
            self._parts.cache.read_ahead(pod)

    def remove(self, obj: Pod | Malformed) -> None:
        self._remove(obj.uid, obj if isinstance(obj, Pod) else None)

    def _pending(self, pod: Pod) -> None:
        parts = self._parts
        entry = parts.queue.entries.get(pod.uid)
        node = pod.status.nominated_node_name
        if entry and (entry.attempts or node == entry.pod.status.nominated_node_name):
            node = parts.holds.nominated_node(pod.uid)  # Our own word is newer than the status.
        parts.holds.nominate(pod, node)
        action, old = (Action.UPDATE, entry.pod) if entry else (Action.ADD, None)
        parts.queue.put(pod, lambda: parts.announce(Change(PENDING_POD, action, old, pod)))

    def _remove(self, uid: str, last: Pod | None) -> None:
        self._parts.cache.remove_pod(uid, last)
        self._no_longer_pending(uid, "")

    def _no_longer_pending(self, uid: str, node: str) -> None:
        parts = self._parts
        parts.holds.clear(uid, taken=node)
        if entry := parts.queue.remove(uid):
            parts.conditions.drop(uid)
            parts.wakeups.forget(uid)
            parts.slicer.cancel(uid)
            if permit := parts.permits.waiting.get(uid):
                permit.reject("", "the pod was deleted or bound while it waited")
            parts.announce(Change(PENDING_POD, Action.DELETE, entry.pod))


def _checked(obj: Any, *derived: str) -> Any:
    """The object, or a Malformed if one of its quantities cannot be read."""
    try:
        for name in () if isinstance(obj, Malformed) else derived:
            getattr(obj, name)
    except ValueError as error:
        return Malformed(obj.metadata, str(error))
    return obj


def _arrival(aligners: list[AlignerPlugin], pod: Pod | Malformed) -> _Arrival:
    """The best guess at the order of binding, or of creation. A list is in order of name."""
    time, version = pod.metadata.creation_timestamp or "", pod.metadata.resource_version
    if not (isinstance(pod, Pod) and pod.spec.node_name):
        return time, 0, len(version), version
    if scheduled := pod.status.condition("PodScheduled"):
        time = scheduled.last_transition_time or time
    order = max([call_or(0, each.binding_order, pod) for each in aligners], default=0)
    return time, order, len(version), version
