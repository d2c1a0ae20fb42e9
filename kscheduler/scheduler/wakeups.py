"""Calls pending pods back: at a time that a plugin has set, or when a node with holds changes."""

from collections import defaultdict
from functools import partial

from kscheduler.api.pod import POD, Pod
from kscheduler.cache.timers import Timers
from kscheduler.framework.changes import Action, Change
from kscheduler.queue.queue import Queue


class Wakeups:
    def __init__(self, timers: Timers, queue: Queue) -> None:
        self._timers, self._queue = timers, queue
        self._callers: defaultdict[str, set[object]] = defaultdict(set)  # By the pod's UID.
        self._turned_away: dict[str, set[str]] = {}  # UIDs, by node.

    def at(self, caller: object, uid: str, at: float) -> None:
        """Replaces the time that this caller has set for the pod before."""
        if uid in self._queue.entries:
            self._callers[uid].add(caller)
            self._timers.set((caller, uid), at, partial(self._queue.activate, uid))

    def forget(self, uid: str) -> None:
        for caller in self._callers.pop(uid, ()):
            self._timers.cancel((caller, uid))

    def turned_away(self, pod: Pod, node: str) -> None:
        """Its placement there would spoil a hold. No filter's hint knows when that ends."""
        self._turned_away.setdefault(node, set()).add(pod.uid)

    def observe(self, change: Change) -> None:
        """Any pod's coming or going may change the zone that another would get."""
        if not (self._turned_away and change.node):
            return
        if change.kind is not POD or change.action is not Action.UPDATE:
            self.node_changed(change.node.name)

    def node_changed(self, node: str) -> None:
        for uid in self._turned_away.pop(node, ()):
            self._queue.retry(uid)
