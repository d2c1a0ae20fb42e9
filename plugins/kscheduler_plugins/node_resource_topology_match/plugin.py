"""The extension points of NodeResourceTopologyMatch."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from prometheus_client import Metric

from kscheduler.api.alignment import ALIGNMENT, ALIGNMENTS
from kscheduler.api.autoscalers import DO_NOT_EVICT
from kscheduler.api.node import NODE
from kscheduler.api.pod import Pod
from kscheduler.api.topology import TOPOLOGY
from kscheduler.framework import (
    AlignerPlugin,
    Change,
    ClusterTracker,
    CycleState,
    Handle,
    Hint,
    Ints,
    Mask,
    NodeInfo,
    Nodes,
    NodeSummary,
    Placement,
    PreFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    StateKey,
    Status,
    Verdict,
    ZoneSummary,
)
from kscheduler.numa.kubelet.causes import detail
from kscheduler.numa.kubelet.demand import demand_of
from kscheduler.numa.ledger import stored_placement
from kscheduler.numa.ledger.derivation import Ledger
from kscheduler_plugins.node_resource_topology_match import (
    columns,
    describe,
    foresight,
    placements,
    rules,
    steering,
)
from kscheduler_plugins.node_resource_topology_match.arguments import Arguments
from kscheduler_plugins.node_resource_topology_match.choices import choices
from kscheduler_plugins.node_resource_topology_match.few_nodes import FewNodesFit, Shares
from kscheduler_plugins.node_resource_topology_match.hints import QueueingHints
from kscheduler_plugins.node_resource_topology_match.node_faults import FaultReporter
from kscheduler_plugins.node_resource_topology_match.rules import Request, Ruling
from kscheduler_plugins.node_resource_topology_match.scoring import plain_scores, scores
from kscheduler_plugins.node_resource_topology_match.screening import screen
from kscheduler_plugins.node_resource_topology_match.tracking import (
    HISTORY,
    fault_of,
    ledger_of,
    ledger_with,
)
from kscheduler_plugins.node_resource_topology_match.zone_fit import ZoneFit

_MOST_UNALIGNABLE = 1 << 16


class _Unalignable(ClusterTracker):
    """The pods that were last turned down for want of room in zones, by UID."""

    def __init__(self) -> None:
        self.pods: LRUCache[str, None] = LRUCache(_MOST_UNALIGNABLE)


@dataclass(slots=True)
class _Attempt:
    request: Request
    fit: ZoneFit | None = None  # From Filter until Score.
    few_nodes_zones: tuple[Nodes, list[Shares] | None] | None = None  # Likewise.
    elsewhere: bool = False  # Whether another plugin aligns the pod on the chosen node.
    ruled: tuple[NodeInfo, int, Ruling] | None = None  # The last ruling, and its node's version.
    chosen_at: int = -1  # The chosen node's version.


_ATTEMPT = StateKey[_Attempt]("NodeResourceTopologyMatch")


class NodeResourceTopologyMatch(PreFilterPlugin, AlignerPlugin, PreScorePlugin, ScorePlugin):
    Args = Arguments
    args: Arguments
    watches = (TOPOLOGY,)
    observes = (NODE, TOPOLOGY)
    trackers = (HISTORY,)
    predicts_kubelet = True

    def __init__(self, args: Arguments, handle: Handle) -> None:
        super().__init__(args, handle)
        self._hints, self._faults = (
            QueueingHints(args, handle, self.name),
            FaultReporter(args, handle),
        )
        self._few_nodes = FewNodesFit(args)
        self._steering = steering.Steering(handle.client, self.placements)
        self._unalignable = handle.tracker(_Unalignable).pods
        if needless := args.needless():
            handle.notice(
                f"NodeResourceTopologyMatch has no use for {', '.join(needless)}: "
                "it always charges pods to their zones until a report covers them"
            )

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        request = self._attempt(state, pod).request
        if not state.trial:
            self._unalignable.pop(pod.uid, None)
        if request.alignment not in ALIGNMENTS:
            return Status.unresolvable(
                f"annotation {ALIGNMENT} is {request.alignment[:40]!r}, and must be "
                "Required, SingleZone or Preferred"
            )
        if request.demand or pod.footprint.tokens or nodes.column(columns.WARY).any():
            return Status.success()
        return Status.skip()

    def signature(self, state: CycleState, pod: Pod) -> Hashable | None:
        request = self._attempt(state, pod).request
        marks = state.aligned_elsewhere
        elsewhere = None if marks is None else np.packbits(marks).tobytes()
        wants = request.demand or pod.footprint.key
        return wants, request.alignment, request.claims_suffice, elsewhere

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        verdict = self._screen(state, pod, nodes)
        if not pod.footprint.tokens:
            return verdict
        away = nodes.column(columns.AWAY)
        return Verdict.reject(away, rules.AGENT_AWAY, unresolvable=True) & verdict

    def _screen(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        attempt = self._attempt(state, pod)
        if not attempt.request.demand:
            return Verdict.undecided(nodes.column(columns.WARY))
        if len(nodes) == 1 and nodes[0].actual is not nodes[0]:
            return Verdict.undecided(np.ones(1, bool))
        if self._plain_zones(state, attempt, nodes):
            return Verdict.all_pass()
        fit = attempt.fit = ZoneFit(attempt.request, nodes)
        wait, young = self.args.wait_for_topology_seconds, None
        if wait:
            young = nodes.column(columns.CREATED) > self.handle.now() - wait
        return screen(
            fit,
            self._elsewhere(state, nodes),
            young,
            lambda row: self.filter_node(state, pod, nodes[row]).reason,
            lambda: self._count_unalignable(state, pod),
        )

    def filter_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        if node.evicted and not self.allows_preemption():
            unchanged = node.actual.what_if(add=node.supposed)
            if not (status := self.filter_node(state, pod, unchanged)).ok:
                return status
        ruling = self._rule(state, pod, node)
        if not ruling.status.ok and node.actual is node and not state.trial:
            self._hints.note(self._attempt(state, pod).request, pod, node, ruling)
            if ruling.lacks_room:
                self._count_unalignable(state, pod)
        return ruling.status

    def owns_node(self, pod: Pod, node: NodeInfo) -> bool:
        return bool(demand_of(pod) and node.memory(HISTORY).report)

    def placements(
        self, state: CycleState, pod: Pod, node: NodeInfo
    ) -> Sequence[Placement] | Status:
        if not (ruling := self._rule(state, pod, node)).status.ok:
            return self.filter_node(state, pod, node)
        if not (demand := self._attempt(state, pod).request.demand):
            return ()
        ledger, aim = self._ledger_before(pod, node), steering.agreed_aim(state)
        if ledger and ruling.steer_within:
            if found := list(choices(ledger, demand, ruling.steer_within, only=aim)):
                return placements.ranked(ledger, demand, self.args.scoring_strategy, found)
            if aim or (aim is not None and ruling.holdings):
                return steering.TAKEN
        return (placements.predicted(ledger, demand, ruling.holdings, sample=ruling.sample),)

    def foresee(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        attempt = self._attempt(state, pod)
        if not attempt.request.demand:
            return super().foresee(state, pod, nodes)
        if not (fit := attempt.fit) or fit.nodes is not nodes:
            fit = ZoneFit(attempt.request, nodes)
        return foresight.single_zones(fit, bool(pod.footprint.tokens))

    def insists(self, nodes: Nodes) -> Mask:
        return foresight.insisting(self.args, nodes)

    def placement_of(self, pod: Pod, node: NodeInfo) -> Placement | None:
        return placements.held_by(pod, node)

    def zones(self, node: NodeInfo) -> Sequence[ZoneSummary]:
        return node.derived(describe.zones)

    def binding_order(self, pod: Pod) -> int:
        return stored_placement.stored_order(pod)

    def check_winner(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        attempt, marks = self._attempt(state, pod), state.aligned_elsewhere
        attempt.fit = attempt.few_nodes_zones = None
        attempt.elsewhere = marks is not None and bool(marks[node.row])
        if not (ruling := self._rule(state, pod, node)).status.ok:
            return self.filter_node(state, pod, node)
        if not state.trial:
            self._unalignable.pop(pod.uid, None)
        self._record(state, pod, node, ruling)
        attempt.chosen_at = node.version
        if self.args.protect_from_autoscalers and state.placement and state.placement.aligned:
            state.annotations |= {k: v for k, v in DO_NOT_EVICT.items() if k not in pod.annotations}
        if pod.footprint.tokens:
            state.bind_in_order, state.bind_preparation = True, self._steering
        return ruling.status

    def before_bind(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        if self._is_as_chosen(state, pod, node):
            return Status.success()
        ruling = self._rule(state, pod, node)
        if pod.footprint.tokens and not (status := self._steering.recheck(state, pod, node)).ok:
            return status
        if ruling.status.ok and self._displaces(node, *_around(pod, node)):
            return Status.unschedulable("it would take the NUMA zone of a pod placed before it")
        self._record(state, pod, node, ruling)
        return ruling.status

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        return Status.success() if demand_of(pod) else Status.skip()

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        attempt, strategy = self._attempt(state, pod), self.args.scoring_strategy
        zones, wanted = self._plain_zones(state, attempt, nodes), attempt.request.demand.peak
        if zones and (plain := plain_scores(wanted, strategy, zones)) is not None:
            return plain
        # Picking most rows out of every column costs more than scoring them all.
        examined = nodes.cluster if 4 * len(nodes) > len(nodes.cluster) else nodes
        if not (fit := attempt.fit) or fit.nodes is not examined:
            fit = ZoneFit(attempt.request, examined)
        result = scores(fit, strategy, None if examined is nodes else nodes.rows)
        elsewhere = self._elsewhere(state, nodes)
        return result if elsewhere is None else result * ~elsewhere

    def estimate_slots(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        request = self._attempt(state, pod).request
        return ZoneFit(request, nodes).slots() if request.demand else None

    def departures_pending(self, node: NodeInfo) -> bool:
        ledger = ledger_of(node)
        if pending := bool(ledger and ledger.awaits_report):
            self._hints.lose_patience(node)
        return pending

    def allows_preemption(self) -> bool:
        return self.args.preemption_mode != "Disabled"

    def hints(self) -> Iterable[Hint]:
        return self._hints.hints()

    def observe(self, change: Change) -> None:
        if change.node:
            self._faults.observe(change, change.node)
            self._steering.handshakes.report_arrived(change.node.name)

    def describe_node(self, node: NodeInfo) -> NodeSummary | None:
        return describe.summary(node)

    def explain_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> str | None:
        ledger = ledger_of(node)
        ruling = self._rule(state, pod, node)
        if not ledger or not ruling.refusal:
            return fault_of(node)
        text = f"{ruling.refusal.reason}: {detail(ledger.kubelet, ruling.refusal)}"
        return f"in one of the states that are possible, {text}" if ruling.doubtful else text

    def collect(self) -> Iterable[Metric]:
        for uid in [uid for uid in self._unalignable if not self.handle.pending_pod(uid)]:
            del self._unalignable[uid]
        return describe.gauges(self.handle.nodes, self.handle.now(), len(self._unalignable))

    def _attempt(self, state: CycleState, pod: Pod) -> _Attempt:
        if not (attempt := state.get(_ATTEMPT)):
            attempt = state[_ATTEMPT] = _Attempt(rules.request_of(self.args, pod))
        return attempt

    def _plain_zones(
        self, state: CycleState, attempt: _Attempt, nodes: Nodes
    ) -> list[Shares] | None:
        if state.aligned_elsewhere is not None or attempt.request.demand.tokens:
            return None
        if not attempt.few_nodes_zones or attempt.few_nodes_zones[0] is not nodes:
            attempt.few_nodes_zones = nodes, self._few_nodes.zones(attempt.request, nodes)
        return attempt.few_nodes_zones[1]

    def _elsewhere(self, state: CycleState, nodes: Nodes) -> Mask | None:
        return None if state.aligned_elsewhere is None else nodes.pick(state.aligned_elsewhere)

    def _count_unalignable(self, state: CycleState, pod: Pod) -> None:
        if not state.trial:
            self._unalignable[pod.uid] = None

    def _ledger_before(self, pod: Pod, node: NodeInfo) -> Ledger | None:
        """For an assumed pod, with only those that the kubelet will meet before it."""
        if pod.uid in node.assumed and node.actual is node:
            return ledger_with(node, _around(pod, node)[0])
        return ledger_of(node)

    def _rule(self, state: CycleState, pod: Pod, node: NodeInfo) -> Ruling:
        """The chosen node is asked about several times in a row."""
        attempt, marks = self._attempt(state, pod), state.aligned_elsewhere
        if (last := attempt.ruled) and last[0] is node and last[1] == node.version:
            return last[2]
        # Rows move, so an assumed pod goes by what held when its node was chosen.
        chosen = pod.uid in node.assumed
        elsewhere = attempt.elsewhere if chosen else marks is not None and bool(marks[node.row])
        now, in_gang = self.handle.now(), state.companions is not None
        ledger = self._ledger_before(pod, node)
        ruling = rules.rule(
            attempt.request, pod, node, ledger, now, elsewhere=elsewhere, in_gang=in_gang
        )
        attempt.ruled = node, node.version, ruling
        return ruling

    def _record(self, state: CycleState, pod: Pod, node: NodeInfo, ruling: Ruling) -> None:
        state.annotations.pop(stored_placement.PLACEMENT.key, None)
        report = node.memory(HISTORY).report
        chosen = steering.choice_of(state.placement)
        aim, holdings = (chosen.aim, chosen.holdings) if chosen else ((), ruling.holdings)
        if report and any(map(any, holdings)):
            state.annotations |= stored_placement.annotation(
                report.kubelet,
                pod.uid,
                node.name,
                holdings,
                time.time_ns() // 1000,
                aim,
                sample=ruling.sample and not chosen,
            )
            state.bind_in_order = True

    def _is_as_chosen(self, state: CycleState, pod: Pod, node: NodeInfo) -> bool:
        """Whether all that is new is pods behind it, which fit. Another profile's may not."""
        if pod.footprint.tokens or node.disturbed_at > self._attempt(state, pod).chosen_at:
            return False
        ledger = ledger_of(node)
        return not (ledger and ledger.doubted)

    def _displaces(self, node: NodeInfo, ahead: list[Pod], behind: list[Pod]) -> bool:
        """Whether the pod between these gets one of those behind it refused."""
        ledger = ledger_of(node) if behind else None
        if not ledger or not ledger.doubted or not rules.heeds_model(self.args, ledger):
            return False
        without = ledger_with(node, ahead, added=behind)
        doubted = set(ledger.doubted) - set(without.doubted if without else ())
        return any(other.uid in doubted for other in behind)


def _around(pod: Pod, node: NodeInfo) -> tuple[list[Pod], list[Pod]]:
    """The node's assumed pods that come before this one, and those that come after it."""
    assumed, position = list(node.assumed.values()), list(node.assumed).index(pod.uid)
    return assumed[:position], assumed[position + 1 :]
