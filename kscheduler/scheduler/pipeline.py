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
from kscheduler.framework.state import CycleState
from kscheduler.queue.queue import Gate
from kscheduler.scheduler.aligners import Aligners
from kscheduler.scheduler.guard import PluginError, call, call_or

P = TypeVar("P", bound=Plugin)


class Pipeline:
    def __init__(
        self, profile: Profile, registry: Registry, handle: Callable[["Pipeline"], Handle]
    ) -> None:
        """`handle` makes a new one at each call."""
        self.profile = profile
        self.name = profile.name
        self.handle = handle(self)
        names = dict.fromkeys(name for names in profile.points.values() for name in names)
        self.plugins = {name: self._make(name, registry, handle(self)) for name in names}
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
        self.aligners = Aligners(self.plugins.values(), [*self.filter, *self.reserve])
        self.placement_filters = _defining(self.filter, points.FilterPlugin.filter_placements)
        self.winner_checks = _defining(self.filter, points.FilterPlugin.check_winner)
        self.correctors = _defining(self.score, points.ScorePlugin.correct_score)
        self.resource_servers = _defining(self.filter, points.FilterPlugin.served_resources)
        self.describers = _defining([*self.plugins.values()], Plugin.describe_node)
        self.supposers = _defining(self.reserve, points.ReservePlugin.suppose)

    def strikes_placements(self, state: CycleState) -> bool:
        return any(plugin.name not in state.skipped for plugin in self.placement_filters)

    def takes_parts(self, state: CycleState) -> bool:
        """Whether the pod gets particular parts of a node, such as zones, devices or volumes."""
        picking = (*self.aligners.active(state), *self.supposers)
        return any(plugin.name not in state.skipped for plugin in picking)

    def gate(self, pod: Pod) -> Gate | None:
        for plugin in self.pre_enqueue:
            try:
                status = call(plugin.pre_enqueue, pod)
            except PluginError as error:
                return None, str(error)
            if not status.ok:
                return plugin, status.reason or f"held by {plugin.name}"
        return None

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        first: tuple[Any, ...] = ()
        return call_or(first, self.queue_sort[0].sort_key, pod, queued_at)

    def _make(self, name: str, registry: Registry, handle: Handle) -> Plugin:
        kind = registry.load(name)
        plugin = kind.__new__(kind)
        plugin.name = name
        try:
            kind.__init__(plugin, self.profile.args.get(name), handle)
        except Exception as error:
            raise UserError(f"profile {self.name}: cannot start {name}: {error}") from error
        return plugin

    def _at(self, point: str, *implied_by: str) -> Sequence[Any]:
        """A profile may name a plugin where only its namesake in another scheduler has work."""
        names = dict.fromkeys(name for p in (point, *implied_by) for name in self.profile.points[p])
        plugins = (self.plugins[name] for name in names)
        return [plugin for plugin in plugins if isinstance(plugin, points.POINTS[point])]


def _defining(plugins: Sequence[P], default: Callable[..., object]) -> Sequence[P]:
    """Those that override this method. The others need not be called."""
    return [each for each in plugins if getattr(type(each), default.__name__) is not default]
