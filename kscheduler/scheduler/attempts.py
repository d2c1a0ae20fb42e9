"""Takes one pod from the queue through both cycles, and acts on how that ends."""

import logging
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter

from kscheduler.api.pod import POD, Pod
from kscheduler.framework.diagnosis import Diagnosis, Nomination
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.plugin import Plugin
from kscheduler.framework.search import Search
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import Code, Status
from kscheduler.queue.entry import Blockers, Entry
from kscheduler.scheduler import metrics
from kscheduler.scheduler.attempt import Attempt, Failure, Outcome, Reservation
from kscheduler.scheduler.conditions import Waiting
from kscheduler.scheduler.expectations import Expectations
from kscheduler.scheduler.guard import PluginError, call, call_or, followed
from kscheduler.scheduler.parts import Parts

log = logging.getLogger(__name__)

LONGEST_PERMIT = 900  # Seconds, as in kube-scheduler.

_CONDITION_REASONS = {Code.ERROR: "SchedulerError", Code.UNSUPPORTED: "UnsupportedFeature"}


class Attempts:
    def __init__(self, parts: Parts) -> None:
        self.listeners: list[Callable[[Outcome], None]] = []
        self._parts = parts
        self._expectations = Expectations(parts.timers, parts.conditions)

    def begin(self, entry: Entry) -> None:
        self._parts.slicer.start(entry.pod.uid, entry.pod.priority, partial(self._attempt, entry))

    def _attempt(self, entry: Entry) -> Search[None]:
        parts, pod, pauses = self._parts, entry.pod, self._parts.slicer.pauses
        pipeline = parts.pipelines[pod.spec.scheduler_name]
        attempt = Attempt(entry, pod, pipeline, perf_counter(), CycleState())
        try:
            decision = yield from parts.slicer.interruptible(parts.cycle.search(pipeline, pod))
            attempt.state = decision.state
            metrics.ALGORITHM_SECONDS.observe(perf_counter() - attempt.began_at)
            status = decision.diagnosis and decision.diagnosis.pre_filter
            if status and status.code is Code.WAIT:
                parts.queue.put_back(entry, status.timeout)
            elif decision.diagnosis:
                failure = yield from self._post_filter(attempt, decision.diagnosis)
                self._fail(attempt, failure, may_be_stale=pauses != parts.slicer.pauses)
        except Exception as error:
            self._fail(attempt, _as_failure(error))
            return
        if decision.node:
            self._reserve(attempt, decision.node)

    def _post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Search[Failure]:
        status = diagnosis.pre_filter or Status.unschedulable("")
        if status.code is Code.UNSUPPORTED:
            return Failure(status, diagnosis.plugins)
        notes, plan, planner = [diagnosis.message()], None, ""
        if attempt.pipeline.post_filter:
            metrics.PREEMPTIONS.inc()
        for plugin in attempt.pipeline.post_filter:
            answer = call(plugin.post_filter, attempt.state, attempt.pod, diagnosis)
            if not isinstance(answer, Nomination | Status):
                search = followed(plugin.post_filter, answer)
                answer = yield from self._parts.slicer.interruptible(search)
            if isinstance(answer, Nomination):
                notes.append(answer.message)
                planner = plugin.name
                if (plan := answer).node:
                    break
            else:
                notes.append(answer.reason)
                if answer.code is Code.UNRESOLVABLE:
                    break
        self._parts.permits.flush()  # Or the waiters that PostFilter rejected would wake this pod.
        if plan:
            self._nominate(attempt, plan, planner)
        status = Status.unschedulable(" ".join(filter(None, notes)))
        return Failure(status, diagnosis.plugins, filtered=not diagnosis.pre_filter)

    def _nominate(self, attempt: Attempt, plan: Nomination, planner: str) -> None:
        parts = self._parts
        parts.holds.nominate(attempt.pod, plan.node)
        for pod, node in plan.companions:
            self._renominate(pod, node)
        if not plan.victims:
            return
        for node in {plan.node, *(node for _, node in plan.companions)}:
            for other in parts.holds.nominated_pods(node):
                if other.priority < attempt.pod.priority:
                    self._renominate(other, "")
        metrics.VICTIMS.observe(len(plan.victims))
        members = (attempt.pod, *(pod for pod, _ in plan.companions))
        held = [entry for pod in members if (entry := parts.queue.entries.get(pod.uid))]
        for entry in held:
            parts.queue.hold(entry)
        parts.tasks.start(self._evict(attempt.pod, plan.victims, held, planner))

    def _renominate(self, pod: Pod, node: str) -> None:
        """Another scheduler's pod is left as it is."""
        parts = self._parts
        if (entry := parts.queue.entries.get(pod.uid)) and not parts.cache.is_assumed(pod.uid):
            parts.holds.nominate(entry.pod, node)
            shown = parts.conditions.current(entry.pod)
            parts.conditions.set(entry.pod, shown._replace(nominated_node=node))
            if not node:
                parts.queue.activate(pod.uid)

    async def _evict(
        self, preemptor: Pod, victims: tuple[Pod, ...], held: list[Entry], planner: str
    ) -> None:
        done = False
        try:
            done = await self._parts.evictor.evict(preemptor, victims, planner)
        finally:
            for entry in held:
                self._parts.queue.release(entry, failed=not done)

    def _reserve(self, attempt: Attempt, node: NodeInfo) -> None:
        parts, reservation = self._parts, Reservation(attempt, node, node.node.uid)
        timeouts: dict[str, float] = {}
        try:
            failure = self._assume(reservation) or self._permit(reservation, timeouts)
        except Exception as error:
            failure = _as_failure(error)
        if timeouts and not failure:
            self._expectations.begin(reservation)
            ended = partial(self._permitted, reservation)
            parts.permits.wait(node.assumed[attempt.pod.uid], timeouts, ended)
        else:
            self._permitted(reservation, failure)

    def _assume(self, reservation: Reservation) -> Failure | None:
        attempt, node = reservation.attempt, reservation.node
        for plugin in attempt.pipeline.reserve:
            if not (status := call(plugin.reserve, attempt.state, attempt.pod, node)).ok:
                return Failure(status, (plugin.name,))
        self._parts.cache.assume(attempt.pod.on_node(node.name, attempt.state.annotations))
        self._parts.holds.clear(attempt.pod.uid, taken=node.name)
        reservation.node_version = node.version
        return None

    def _permit(self, reservation: Reservation, timeouts: dict[str, float]) -> Failure | None:
        attempt = reservation.attempt
        for plugin in attempt.pipeline.permit:
            status = call(plugin.permit, attempt.state, attempt.pod, reservation.node)
            if status.code is Code.WAIT:
                timeouts[plugin.name] = min(status.timeout, LONGEST_PERMIT)
            elif not status.ok:
                return Failure(status, (plugin.name,))
        return None

    def _permitted(self, reservation: Reservation, failure: Failure | None) -> None:
        if failure:
            self._unreserve(reservation, failure)
        else:
            self._parts.conditions.drop(reservation.attempt.pod.uid)
            self._parts.binder.expect(reservation)
            self._parts.tasks.start(self._bind(reservation))

    async def _bind(self, reservation: Reservation) -> None:
        parts, attempt, node = self._parts, reservation.attempt, reservation.node.name
        pod, profile = attempt.pod, attempt.pipeline.name
        try:
            failure = await parts.binder.bind(reservation, self._expectations.during(reservation))
        except Exception as error:
            failure = _as_failure(error)
        if failure:
            self._unreserve(reservation, failure)
            return
        message = f"Successfully assigned {pod.key} to {node}"
        log.debug("%s", message)
        parts.recorder.record(POD, pod, "Scheduled", message, action="Binding", source=profile)
        metrics.attempt_ended(profile, "scheduled", perf_counter() - attempt.began_at)
        waited = parts.timers.now() - attempt.entry.first_queued_at
        metrics.pod_scheduled(attempt.entry.attempts, waited)
        if placement := attempt.state.placement:
            metrics.pod_placed(placement)
        self._announce(Outcome(pod, node, attempt.state.zones, placement=placement))
        await parts.binder.post_bind(reservation)

    def _unreserve(self, reservation: Reservation, failure: Failure) -> None:
        attempt = reservation.attempt
        self._expectations.end(reservation)
        for plugin in reversed(attempt.pipeline.reserve):
            call_or(None, plugin.unreserve, attempt.state, attempt.pod, reservation.node)
        self._parts.cache.forget(attempt.pod.uid)
        attempt.entry.in_the_way_since = 0
        attempt.entry.stale |= not failure.plugins
        # Behind a pod that waits at Permit, it would be placed and turned back without a pause.
        blocked = not self._parts.permits.waiting.keys().isdisjoint(reservation.node.assumed)
        pause = blocked and not failure.plugins and attempt.entry.attempts > 1
        self._fail(attempt, failure, may_be_stale=True, pause=pause)

    def _fail(
        self, attempt: Attempt, failure: Failure, *, may_be_stale: bool = False, pause: bool = False
    ) -> None:
        """With `pause`, it sits out its backoff even if the scheduler is idle."""
        parts, entry, status = self._parts, attempt.entry, failure.status
        result = "error" if status.code is Code.ERROR else "unschedulable"
        metrics.attempt_ended(attempt.pipeline.name, result, perf_counter() - attempt.began_at)
        if parts.queue.entries.get(attempt.pod.uid) is not entry:
            return
        if status.code is Code.ERROR:
            log.warning("cannot schedule %s: %s", attempt.pod.key, status.reason)
            parts.queue.failed(entry)
        elif pause:
            parts.queue.failed(entry)
        else:
            log.debug("%s waits: %s", attempt.pod.key, status.reason)
            parts.queue.refused(entry, _blockers(attempt, failure), may_be_stale=may_be_stale)
        pod, source = entry.pod, attempt.pipeline.name
        parts.recorder.record(
            POD, pod, "FailedScheduling", status.reason, warning=True, source=source
        )
        reason = _CONDITION_REASONS.get(status.code, "Unschedulable")
        parts.conditions.set(
            pod, Waiting(reason, status.reason, parts.holds.nominated_node(pod.uid))
        )
        self._announce(Outcome(pod, None, reason=status.reason))

    def _announce(self, outcome: Outcome) -> None:
        for listener in self.listeners:
            listener(outcome)


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, PluginError):
        return Failure(Status.error(str(error)))
    log.error("an attempt failed unexpectedly", exc_info=error)
    return Failure(Status.error(f"{type(error).__name__}: {error}"))


def _blockers(attempt: Attempt, failure: Failure) -> Blockers:
    """Like pods share a hint's answer. Priority counts, since a change may let some preempt."""
    pod, blockers = attempt.pod, dict[Plugin | None, Hashable]()
    aligners = attempt.pipeline.aligners.all
    names = list(failure.plugins)
    if attempt.state.woken_by_filters:
        names += (p.name for p in attempt.pipeline.filter if p.name not in attempt.state.skipped)
    for name in names:
        if plugin := attempt.pipeline.plugins.get(name):
            # Whether a change helps may depend on who owns the node, and so on every aligner.
            asked: Sequence[Plugin] = aligners if plugin in aligners else (plugin,)
            signatures = tuple(
                call_or(None, each.signature, attempt.state, pod) if failure.filtered else None
                for each in asked
            )
            shared = signatures[asked.index(plugin)] is not None
            blockers[plugin] = (signatures, pod.priority) if shared else pod.uid
    return blockers
