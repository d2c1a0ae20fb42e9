"""The scheduler on a real cluster: its clients, its informers and its lease, from start to stop."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

from kscheduler import __version__
from kscheduler.api.errors import UserError
from kscheduler.api.node import NODE
from kscheduler.api.pod import POD
from kscheduler.config import Configuration
from kscheduler.framework.client import ApiError
from kscheduler.framework.registry import Registry
from kscheduler.kube.catching_up import catch_up
from kscheduler.kube.client import KubeClient
from kscheduler.kube.credentials import Credentials
from kscheduler.kube.events import EventRecorder
from kscheduler.kube.informer import Informer
from kscheduler.kube.lease_thread import LeaseThread
from kscheduler.kube.transport import Fence
from kscheduler.scheduler.core import Scheduler

log = logging.getLogger(__name__)

OLDEST_SERVER = (1, 29)
# These and the lease's release fit into a pod's default grace period of 30 s.
_DRAIN_SECONDS = 15.0
_FLUSH_SECONDS = 3.0


class Service:
    """Made by `connected`."""

    def __init__(
        self,
        scheduler: Scheduler,
        client: KubeClient,
        recorder: EventRecorder,
        elector: LeaseThread | None,
    ) -> None:
        self.scheduler, self._recorder, self._elector = scheduler, recorder, elector
        self._client = client
        self._informers = {
            kind: Informer(
                client,
                kind,
                sink,
                eager=kind.per_node or kind is POD,
                cached=not kind.must_be_current,
            )
            for kind, sink in scheduler.sinks.items()
        }
        self._tasks = asyncio.TaskGroup()
        self._lasting: list[asyncio.Task[Any]] = []
        self._leading = False

    @property
    def ready(self) -> bool:
        """A standby is ready too."""
        return self.scheduler.synced.is_set()

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set. Raises LeaseLostError, in an ExceptionGroup."""
        async with self._tasks:
            self._start(self.scheduler.backlog.run())
            for informer in self._informers.values():
                self._start(informer.run())
            working = self._start(self._work())
            await stop.wait()
            working.cancel()
            drained = self._leading and await self._drain()
            for task in self._lasting:
                task.cancel()
        # Were a bind still on its way, a successor would not know of it. Expiry gives it time.
        if self._elector and (drained or not self._leading):
            await self._elector.release()

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._lasting.append(self._tasks.create_task(work))
        return self._lasting[-1]

    async def _work(self) -> None:
        await self.scheduler.synced.wait()
        gc.freeze()  # Most of what exists now will stay, and need not be scanned again.
        if self._elector:
            log.info("Caches are synced")
            await self._elector.acquire()
            self._start(self._elector.hold())
            await self._catch_up()
        else:
            await self._catch_up()
            log.info("Caches are synced")
        self._leading = True
        self._start(self._recorder.run())
        log.info("Scheduling the pods of: %s", ", ".join(self.scheduler.parts.pipelines))
        await self.scheduler.run()

    async def _catch_up(self) -> None:
        """Learn of the last writes of whichever scheduler ran before."""
        pending = next((entry.pod for entry in self.scheduler.parts.queue.entries.values()), None)
        taking_over = self._elector and self._elector.had_predecessor
        await asyncio.gather(
            catch_up(self._informers[POD], self._client, pending),
            *(
                informer.relist(optional=True)
                for kind, informer in self._informers.items()
                if taking_over and kind.must_be_current
            ),
        )
        await self.scheduler.backlog.wait_until_empty()

    async def _drain(self) -> bool:
        log.info("Stopping: finishing the binds in flight")
        try:
            await asyncio.wait_for(self.scheduler.drain(), _DRAIN_SECONDS)
        except TimeoutError:
            log.warning("Gave up on writes that are still in flight after %g s", _DRAIN_SECONDS)
            return False
        with suppress(TimeoutError):
            await asyncio.wait_for(self._recorder.flush(), _FLUSH_SECONDS)
        return True


@asynccontextmanager
async def connected(
    configuration: Configuration, credentials: Credentials, registry: Registry
) -> AsyncIterator[Service]:
    """Raises UserError unless the API server answers and lets us see nodes and pods."""
    connection, election = configuration.client_connection, configuration.leader_election
    fence = Fence()
    # Each has its own rate limit: events must not hold up binds.
    async with (
        KubeClient(credentials, connection.qps, connection.burst, fence) as client,
        KubeClient(credentials, connection.qps, connection.burst, fence) as event_client,
        LeaseThread(credentials, election, fence)
        if election.leader_elect
        else nullcontext() as elector,
    ):
        recorder = EventRecorder(event_client)
        scheduler = Scheduler(configuration, client, recorder, registry=registry)
        await _check(client)
        try:
            yield Service(scheduler, client, recorder, elector)
        finally:
            scheduler.parts.tasks.cancel()


async def _check(client: KubeClient) -> None:
    version = await client.check()
    for kind in (NODE, POD):
        try:
            await client.request("GET", await client.path(kind), query={"limit": "1"})
        except ApiError as error:
            if error.code == 403:  # Any other failure may pass, and informers retry.
                raise UserError(f"cannot schedule without {kind.plural}: {error}") from error
    log.info(
        "kscheduler %s on Kubernetes %s at %s", __version__, version.git_version, client.server
    )
    if version.release < OLDEST_SERVER:
        log.warning("Kubernetes before %d.%d is not supported, and is untested", *OLDEST_SERVER)
