"""The binding cycle: PreBind, the last check, Bind and PostBind."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import count, takewhile
from weakref import WeakValueDictionary

from kscheduler.api.annotations import check_annotations
from kscheduler.api.pod import POD
from kscheduler.cache.cache import Cache
from kscheduler.framework.bind_preparation import BindPreparation
from kscheduler.framework.client import ApiError, Client
from kscheduler.framework.placement import Placement
from kscheduler.framework.status import Code, Status
from kscheduler.scheduler.attempt import Failure, Reservation
from kscheduler.scheduler.guard import PluginError, call, call_async

log = logging.getLogger(__name__)

# At 20 ms a call, this many keep ahead of the cycle. Each needs a connection, and so a handshake.
CALLS_AT_ONCE = 32
_MOST_WAITING = 128
_LONGEST_PAUSE = 5
_ORDER_PATIENCE = 1.0  # Seconds to wait for the PreBind of pods that were assumed earlier.
_UNANSWERED = (0, 504)  # After these, the request may still be on its way through the server.

_GONE = Failure(Status.error("the pod was deleted or bound while it was being scheduled"))
_MOVED = Failure(Status.unschedulable("its NUMA placement changed before it could be bound"))


class _Backlog:
    """Counts the pods that are inside it."""

    def __init__(self, keeping_up: asyncio.Event) -> None:
        self._keeping_up, self._count = keeping_up, 0

    def __enter__(self) -> None:
        self._count += 1
        if self._count >= _MOST_WAITING:
            self._keeping_up.clear()

    def __exit__(self, *_: object) -> None:
        self._count -= 1
        if self._count <= _MOST_WAITING // 2:
            self._keeping_up.set()


class Binder:
    def __init__(self, cache: Cache, client: Client) -> None:
        # Clear while many pods wait for their Bind. Deciding further ahead would only make
        # decisions stale, and keep an urgent pod behind them.
        self.keeping_up = asyncio.Event()
        self.keeping_up.set()
        self.prepares_nodes = True  # A simulation has none.
        self.backlog = _Backlog(self.keeping_up)
        self._cache, self._client = cache, client
        self._calls = asyncio.Semaphore(CALLS_AT_ONCE)
        self._lanes: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # By UID, the ordered pods that are past Permit and not in their lane yet.
        self._coming: dict[str, asyncio.Event] = {}

    def expect(self, reservation: Reservation) -> None:
        """`bind` is about to be called."""
        if reservation.attempt.state.bind_in_order:
            self._coming[reservation.attempt.pod.uid] = asyncio.Event()

    async def bind(self, reservation: Reservation, prepared: Callable[[], None]) -> Failure | None:
        """`prepared` is called when PreBind has ended."""
        try:
            try:
                failure = await self._pre_bind(reservation)
            finally:
                prepared()
            return failure or await self._in_turn(reservation)
        except (PluginError, ApiError) as error:
            return Failure(Status.error(str(error)))
        finally:
            self._arrived(reservation)

    async def post_bind(self, reservation: Reservation) -> None:
        attempt = reservation.attempt
        for plugin in attempt.pipeline.post_bind:
            with suppress(PluginError, ApiError):
                await call_async(plugin.post_bind, attempt.state, attempt.pod, reservation.node)

    async def _pre_bind(self, reservation: Reservation) -> Failure | None:
        attempt = reservation.attempt
        for plugin in attempt.pipeline.pre_bind:
            status = await call_async(plugin.pre_bind, attempt.state, attempt.pod, reservation.node)
            if not status.ok:
                return Failure(status, (plugin.name,))
        return None

    async def _in_turn(self, reservation: Reservation) -> Failure | None:
        """The kubelet admits pods in binding order, which parallel calls would leave to chance."""
        ordered = reservation.attempt.state.bind_in_order
        if ordered and len(reservation.node.assumed) > 1:
            await self._give_way(reservation)
        self._arrived(reservation)
        lane = self._lanes.setdefault(reservation.node.name, asyncio.Lock()) if ordered else None
        if lane and self.prepares_nodes and (work := reservation.attempt.state.bind_preparation):
            # It waits for its node, so other pods need not wait for it.
            async with lane:
                return await self._prepared(reservation, work)
        with self.backlog:
            async with lane or nullcontext(), self._calls:
                return self._last_check(reservation) or await self._send(reservation)

    async def _prepared(self, reservation: Reservation, work: BindPreparation) -> Failure | None:
        attempt, node = reservation.attempt, reservation.node
        if not self._cache.is_assumed(attempt.pod.uid):
            return _GONE
        self._cache.sending(attempt.pod.uid)
        if not (status := await work.prepare(attempt.state, attempt.pod, node)).ok:
            return Failure(status)
        try:
            async with self._calls:
                failure = self._last_check(reservation) or await self._send(reservation)
        except PluginError as error:
            failure = Failure(Status.error(str(error)))
        await work.finish(attempt.state, attempt.pod, node, bound=not failure)
        return failure

    async def _give_way(self, reservation: Reservation) -> None:
        """A pod that overtook another would take its zones, and both would have to start again."""
        uid = reservation.attempt.pod.uid
        earlier = list(takewhile(lambda other: other != uid, reservation.node.assumed))
        if any(other in self._coming for other in earlier):
            with suppress(TimeoutError):
                async with asyncio.timeout(_ORDER_PATIENCE):
                    for other in earlier:
                        if coming := self._coming.get(other):
                            await coming.wait()

    def _arrived(self, reservation: Reservation) -> None:
        if coming := self._coming.pop(reservation.attempt.pod.uid, None):
            coming.set()

    def _last_check(self, reservation: Reservation) -> Failure | None:
        attempt, node = reservation.attempt, reservation.node
        state, pod = attempt.state, attempt.pod
        if not self._cache.is_assumed(pod.uid):
            return _GONE
        if node.row < 0 or node.node.uid != reservation.node_uid:
            return Failure(Status.error(f"the node {node.name} was deleted"))
        self._cache.sending(pod.uid)
        if state.bind_in_order and node.version != reservation.node_version:
            for plugin in attempt.pipeline.filter:
                if plugin.name not in state.skipped:
                    status = call(plugin.before_bind, state, pod, node)
                    if not status.ok:
                        # No plugin is named, since another node may do at once.
                        return Failure(status)
            promised = state.placement if node.disturbed_at > reservation.node_version else None
            if promised and (failure := _check_placement(reservation, promised)):
                return failure
        if state.annotations:
            if fault := check_annotations(attempt.entry.pod.annotations, state.annotations):
                return Failure(Status.error(fault))
            if not state.annotations.items() <= node.assumed[pod.uid].annotations.items():
                self._cache.assume(pod.on_node(node.name, state.annotations))
        return None

    async def _send(self, reservation: Reservation) -> Failure | None:
        """Keeps the reservation until the server has said which way the bind went."""
        attempt, in_doubt = reservation.attempt, False
        for tried in count():
            try:
                return await self._run_binders(reservation)
            except ApiError as error:
                in_doubt |= error.outcome_unknown
                failure = Failure(Status.error(f"binding rejected: {error}"))
                if not in_doubt:
                    return failure
                log.warning("the outcome of binding %s is unknown: %s", attempt.pod.key, error)
                if error.code not in _UNANSWERED:
                    with suppress(ApiError):
                        return None if await self._is_bound(reservation) else failure
            await asyncio.sleep(min(_LONGEST_PAUSE, 0.05 * 2 ** min(tried, 10)))
            if not self._cache.is_assumed(attempt.pod.uid):  # The watch has told us.
                break
        return None if reservation.node.pod(attempt.pod.uid) else _GONE

    async def _run_binders(self, reservation: Reservation) -> Failure | None:
        attempt = reservation.attempt
        for plugin in attempt.pipeline.bind:
            status = await call_async(plugin.bind, attempt.state, attempt.pod, reservation.node)
            if status.code is not Code.SKIP:
                return None if status.ok else Failure(status, (plugin.name,))
        return Failure(Status.error("every Bind plugin skipped the pod"))

    async def _is_bound(self, reservation: Reservation) -> bool:
        pod = reservation.attempt.pod
        try:
            stored = await self._client.get(POD, pod.name, pod.namespace)
        except ApiError as error:
            if error.code == 404:
                return False
            raise
        return (stored.uid, stored.node_name) == (pod.uid, reservation.node.name)


def _check_placement(reservation: Reservation, promised: Placement) -> Failure | None:
    """Plugins have reserved for that placement, so the pod may not move after PreBind."""
    attempt = reservation.attempt
    _, offered = attempt.pipeline.aligners.placements(attempt.state, attempt.pod, reservation.node)
    if isinstance(offered, Status):
        return Failure(offered)
    return _MOVED if offered and not any(each.bears_out(promised) for each in offered) else None
