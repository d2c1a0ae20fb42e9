"""What a node's objects no longer show: the order of events, departed pods, and refusals.

A History is an immutable value, and each function here gives the one that follows an event.
"""

from collections.abc import Mapping
from math import inf
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace
from propcache import cached_property

from kscheduler.api.meta import Malformed, seconds
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU
from kscheduler.api.topology import Topology
from kscheduler.numa.kubelet.causes import TOPOLOGY_AFFINITY
from kscheduler.numa.kubelet.demand import NOTHING, Demand, demand_of
from kscheduler.numa.ledger import learnt_limits
from kscheduler.numa.ledger.learnt_limits import LearntLimits
from kscheduler.numa.ledger.memory_trail import MemoryTrail
from kscheduler.numa.ledger.reading import read_report
from kscheduler.numa.ledger.report import EXPORTER, Report, Stated, less
from kscheduler.numa.ledger.settings import policy_and_scope, stated
from kscheduler.numa.ledger.tracked_pod import NEVER, TrackedPod, has_started, track, was_admitted

PATIENCE = 120.0  # How long a report is waited for: two periods of a stock exporter.
PROBE_SECONDS = 10.0
_LATE_SECONDS = 30.0  # How long a report may be on its way.
_MOST_DEPARTED = 48


class Reading:
    """A topology object with what else is stated about its node, read when first needed."""

    def __init__(self, topology: Topology | Malformed, stated: Stated) -> None:
        self.topology = topology
        self.stated = stated

    @cached_property
    def report(self) -> Report | str | None:
        """None if it has no zones; if it is malformed, the fault."""
        if isinstance(self.topology, Malformed):
            return self.topology.error
        try:
            return read_report(self.topology, self.stated)
        except ValueError as fault:
            return str(fault)


class History(Struct, frozen=True):
    tick: int = 0
    tracked_pods: Mapping[str, TrackedPod] = {}  # By UID, in binding order.
    reading: Reading | None = None
    reported: int = 0  # The tick at which the report arrived.
    reported_before: int = 0
    reported_at: float = 0
    first_reported_at: float = 0
    changed_at: float = 0  # When a pod with something to align last came or went.
    overdue: bool = False  # No report has cleared up what happened then, for too long.
    boot: str = ""
    limits: LearntLimits = {}
    refusals: int = 0
    threads: int = 0  # Per core, as an SMTAlignmentError revealed.
    # Whether a kubelet takes an odd number of CPUs is hidden, so one such pod goes ahead of the
    # others. None: none has yet. 0: that is over. Else: until when its verdict is waited for.
    probe: float | None = None
    # A TopologyAffinityError shows that the kubelet's policy is strict, whatever is reported. That
    # is held until this time, or until the reported policy changes.
    strict_until: float | None = None
    memory_trail: MemoryTrail = MemoryTrail()  # Up to the report's arrival.

    @property
    def report(self) -> Report | None:
        report = self.reading.report if self.reading else None
        return report if isinstance(report, Report) else None

    @property
    def report_is_early(self) -> bool:
        """Whether it may count pods that left before we began to watch."""
        return self.reported_at - self.first_reported_at < _LATE_SECONDS

    @property
    def deadline(self) -> float | None:
        if not (self.limits or self.strict_until):
            return self.probe or None
        times = (self.probe, self.strict_until, *(each.deadline for each in self.limits.values()))
        return min(filter(None, times), default=None)


def node_seen(history: History, node: Node) -> History:
    boot = node.status.node_info.boot_id
    if boot and boot != history.boot:
        if history.boot:
            tracked_pods = {
                uid: replace(t, placement="") for uid, t in history.tracked_pods.items()
            }
            history = replace(
                history,
                tracked_pods=tracked_pods,
                limits={},
                threads=0,
                probe=None,
                strict_until=None,
                memory_trail=MemoryTrail(),
            )
        history = replace(history, boot=boot)
    return _restated(history, node)


def read_ahead(topology: Topology, node: Node) -> Report | None:
    """`report_seen` takes the result over, if nothing else is known about the node by then."""
    reading = Reading(topology, _stated(History(), node))
    vars(topology)["read_ahead"] = reading.stated, reading.report  # The Reading would be a cycle.
    return reading.report if isinstance(reading.report, Report) else None


def report_seen(
    history: History, node: Node, topology: Topology | Malformed | None, now: float
) -> History:
    tick, first = history.tick + 1, not history.reported
    if history.strict_until and history.reading and _policy_changed(history.reading, topology):
        history = replace(history, strict_until=None)
    reading = _reading(topology, _stated(history, node)) if topology else None
    later = replace(
        history,
        tick=tick,
        reading=reading,
        reported=tick,
        reported_before=history.reported,
        reported_at=now,
    )
    if first:
        later = replace(later, first_reported_at=now, changed_at=now, overdue=False)
    return _forgetting(_compared(history, later), now)


def pod_assumed(history: History, node: Node, pod: Pod, now: float) -> History:
    if not (demand := demand_of(pod)):
        return history
    history = replace(history, changed_at=now, overdue=False)
    # Only a real kubelet states its version, and only a real one answers.
    if history.probe is None and node.status.node_info.kubelet_version and splits_cores(demand, 2):
        report = history.report
        hidden = report and report.reporter == EXPORTER and CPU in report.kubelet.index
        if hidden and history.reading and not history.reading.stated.threads:
            return replace(history, probe=now + PROBE_SECONDS)
    return history


def bind_abandoned(history: History, pod: Pod) -> History:
    probed = history.probe and splits_cores(demand_of(pod), 2)
    return replace(history, probe=None) if probed else history


def pod_seen(
    history: History, node: Node, pod: Pod, now: float, *, witnessed: bool = False
) -> History:
    """A bound pod that has not finished."""
    tick, known = history.tick + 1, history.tracked_pods.get(pod.uid)
    tracked = known or track(pod, tick, witnessed=witnessed)
    if tracked.admitted == NEVER and was_admitted(pod):
        # One that is found running may have been there for any time.
        tracked = replace(tracked, admitted=tick if known or witnessed else 0)
        history = _admitted(history, node, pod, tracked)
    if tracked.started == NEVER and has_started(pod):
        tracked = replace(tracked, started=tick)
    if pod.terminating and not tracked.leaving:
        tracked = replace(tracked, stopping=tick)
    return history if tracked is known else _with(history, tracked, now)


def pod_left(
    history: History, node: Node, pod: Pod, now: float, *, lingers: bool, witnessed: bool = False
) -> History:
    """It finished or was deleted. `lingers`: its object is still there."""
    found = pod.uid not in history.tracked_pods
    if found:
        history = _with(history, track(pod, history.tick + 1, witnessed=witnessed), now)
    tick, tracked = history.tick + 1, history.tracked_pods[pod.uid]
    if _was_refused(pod, tracked):
        if witnessed or not found or not _is_stale(pod, now):
            history = _refused(history, node, pod, tracked, now)
        history = _revealed(history, node, pod)
        tracked = replace(tracked, demand=NOTHING)
    else:
        history = replace(history, limits=learnt_limits.after_change(history.limits))
    erased_at = inf if lingers else now
    tracked = replace(tracked, stopping=min(tracked.stopping, tick), left=tick, erased_at=erased_at)
    return _forgetting(_with(history, tracked, now), now)


def pod_purged(history: History, pod: Pod, now: float) -> History:
    """A finished pod's object was deleted."""
    if not (tracked := history.tracked_pods.get(pod.uid)):
        return history
    return replace(
        history, tracked_pods={**history.tracked_pods, pod.uid: replace(tracked, erased_at=now)}
    )


def time_passed(history: History, node: Node, now: float) -> History:
    history = replace(
        history,
        limits=learnt_limits.at_time(history.limits, now),
        overdue=now >= history.changed_at + PATIENCE,
        probe=0 if history.probe and now >= history.probe else history.probe,
    )
    if history.strict_until and now >= history.strict_until:
        return _restated(replace(history, strict_until=None), node)
    return history


def splits_cores(demand: Demand, threads: int) -> bool:
    """Whether some container asks for pinned CPUs that are no multiple of `threads`."""
    return any(name == CPU and n % threads for need in demand.needs for name, n in need.amounts)


def _reading(topology: Topology | Malformed, facts: Stated) -> Reading:
    reading = Reading(topology, facts)
    if (ahead := vars(topology).pop("read_ahead", None)) and ahead[0] == facts:
        reading.report = ahead[1]
    return reading


def _with(history: History, tracked: TrackedPod, now: float) -> History:
    tracked_pods = {**history.tracked_pods, tracked.uid: tracked}
    history = replace(history, tick=history.tick + 1, tracked_pods=tracked_pods)
    return replace(history, changed_at=now, overdue=False) if tracked.demand.peak else history


def _forgetting(history: History, now: float) -> History:
    """Drops the departed pods that neither this report nor a late one can count."""
    departed = sorted(
        (t for t in history.tracked_pods.values() if t.left != NEVER), key=attrgetter("left")
    )
    gone = {t.uid: t.left for t in departed[:-_MOST_DEPARTED]}
    for tracked in departed:
        known = history.reading and min(tracked.arrived, tracked.admitted) < history.reported
        if tracked.erased_at + _LATE_SECONDS < (history.reported_at if known else now):
            gone[tracked.uid] = tracked.left
    if not gone:
        return history
    # The pods that came while they were there can no longer be replayed.
    horizon = max(gone.values())
    tracked_pods = {
        uid: replace(tracked, witnessed=False)
        if tracked.witnessed and tracked.arrived < horizon
        else tracked
        for uid, tracked in history.tracked_pods.items()
        if uid not in gone
    }
    return replace(history, tracked_pods=tracked_pods)


def _was_refused(pod: Pod, tracked: TrackedPod) -> bool:
    failed = pod.status.phase == "Failed" and bool(pod.status.reason)
    return failed and tracked.admitted == NEVER and not was_admitted(pod)


def _is_stale(pod: Pod, now: float) -> bool:
    """Failed pods lie around for months, and must not bar their node anew at each start."""
    try:
        stated_at = max(seconds(pod.metadata.creation_timestamp), seconds(pod.status.start_time))
    except ValueError:
        return False
    return 0 < stated_at < now - learnt_limits.LONGEST_DELAY


def _refused(history: History, node: Node, pod: Pod, tracked: TrackedPod, now: float) -> History:
    if tracked.demand.aim and _follows_foreign_pod(history, tracked):
        return replace(history, refusals=history.refusals + 1)  # That one took its zone.
    lagging = any(
        other.demand and other.left == NEVER and other.admitted > history.reported
        for other in history.tracked_pods.values()
        if other is not tracked
    )
    tick = history.tick + 1
    limits = learnt_limits.after_refusal(history.limits, pod, tracked, tick, now, lagging=lagging)
    history = replace(history, limits=limits, refusals=history.refusals + 1)
    if pod.status.reason != TOPOLOGY_AFFINITY:
        return history
    history = replace(history, strict_until=now + learnt_limits.LONGEST_DELAY)
    # What we learn of the policy is no change on the node, and so lifts no limit.
    return replace(_restated(history, node), limits=limits)


def _follows_foreign_pod(history: History, tracked: TrackedPod) -> bool:
    """Whether the last pod before it that was ours, or had something to align, was not ours."""
    for other in reversed(list(history.tracked_pods.values())):
        ours = bool(other.witnessed or other.placement)
        if other.arrived < tracked.arrived and (ours or other.demand):
            return not ours
    return False


def _policy_changed(reading: Reading, topology: Topology | Malformed | None) -> bool:
    if not (isinstance(reading.topology, Topology) and isinstance(topology, Topology)):
        return False
    return policy_and_scope(reading.topology)[0] != policy_and_scope(topology)[0]


def _stated(history: History, node: Node) -> Stated:
    return stated(node, history.threads, refuses=history.strict_until is not None)


def _revealed(history: History, node: Node, pod: Pod) -> History:
    if threads := learnt_limits.revealed_threads(pod):
        return _restated(replace(history, threads=threads, probe=0), node)
    return history


def _admitted(history: History, node: Node, pod: Pod, tracked: TrackedPod) -> History:
    if history.limits:
        history = replace(
            history, limits=learnt_limits.after_admission(history.limits, pod, tracked)
        )
    if history.probe != 0 and splits_cores(tracked.demand, 2):
        history = replace(history, probe=0)
    if history.threads and splits_cores(tracked.demand, history.threads) and tracked.admitted:
        history = _restated(replace(history, threads=0), node)
    return history


def _restated(history: History, node: Node) -> History:
    if not history.reading or (facts := _stated(history, node)) == history.reading.stated:
        return history
    return _compared(history, replace(history, reading=Reading(history.reading.topology, facts)))


def _compared(before: History, after: History) -> History:
    """Tells the learnt limits if the policy or the zones' amounts have changed."""
    if not any(limit.awaits_change for limit in after.limits.values()) or not before.reported:
        return after
    old, new = before.report, after.report
    only_filled = False
    if old and new and _settings(old) == _settings(new):
        if old.free == new.free:
            return after
        only_filled = not any(map(any, less(new.free, old.free)))
    elif old is new:
        return after
    return replace(after, limits=learnt_limits.after_change(after.limits, only_filled=only_filled))


def _settings(report: Report) -> object:
    return report.kubelet.policy, report.kubelet.scope, report.kubelet.supplies, report.sick
