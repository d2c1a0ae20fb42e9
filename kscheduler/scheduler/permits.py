"""Pods that have a node, and wait for Permit plugins to let them go on."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

from kscheduler.api.pod import Pod
from kscheduler.cache.timers import Timers
from kscheduler.framework.status import Status
from kscheduler.scheduler.attempt import Failure

Ended = Callable[[Failure | None], None]


class Permits:
    """A wait ends only once the plugin that ended it has returned: it may be listing the pods."""

    def __init__(self, timers: Timers) -> None:
        self.waiting: dict[str, Permit] = {}
        self._timers = timers
        self._ended: deque[tuple[str, Ended, Failure | None]] = deque()

    def wait(self, pod: Pod, timeouts: dict[str, float], ended: Ended) -> None:
        end = partial(self._end, pod.uid, ended)
        self.waiting[pod.uid] = Permit(pod, timeouts, self._timers, end)

    def flush(self) -> None:
        while self._ended:
            uid, ended, failure = self._ended.popleft()
            del self.waiting[uid]
            ended(failure)

    def _end(self, uid: str, ended: Ended, failure: Failure | None) -> None:
        if not self._ended:
            asyncio.get_running_loop().call_soon(self.flush)
        self._ended.append((uid, ended, failure))


class Permit:
    """Implements WaitingPod."""

    def __init__(self, pod: Pod, timeouts: dict[str, float], timers: Timers, ended: Ended) -> None:
        self.pod = pod
        self._pending = set(timeouts)
        self._timers, self._ended = timers, ended
        for plugin, seconds in timeouts.items():
            reason = f"rejected due to timeout after waiting {seconds:g}s at plugin {plugin}"
            timers.set((self, plugin), timers.now() + seconds, partial(self.reject, plugin, reason))

    def allow(self, plugin: str) -> None:
        if plugin in self._pending:
            self._settle(plugin)
            if not self._pending:
                self._ended(None)

    def reject(self, plugin: str, reason: str) -> None:
        if self._pending:
            for other in list(self._pending):
                self._settle(other)
            self._ended(Failure(Status.unschedulable(reason), (plugin,)))

    def _settle(self, plugin: str) -> None:
        self._pending.remove(plugin)
        self._timers.cancel((self, plugin))
