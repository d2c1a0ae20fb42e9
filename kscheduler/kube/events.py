"""Events, written in the background so that they never hold up the caller.

Repeats of an event raise the count of the one that exists. Those that come while it waits for
its turn share one write, and an object that keeps failing earns a write only now and then.
"""

import asyncio
import logging
import socket
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache

from kscheduler.api.meta import Kind, Object
from kscheduler.framework.client import ApiError
from kscheduler.kube import metrics
from kscheduler.kube.client import UNCHECKED, KubeClient
from kscheduler.kube.pacing import Backoff

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)

QUEUE_LIMIT = 16_384
REPEAT_SECONDS = 10.0
_REMEMBERED = 8192
_WRITERS = 32  # As many as there are binds at once, so that events keep pace with them.
_ATTEMPTS = 5
_MESSAGE_LIMIT = 1024
_NANOSECONDS = 1_000_000_000


class _Event(msgspec.Struct, frozen=True, gc=False):
    kind: Kind[Any]
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    warning: bool
    action: str
    source: str


@dataclass(slots=True)
class _Series:
    """The occurrences of one event."""

    event: _Event
    first_ns: int
    last_ns: int = 0
    count: int = 0
    stored: bool = False
    waiting: bool = False

    @property
    def name(self) -> str:
        return f"{self.event.name[:236].rstrip('.-')}.{self.first_ns:x}"


class EventRecorder:
    """Give it a client of its own, so that events use up nobody else's rate limit."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._host = socket.gethostname()
        self._series: LRUCache[_Event, _Series] = LRUCache(_REMEMBERED)
        self._queue: asyncio.Queue[_Series] = asyncio.Queue()
        self._waiting = 0
        self._last_failure: int | None = None

    def record(
        self,
        kind: Kind[T],
        obj: T,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        action: str = "Scheduling",
        source: str = "kscheduler",
    ) -> None:
        if len(message) > _MESSAGE_LIMIT:
            message = message[: _MESSAGE_LIMIT - 4] + " ..."
        about = obj.metadata
        event = _Event(
            kind, about.namespace, about.name, about.uid, reason, message, warning, action, source
        )
        now = time.time_ns()
        if (series := self._series.get(event)) is None:
            series = self._series[event] = _Series(event, now)
        series.count += 1
        series.last_ns = now
        if not series.waiting:
            self._enqueue(series)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as writers:
            for _ in range(_WRITERS):
                writers.create_task(self._write_for_ever())

    async def flush(self) -> None:
        """Wait until every event that is due has been written or given up."""
        await self._queue.join()

    def _enqueue(self, series: _Series) -> None:
        if self._waiting >= QUEUE_LIMIT:
            metrics.EVENTS_DROPPED.inc()
            return
        self._waiting += 1
        series.waiting = True
        if series.count <= 2:
            self._queue.put_nowait(series)
        else:
            asyncio.get_running_loop().call_later(REPEAT_SECONDS, self._queue.put_nowait, series)

    async def _write_for_ever(self) -> None:
        while True:
            series = await self._queue.get()
            count = series.count
            await self._write_patiently(series)
            self._waiting -= 1
            series.waiting = False
            if series.count > count:
                self._enqueue(series)
            self._queue.task_done()

    async def _write_patiently(self, series: _Series) -> None:
        backoff = Backoff(0.5, 8.0)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await self._write(series)
                return
            except ApiError as error:
                if attempt == _ATTEMPTS or not error.outcome_unknown:
                    self._give_up(series.event, error)
                    return
            await asyncio.sleep(backoff.delay())

    async def _write(self, series: _Series) -> None:
        path = f"/api/v1/namespaces/{series.event.namespace or 'default'}/events"
        if series.stored and await self._raise_count(f"{path}/{series.name}", series):
            return
        try:
            await self._client.request("POST", path + UNCHECKED, self._manifest(series))
        except ApiError as error:
            if error.code != 409:  # An earlier attempt arrived after all.
                raise
        series.stored = True

    async def _raise_count(self, path: str, series: _Series) -> bool:
        """False if the event has expired on the server."""
        changes = {
            "count": series.count,
            "lastTimestamp": _timestamp(series.last_ns // _NANOSECONDS),
        }
        try:
            await self._client.request(
                "PATCH", path, changes, content_type="application/merge-patch+json"
            )
        except ApiError as error:
            if error.code != 404:
                raise
            return False
        return True

    def _manifest(self, series: _Series) -> dict[str, Any]:
        event = series.event
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": series.name},
            "involvedObject": {
                "apiVersion": event.kind.api_version(),
                "kind": event.kind.name,
                "namespace": event.namespace,
                "name": event.name,
                "uid": event.uid,
            },
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "action": event.action,
            "source": {"component": event.source},
            "reportingComponent": event.source,
            "reportingInstance": f"{event.source}-{self._host}",
            "count": series.count,
            "firstTimestamp": _timestamp(series.first_ns // _NANOSECONDS),
            "lastTimestamp": _timestamp(series.last_ns // _NANOSECONDS),
        }

    def _give_up(self, event: _Event, error: ApiError) -> None:
        metrics.EVENTS_DROPPED.inc()
        level = logging.DEBUG if error.code == self._last_failure else logging.WARNING
        log.log(level, "Dropped the event %s of %s: %s", event.reason, event.name, error)
        self._last_failure = error.code


@lru_cache(maxsize=64)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
