"""One profile's plugins, made and lined up at their extension points."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kscheduler.api.errors import UserError
from kscheduler.api.pod import Pod
from kscheduler.config import Profile
from kscheduler.framework import plugin as points
from kscheduler.framework.handle import Handle
from kscheduler.framework.plugin import Plugin
from kscheduler.framework.registry import Registry
from kscheduler.framework.status import SUCCESS
from kscheduler.scheduler.guard import call_or

P = TypeVar("P", bound=Plugin)


class Pipeline:
    def __init__(
        self, profile: Profile, registry: Registry, handle: Callable[["Pipeline"], Handle]
    ) -> None:
        self.profile = profile
        self.name = profile.name
        self.handle = handle(self)
        names = dict.fromkeys(name for names in profile.points.values() for name in names)
        self.plugins = {name: self._make(name, registry) for name in names}
        self.pre_enqueue: Sequence[points.PreEnqueuePlugin] = self._at("preEnqueue")
        self.queue_sort: Sequence[points.QueueSortPlugin] = self._at("queueSort")
        self.pre_filter: Sequence[points.PreFilterPlugin] = self._at("preFilter", "filter")
        self.filter: Sequence[points.FilterPlugin] = self._at("filter")
        self.post_filter: Sequence[points.PostFilterPlugin] = self._at("postFilter")
        self.pre_score: Sequence[points.PreScorePlugin] = self._at("preScore", "score")
        self.score: Sequence[points.ScorePlugin] = self._at("score")
        self.reserve: Sequence[points.ReservePlugin] = self._at("reserve")
        self.permit: Sequence[points.PermitPlugin] = self._at("permit")
        self.pre_bind: Sequence[points.PreBindPlugin] = self._at("preBind")
        self.bind: Sequence[points.BindPlugin] = self._at("bind")
        self.post_bind: Sequence[points.PostBindPlugin] = self._at("postBind")

    def gate(self, pod: Pod) -> tuple[Plugin, str] | None:
        for plugin in self.pre_enqueue:
            if not (status := call_or(SUCCESS, plugin.pre_enqueue, pod)).ok:
                return plugin, status.reason or f"held by {plugin.name}"
        return None

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        first: tuple[Any, ...] = ()
        return call_or(first, self.queue_sort[0].sort_key, pod, queued_at)

    def _make(self, name: str, registry: Registry) -> Plugin:
        kind = registry.load(name)
        plugin = kind.__new__(kind)
        plugin.name = name
        try:
            kind.__init__(plugin, self.profile.args.get(name), self.handle)
        except Exception as error:
            raise UserError(f"profile {self.name}: cannot start {name}: {error}") from error
        return plugin

    def _at(self, point: str, *implied_by: str) -> Sequence[Any]:
        """A profile may name a plugin where only its namesake in another scheduler has work."""
        names = dict.fromkeys(name for p in (point, *implied_by) for name in self.profile.points[p])
        plugins = (self.plugins[name] for name in names)
        return [plugin for plugin in plugins if isinstance(plugin, points.POINTS[point])]
