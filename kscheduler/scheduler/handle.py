"""The Handle that one profile's plugins are given."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from kscheduler.api.meta import Kind, Object
from kscheduler.api.pod import Pod
from kscheduler.framework.handle import WaitingPod
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import SUCCESS, Status
from kscheduler.framework.store import Store
from kscheduler.scheduler.guard import call
from kscheduler.scheduler.parts import Parts
from kscheduler.scheduler.pipeline import Pipeline

T = TypeVar("T", bound=Object)


class ProfileHandle:
    def __init__(self, parts: Parts, pipeline: Pipeline) -> None:
        self._parts, self._pipeline = parts, pipeline
        self.profile_name = pipeline.name
        self.aliases = pipeline.profile.aliases
        self.client = parts.client
        self.nodes = parts.cache.nodes
        self.waiting_pods: Mapping[str, WaitingPod] = parts.permits.waiting

    def now(self) -> float:
        return self._parts.timers.now()

    def enabled(self, plugin: str, point: str) -> bool:
        return plugin in self._pipeline.profile.points[point]

    def store(self, kind: Kind[T]) -> Store[T]:
        return self._parts.cache.stores[kind]

    def notice(self, message: str) -> None:
        self._parts.notices.notice(message)

    def record(
        self, kind: Kind[Any], obj: Object, reason: str, message: str, *, warning: bool = False
    ) -> None:
        recorder = self._parts.recorder
        recorder.record(kind, obj, reason, message, warning=warning, source=self.profile_name)

    def report_fault(self, kind: Kind[Any], obj: Object, message: str) -> None:
        self._parts.notices.fault(kind, obj, message)

    def wake(self, node: str, at: float) -> None:
        self._parts.timers.set((node, at), at, partial(self._parts.cache.wake, node))

    def pending_pod(self, uid: str) -> Pod | None:
        entry = self._parts.queue.entries.get(uid)
        return entry.pod if entry else None

    def activate(self, pods: Iterable[Pod], at: float | None = None) -> None:
        for pod in pods:
            if at is None:
                self._parts.queue.activate(pod.uid)
            else:
                self._parts.timers.set(pod.uid, at, partial(self._parts.queue.activate, pod.uid))

    def nominated_node(self, pod: Pod) -> str:
        return self._parts.nominations.node_of(pod.uid)

    def nominated_pods(self, node: str) -> Collection[Pod]:
        return self._parts.nominations.pods_on(node)

    def pre_filter(self, pod: Pod) -> tuple[CycleState, Status]:
        state, status, _ = self._parts.cycle.pre_filter(self._pipeline, pod, on_behalf=True)
        return state, status

    def check(self, state: CycleState, pod: Pod, node: Nodes) -> Status:
        objection = self._parts.cycle.check(self._pipeline, state, pod, node)
        return objection[1] if objection else SUCCESS

    def departures_pending(self, node: NodeInfo) -> bool:
        return any(call(plugin.departures_pending, node) for plugin in self._pipeline.filter)

    def accounted_resources(self) -> frozenset[str]:
        return frozenset().union(*(plugin.accounts_for for plugin in self._pipeline.filter))

    def preemption_vetoes(self) -> Sequence[str]:
        return [plugin.name for plugin in self._pipeline.filter if not plugin.allows_preemption()]
