"""Takes in nodes, pods and other objects, and announces each difference as a Change."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from kscheduler.api.meta import Kind, Malformed, Object
from kscheduler.api.node import NODE, Node
from kscheduler.api.pod import POD, Pod
from kscheduler.cache.table import NodeTable
from kscheduler.cache.timers import Timers
from kscheduler.framework.changes import Action, Change, Tracker
from kscheduler.framework.node_info import UNLISTED, NodeInfo
from kscheduler.framework.store import Store

log = logging.getLogger(__name__)


class Cache:
    def __init__(self, timers: Timers, announce: Callable[[Change], None]) -> None:
        self.nodes = NodeTable()
        self.stores: defaultdict[Kind[Any], Store[Any]] = defaultdict(Store)
        self.trackers: list[Tracker[Any]] = []
        self._timers = timers
        self._announce = announce
        self._infos: dict[str, NodeInfo] = {}  # Also for names that no Node has.
        self._homes: dict[str, NodeInfo] = {}  # By the UID of a bound, assumed or finished pod.
        self._sent: set[str] = set()  # The assumed pods whose Bind call has gone out.

    @property
    def pod_uids(self) -> Iterable[str]:
        return self._homes.keys()

    def pod(self, uid: str) -> Pod | None:
        info = self._homes.get(uid)
        return (info.pod(uid) or info.finished[uid]) if info else None

    def is_assumed(self, uid: str) -> bool:
        return uid in self._homes and uid in self._homes[uid].assumed

    def put_node(self, node: Node) -> None:
        info = self._info(node.name)
        old, info.node = info.node, node
        if old is UNLISTED:
            self.nodes.add(info)
            self._changed(Change(NODE, Action.ADD, None, node, info))
        elif not _same(old, node):
            self._changed(Change(NODE, Action.UPDATE, old, node, info))

    def remove_node(self, name: str) -> None:
        if info := self.nodes.find(name):
            self.nodes.remove(info)
            old, info.node = info.node, UNLISTED
            self._changed(Change(NODE, Action.DELETE, old, None, info))

    def put_object(self, kind: Kind[Any], obj: Object) -> None:
        store = self.stores[kind]
        old = store.objects.pop(obj.key, None) or store.malformed.pop(obj.key, None)
        if old and old.metadata.resource_version == obj.metadata.resource_version:
            obj = old  # A relist: what plugins have derived from it still holds.
        if isinstance(obj, Malformed):
            store.malformed[obj.key] = obj
        else:
            store.objects[obj.key] = obj
        if obj is not old:
            self._object_changed(kind, obj.name, old, obj)

    def remove_object(self, kind: Kind[Any], key: str) -> None:
        store = self.stores[kind]
        if old := store.objects.pop(key, None) or store.malformed.pop(key, None):
            self._object_changed(kind, old.name, old, None)

    def put_pod(self, pod: Pod) -> None:
        """The server shows this pod as bound."""
        uid, name = pod.uid, pod.spec.node_name
        if uid in self._homes and self._homes[uid].name != name:
            self.forget(uid)
        info = self._homes[uid] = self._info(name)
        if pod.finished or uid in info.finished:
            known = uid in info.finished
            info.finished[uid] = pod
            if not known:
                self._changed(Change(POD, Action.DELETE, self._release(info, uid), pod, info))
            return
        confirmed = uid in info.assumed
        if confirmed and self._is_as_assumed(info, pod):
            self._sent.discard(uid)
            assumed = info.assumed.pop(uid)
            info.bound[uid] = pod
            self._tell(Change(POD, Action.UPDATE, assumed, pod, info, confirmed), material=False)
            return
        old = self._release(info, uid) if confirmed else info.bound.get(uid)
        if old and not confirmed:
            if _same(old, pod):
                return
            self._charge(info, old, -1)
        info.bound[uid] = pod
        self._charge(info, pod, 1)
        self._changed(Change(POD, Action.UPDATE if old else Action.ADD, old, pod, info, confirmed))

    def remove_pod(self, uid: str, last: Pod | None = None) -> None:
        """The pod's object is gone. `last` is its final state, if that was seen."""
        if not (info := self._homes.pop(uid, None)):
            return
        if finished := info.finished.pop(uid, None):
            self._changed(Change(POD, Action.PURGE, finished, None, info))
            return
        if uid in info.bound or uid in self._sent:
            last = last or info.pod(uid)
        last = last if last and last.node_name else None
        self._changed(Change(POD, Action.DELETE, self._release(info, uid), last, info))

    def assume(self, pod: Pod) -> None:
        """Count a pod on its node before the server does. Again, to change its annotations."""
        info = self._homes[pod.uid] = self._info(pod.node_name)
        if old := info.assumed.get(pod.uid):
            self._charge(info, old, -1)
        info.assumed[pod.uid] = pod
        self._charge(info, pod, 1)
        disturbed_at = info.disturbed_at
        self._changed(Change(POD, Action.UPDATE if old else Action.ADD, old, pod, info))
        if not old:
            info.disturbed_at = disturbed_at

    def sending(self, uid: str) -> None:
        """An assumed pod's Bind goes out next, so the kubelet meets it before the unsent ones."""
        info = self._homes[uid]
        if len(info.assumed) > 1:
            order = sorted(info.assumed, key=lambda other: (other not in self._sent, other != uid))
            if order != list(info.assumed):
                info.assumed = {other: info.assumed[other] for other in order}
                self.nodes.touch(info)
        self._sent.add(uid)

    def forget(self, uid: str) -> None:
        """Undo `assume`, unless the server has shown the pod as bound meanwhile."""
        if self.is_assumed(uid):
            self._sent.discard(uid)
            self.remove_pod(uid)

    def read_ahead(self, obj: Object, node: Node | None = None) -> None:
        for tracker in self.trackers:
            with suppress(Exception):  # `observe` will meet the same fault, and that is logged.
                tracker.read_ahead(obj, node)

    def wake(self, name: str) -> None:
        if info := self.nodes.find(name):
            self._changed(Change(NODE, Action.TIMER, info.node, info.node, info))

    def _is_as_assumed(self, info: NodeInfo, pod: Pod) -> bool:
        """Whether its confirmation changes nothing that was computed about the node."""
        assumed = next(iter(info.assumed.values()))
        scheduled = replace(pod.status, conditions=assumed.status.conditions)
        return (
            _same(assumed, replace(pod, status=scheduled))
            and all(condition.type == "PodScheduled" for condition in pod.status.conditions)
            and not any(tracker.awaits_binds(info.memory(tracker)) for tracker in self.trackers)
        )

    def _info(self, name: str) -> NodeInfo:
        if name not in self._infos:
            self._infos[name] = NodeInfo(name)
        return self._infos[name]

    def _charge(self, info: NodeInfo, pod: Pod, sign: int) -> None:
        info.charge(pod, sign)
        self.nodes.file(info, pod, sign)

    def _release(self, info: NodeInfo, uid: str) -> Pod | None:
        self._sent.discard(uid)
        if pod := info.bound.pop(uid, None) or info.assumed.pop(uid, None):
            self._charge(info, pod, -1)
        return pod

    def _object_changed(
        self, kind: Kind[Any], name: str, old: Object | None, new: Object | None
    ) -> None:
        self.stores[kind].version += 1
        info = self._info(name) if kind.per_node else None
        if info and new:
            info.objects[kind] = new
        elif info:
            del info.objects[kind]
        action = Action.DELETE if new is None else Action.UPDATE if old else Action.ADD
        self._changed(Change(kind, action, old, new, info))

    def _changed(self, change: Change) -> None:
        if info := change.node:
            node_changed = change.kind is NODE and change.action is Action.UPDATE
            self.nodes.touch(info, node_changed=node_changed)
        self._tell(change)

    def _tell(self, change: Change, *, material: bool = True) -> None:
        if info := change.node:
            for tracker in self.trackers:
                if self._track(tracker, change, info) and material:
                    info.changed()  # The tracker may have derived something from the old memory.
            if info.row < 0 and not (info.pod_count or info.finished or info.objects):
                del self._infos[info.name]
        self._announce(change)

    def _track(self, tracker: Tracker[Any], change: Change, info: NodeInfo) -> bool:
        """Whether its memory has changed."""
        after = before = info.memory(tracker)
        try:
            after = tracker.observe(before, change, info, self._timers.now())
            if after is not before:
                info.memories[tracker] = after
            if after is not before or change.action is Action.TIMER:
                self._set_timer(tracker, info, tracker.deadline(after), change)
        except Exception:
            log.exception("%s failed on the node %s", type(tracker).__name__, info.name)
        return after is not before

    def _set_timer(
        self, tracker: Tracker[Any], info: NodeInfo, deadline: float | None, change: Change
    ) -> None:
        if deadline is None or (change.action is Action.TIMER and deadline <= self._timers.now()):
            self._timers.cancel((tracker, info.name))
        else:
            self._timers.set((tracker, info.name), deadline, partial(self.wake, info.name))


def _same(old: Node | Pod, new: Node | Pod) -> bool:
    """Whether nothing that we decode has changed, as after a heartbeat."""
    return (
        old.status == new.status
        and old.spec == new.spec
        and old.metadata == replace(new.metadata, resource_version=old.metadata.resource_version)
    )
