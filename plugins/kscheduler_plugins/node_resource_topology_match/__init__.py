"""Places a pod only where the kubelet will admit it, and prefers the nodes that align it best."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import takewhile
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache
from prometheus_client import Metric

from kscheduler.api.node import NODE
from kscheduler.api.pod import Pod
from kscheduler.api.topology import TOPOLOGY
from kscheduler.framework import (
    Action,
    Change,
    Cluster,
    CycleState,
    FilterPlugin,
    Handle,
    Hint,
    Ints,
    Mask,
    NodeInfo,
    Nodes,
    NodeSummary,
    PreFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    StateKey,
    Status,
    Verdict,
)
from kscheduler.numa.kubelet.causes import detail
from kscheduler.numa.kubelet.demand import demand_of
from kscheduler.numa.ledger import placement
from kscheduler.numa.ledger.derivation import Ledger, derive
from kscheduler.numa.ledger.history import PATIENCE
from kscheduler.numa.ledger.report import KOORDLET
from kscheduler.numa.ledger.settings import label_faults
from kscheduler_plugins.node_resource_topology_match import columns, rules, telling
from kscheduler_plugins.node_resource_topology_match.arguments import Arguments
from kscheduler_plugins.node_resource_topology_match.rules import Request, Ruling
from kscheduler_plugins.node_resource_topology_match.scoring import scores
from kscheduler_plugins.node_resource_topology_match.screening import screen
from kscheduler_plugins.node_resource_topology_match.survey import Survey
from kscheduler_plugins.node_resource_topology_match.tracking import HISTORY, fault_of, ledger_of
from kscheduler_plugins.node_resource_topology_match.waking import Waker

_MOST_UNALIGNABLE = 1 << 16
# By cluster, for all of its profiles: the pods last turned down for want of room in zones.
_UNALIGNABLE: WeakKeyDictionary[Cluster, LRUCache[str, None]] = WeakKeyDictionary()


@dataclass(slots=True)
class _Attempt:
    request: Request
    survey: Survey | None = None  # Of the whole cluster, from Filter until Score.


_ATTEMPT = StateKey[_Attempt]("NodeResourceTopologyMatch")


class NodeResourceTopologyMatch(PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    Args = Arguments
    args: Arguments
    watches = (TOPOLOGY,)
    observes = (NODE, TOPOLOGY)
    trackers = (HISTORY,)

    def __init__(self, args: Arguments, handle: Handle) -> None:
        super().__init__(args, handle)
        self._waker = Waker(self._accepts, self._heeds_model)
        self._unalignable = _UNALIGNABLE.setdefault(handle.nodes, LRUCache(_MOST_UNALIGNABLE))
        self._awaited: set[str] = set()  # New nodes, until the wait for their topology ends.
        if needless := args.needless():
            handle.notice(
                f"NodeResourceTopologyMatch has no use for {', '.join(needless)}: it always charges "
                "pods to their zones until a report covers them"
            )

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        request = self._attempt(state, pod).request
        self._unalignable.pop(pod.uid, None)
        if request.alignment not in rules.ALIGNMENTS:
            return Status.unresolvable(
                f"annotation {rules.ALIGNMENT} is {request.alignment[:40]!r}, and must be "
                "Required, SingleZone or Preferred"
            )
        if request.demand or nodes.column(columns.WARY).any():
            return Status.success()
        return Status.skip()

    def signature(self, state: CycleState, pod: Pod) -> Hashable | None:
        request = self._attempt(state, pod).request
        if state.aligned_elsewhere is not None and state.aligned_elsewhere.any():
            return None
        return request.demand or pod.footprint.key, request.alignment

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        attempt = self._attempt(state, pod)
        if not attempt.request.demand:
            return Verdict.undecided(nodes.column(columns.WARY))
        if len(nodes) == 1 and nodes[0].actual is not nodes[0]:
            return Verdict.undecided(np.ones(1, bool))
        survey = Survey(attempt.request, nodes)
        attempt.survey = survey if nodes is nodes.cluster else None
        wait, young = self.args.wait_for_topology_seconds, None
        if wait:
            young = nodes.column(columns.CREATED) > self.handle.now() - wait
        return screen(
            survey,
            self._elsewhere(state, nodes),
            young,
            lambda row: self.filter_node(state, pod, nodes[row]).reason,
            lambda: self._unalignable.setdefault(pod.uid, None),
        )

    def filter_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        return self._noted(state, pod, node).status

    def check_winner(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        self._attempt(state, pod).survey = None
        ruling = self._noted(state, pod, node)
        if ruling.status.ok:
            self._unalignable.pop(pod.uid, None)
            self._record(state, pod, node, ruling)
        return ruling.status

    def before_bind(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        history, assumed = node.memory(HISTORY), list(node.assumed.values())
        ahead = list(takewhile(lambda other: other.uid != pod.uid, assumed))
        behind = assumed[len(ahead) + 1 :]
        ledger = derive(history, ahead)
        ruling = self._rule(state, pod, node, ledger)
        if not ruling.status.ok:
            return ruling.status
        if (
            behind
            and ledger
            and self._heeds_model(ledger)
            and (now := ledger_of(node))
            and now.doubted
        ):
            alone = derive(history, ahead, added=behind)
            if alone and {other.uid for other in behind} & set(now.doubted) - set(alone.doubted):
                return Status.unschedulable("it would take the NUMA zone of a pod placed before it")
        self._record(state, pod, node, ruling)
        return ruling.status

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        return Status.success() if demand_of(pod) else Status.skip()

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        attempt, strategy = self._attempt(state, pod), self.args.scoring_strategy
        # Picking most rows out of every column costs more than scoring them all.
        if 4 * len(nodes) > len(nodes.cluster):
            survey = attempt.survey or Survey(attempt.request, nodes.cluster)
            result = scores(survey, strategy, nodes.rows)
        else:
            result = scores(Survey(attempt.request, nodes), strategy)
        elsewhere = self._elsewhere(state, nodes)
        return result if elsewhere is None else result * ~elsewhere

    def departures_pending(self, node: NodeInfo) -> bool:
        ledger = ledger_of(node)
        if pending := bool(ledger and ledger.awaits_report):
            self._lose_patience(node)
        return pending

    def allows_preemption(self) -> bool:
        return self.args.preemption_mode != "Disabled"

    def hints(self) -> Iterable[Hint]:
        return self._waker.hints()

    def observe(self, change: Change) -> None:
        if not (node := change.node) or change.action is Action.DELETE:
            self._awaited.discard(change.old.name if change.kind is NODE else "")
        elif change.kind is TOPOLOGY:
            if fault := fault_of(node):
                self.handle.report_fault(TOPOLOGY, change.new, fault)
        elif change.action is Action.TIMER:
            self._end_wait(node)
        else:
            for fault in label_faults(node.node):
                self.handle.report_fault(NODE, node.node, fault)
            self._begin_wait(node)

    def describe_node(self, node: NodeInfo) -> NodeSummary | None:
        return telling.describe(node)

    def explain_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> str | None:
        ledger = ledger_of(node)
        ruling = self._rule(state, pod, node, ledger)
        if not ledger or not ruling.refusal:
            return fault_of(node)
        text = f"{ruling.refusal.reason}: {detail(ledger.kubelet, ruling.refusal)}"
        return f"in one of the states that are possible, {text}" if ruling.doubtful else text

    def collect(self) -> Iterable[Metric]:
        for uid in [uid for uid in self._unalignable if not self.handle.pending_pod(uid)]:
            del self._unalignable[uid]
        return telling.gauges(self.handle.nodes, self.handle.now(), len(self._unalignable))

    def _attempt(self, state: CycleState, pod: Pod) -> _Attempt:
        if not (attempt := state.get(_ATTEMPT)):
            attempt = state[_ATTEMPT] = _Attempt(self._request(pod))
        return attempt

    def _request(self, pod: Pod) -> Request:
        alignment = pod.annotations.get(rules.ALIGNMENT, rules.PREFERRED)
        return Request(self.args, demand_of(pod), alignment)

    def _elsewhere(self, state: CycleState, nodes: Nodes) -> Mask | None:
        return None if state.aligned_elsewhere is None else nodes.pick(state.aligned_elsewhere)

    def _rule(self, state: CycleState, pod: Pod, node: NodeInfo, ledger: Ledger | None) -> Ruling:
        marks = state.aligned_elsewhere
        # Rows may have moved by the time of Bind.
        elsewhere = marks is not None and node.row < len(marks) and bool(marks[node.row])
        request, now = self._attempt(state, pod).request, self.handle.now()
        return rules.rule(
            request, pod, node, ledger, now, elsewhere=elsewhere, in_gang=bool(state.companions)
        )

    def _noted(self, state: CycleState, pod: Pod, node: NodeInfo) -> Ruling:
        """The ruling, having seen to it that the pod is tried again when it may change."""
        ruling = self._rule(state, pod, node, ledger_of(node))
        if not ruling.status.ok and node.actual is node:
            if ruling.lacks_room:
                self._unalignable[pod.uid] = None
            if ruling.doubtful:
                self._lose_patience(node)
            if ruling.fickle:
                self._waker.note_near_miss(self._attempt(state, pod).request, pod, node)
        return ruling

    def _record(self, state: CycleState, pod: Pod, node: NodeInfo, ruling: Ruling) -> None:
        state.annotations.pop(placement.PLACEMENT.key, None)
        report = node.memory(HISTORY).report
        if report and any(map(any, ruling.holdings)):
            kubelet = report.kubelet
            state.annotations |= placement.annotation(kubelet, pod.uid, node.name, ruling.holdings)
            state.zones = state.zones or kubelet.ids(ruling.holdings[0].zones(kubelet))
            state.bind_in_order = True

    def _accepts(self, pod: Pod, node: NodeInfo) -> bool:
        """For hints. On koordlet's nodes another plugin may align the pod, so modes may not bind."""
        ledger, request, now = ledger_of(node), self._request(pod), self.handle.now()
        elsewhere = bool(ledger and ledger.report.reporter == KOORDLET)
        ruling = rules.rule(request, pod, node, ledger, now, elsewhere=elsewhere, in_gang=False)
        if ruling.doubtful:
            self._lose_patience(node)
        if ruling.fickle:
            self._waker.note_near_miss(request, pod, node)
        return ruling.status.ok

    def _heeds_model(self, ledger: Ledger) -> bool:
        modes = rules.modes(self.args)
        lenient = self.args.aligned_resources and modes[rules.UNKNOWN] == "Allow"
        return modes[ledger.kubelet.policy] != "Allow" and not lenient

    def _lose_patience(self, node: NodeInfo) -> None:
        history = node.memory(HISTORY)
        if not history.overdue:
            self.handle.wake(node.name, history.stirred_at + PATIENCE)

    def _begin_wait(self, node: NodeInfo) -> None:
        if self.args.wait_for_topology_seconds and node.name not in self._awaited:
            end = rules.end_of_wait(self.args, node.node)
            if end > self.handle.now():
                self._awaited.add(node.name)
                self.handle.wake(node.name, end)

    def _end_wait(self, node: NodeInfo) -> None:
        if node.name in self._awaited and self.handle.now() >= rules.end_of_wait(
            self.args, node.node
        ):
            self._awaited.remove(node.name)
            if advice := telling.late_devices(node):
                message = f"The wait for this node's topology has ended, and {advice}"
                self.handle.record(NODE, node.node, "DevicesNotInTopology", message, warning=True)
