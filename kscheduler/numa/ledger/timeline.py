"""What has happened on a node that its report does not show, in the order in which we saw it."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from msgspec import Struct

from kscheduler.numa.kubelet.admission import pins
from kscheduler.numa.ledger.memory_trail import may_span
from kscheduler.numa.ledger.possible_states import PossibleStates
from kscheduler.numa.ledger.replay import Replay
from kscheduler.numa.ledger.report import Report
from kscheduler.numa.ledger.tracked_pod import NEVER, TrackedPod

Step = Callable[[Replay, PossibleStates, Sequence[TrackedPod]], PossibleStates]


class Event(Struct, frozen=True):
    step: Step
    pods: Sequence[TrackedPod]

    def apply(self, replay: Replay, possible: PossibleStates) -> PossibleStates:
        return self.step(replay, possible, self.pods)

    @property
    def mark(self) -> Hashable:
        """All that its step reads and that can change. A confirmed bind changes none of it."""
        if self.step is not Replay.arrive:
            return self.step, *(pod.uid for pod in self.pods)
        (pod,) = self.pods
        return pod.uid, pod.demand, pod.admitted == NEVER, pod.witnessed or pod.placement


def uncovered(
    report: Report, pods: Sequence[TrackedPod], covered: Sequence[TrackedPod], since: int
) -> list[TrackedPod]:
    """The pods that the report does not cover, but for those whose stay can have left no trace.

    `since` is the tick at which it arrived.
    """
    listed = {pod.uid for pod in covered}
    last = covered[-1].arrived if covered else 0
    replayed: list[TrackedPod] = []
    next_arrival = NEVER
    for pod in reversed(pods):
        if pod.uid in listed or not pins(report.kubelet, pod.demand):
            continue
        gone_by_then = pod.arrived < last and pod.leaving
        if not gone_by_then and (pod.left >= next_arrival or _moved_memory(report, pod, since)):
            replayed.append(pod)
            next_arrival = pod.arrived
    return replayed[::-1]


def _moved_memory(report: Report, pod: TrackedPod, since: int) -> bool:
    return min(pod.admitted, pod.stopping) > since and may_span(report.kubelet, pod.demand)


def events(
    report: Report, covered: Sequence[TrackedPod], replayed: Sequence[TrackedPod]
) -> list[Event]:
    """Only arrivals depend on what came before them. Between two of them, like events are one."""
    changed = [p for p in (*covered, *replayed) if p.stopping != NEVER or p.demand.passing]
    if not changed:
        return [Event(Replay.arrive, (pod,)) for pod in replayed]
    arrivals = [pod.arrived for pod in replayed]
    # By how many pods had arrived: those that then started, left, and began to stop.
    between: dict[int, tuple[list[TrackedPod], ...]] = defaultdict(lambda: ([], [], []))
    for pod in changed:
        if pod.started != NEVER and pod.demand.passing:
            between[bisect(arrivals, pod.started)][0].append(pod)
        if pod.stopping != NEVER and pins(report.kubelet, pod.demand):
            stopped, left = bisect(arrivals, pod.stopping), bisect(arrivals, pod.left)
            if pod.left != NEVER:
                between[left][1].append(pod)
            if pod.left == NEVER or stopped < left:
                between[stopped][2].append(pod)
    found = []
    for count in range(len(replayed) + 1):
        if count:
            found.append(Event(Replay.arrive, replayed[count - 1 : count]))
        if count in between:
            steps = zip((Replay.start, Replay.leave, Replay.stop), between[count], strict=True)
            found += [Event(step, pods) for step, pods in steps if pods]
    return found
