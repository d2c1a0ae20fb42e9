"""The scheduler's parts, and the way in which a change travels between them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from random import Random
from typing import Any

from kscheduler.api.meta import Kind
from kscheduler.api.pod import POD, Pod
from kscheduler.cache.cache import Cache
from kscheduler.cache.nominations import Nominations
from kscheduler.cache.timers import Timers
from kscheduler.config import Configuration
from kscheduler.framework.changes import Action, Change
from kscheduler.framework.client import Client, Recorder
from kscheduler.framework.plugin import Plugin
from kscheduler.queue.queue import Queue
from kscheduler.scheduler import metrics
from kscheduler.scheduler.binding import Binder
from kscheduler.scheduler.conditions import Conditions
from kscheduler.scheduler.cycle import Cycle
from kscheduler.scheduler.evictions import Evictor
from kscheduler.scheduler.guard import call_or
from kscheduler.scheduler.notices import Notices
from kscheduler.scheduler.permits import Permits
from kscheduler.scheduler.pipeline import Pipeline
from kscheduler.scheduler.tasks import Tasks


class Parts:
    def __init__(
        self,
        configuration: Configuration,
        client: Client,
        recorder: Recorder,
        now: Callable[[], float],
        random: Random,
    ) -> None:
        self.client, self.recorder = client, recorder
        self.pipelines: dict[str, Pipeline] = {}
        self.work = asyncio.Event()  # Set when there may be something for the loop to do.
        self.tasks = Tasks()
        self.notices = Notices(recorder)
        self.timers = Timers(now, self.work.set)
        self.permits = Permits(self.timers)
        self.cache = Cache(self.timers, self.announce)
        self.nominations = Nominations(self.cache.nodes, self._room_released)
        backoff = configuration.pod_initial_backoff_seconds, configuration.pod_max_backoff_seconds
        self.queue = Queue(self._pipeline_of, now, backoff, self._pod_moved)
        self.cycle = Cycle(self.cache.nodes, self.nominations, random)
        self.binder = Binder(self.cache, client)
        self.conditions = Conditions(client, self.tasks, now)
        self.evictor = Evictor(self.cache, client, recorder, self.permits.waiting, now)
        self._observers: defaultdict[Kind[Any], list[Plugin]] = defaultdict(list)

    def install(self, pipeline: Pipeline) -> None:
        self.pipelines[pipeline.name] = pipeline
        for plugin in pipeline.plugins.values():
            self.queue.pool.register(plugin)
            self.cache.trackers += [t for t in plugin.trackers if t not in self.cache.trackers]
            for kind in plugin.observes:
                self._observers[kind].append(plugin)

    def announce(self, change: Change) -> None:
        for plugin in self._observers[change.kind]:
            call_or(None, plugin.observe, change)
        self.evictor.observe(change)
        self.queue.notice(change)

    def _pipeline_of(self, pod: Pod) -> Pipeline:
        return self.pipelines[pod.spec.scheduler_name]

    def _pod_moved(self, queue: str) -> None:
        metrics.labelled(metrics.INCOMING, queue).inc()
        self.work.set()

    def _room_released(self, pod: Pod, node: str) -> None:
        """To the pods that it kept out, this is as good as a departure."""
        if info := self.cache.nodes.find(node):
            self.queue.notice(Change(POD, Action.DELETE, pod, None, info))
