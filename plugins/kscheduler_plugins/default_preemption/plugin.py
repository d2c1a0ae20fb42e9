"""Decides whether a pod may preempt, and turns a plan into a nomination or a message."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated

import msgspec
import numpy as np
from cachetools import LRUCache

from kscheduler.api.disruption_budget import DISRUPTION_BUDGET, DisruptionBudget
from kscheduler.api.meta import Part
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import PODS
from kscheduler.framework import (
    CycleState,
    Diagnosis,
    Handle,
    Hint,
    Mask,
    Nomination,
    PostFilterPlugin,
    Status,
    awaits_room,
)
from kscheduler.framework.diagnosis import nodes_message
from kscheduler.framework.node_selection import affinity_mask, tainted_mask
from kscheduler_plugins.default_preemption.bounds import LOWEST_PRIORITY, Prospects
from kscheduler_plugins.default_preemption.cost import FREE, Budgets, by_namespace
from kscheduler_plugins.default_preemption.memory import Backoff, HopelessNodes, kind_of
from kscheduler_plugins.default_preemption.plan import Effort, Plan
from kscheduler_plugins.default_preemption.victims import Preemptor

_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_NO_VICTIMS = "No preemption victims found for incoming pod"
_NO_SET = "node(s) had no set of victims that would make room"
_UNREPORTED = "node(s) have yet to report the room of pods that left"

# The filters whose answer for a node can change while the node does not.
_BEYOND_THE_NODE = (
    "InterPodAffinity",
    "NodeVolumeLimits",
    "PodTopologySpread",
    "VolumeBinding",
    "VolumeRestrictions",
)

# On a node where pods keep leaving, a report is always due. It must not be spared for ever.
_REPORT_PATIENCE = 120
_REPORT_POLL = 2

# They keep the cost of a preemption in a large cluster near kube-scheduler's.
_CHECKS_PER_POD = 24
_CHECKS_PER_GANG = 512
_EXTRA_CHECKS_AMONG_FEW = 400


class DefaultPreemptionArgs(Part, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, msgspec.Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, msgspec.Meta(ge=0)] = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError(
                "minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0"
            )


class DefaultPreemption(PostFilterPlugin):
    Args = DefaultPreemptionArgs
    watches = (DISRUPTION_BUDGET,)

    def __init__(self, args: DefaultPreemptionArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._backoff = Backoff()
        self._hopeless = HopelessNodes()
        self._patient_until: LRUCache[str, float] = LRUCache(8192)
        self._budgets: tuple[int, dict[str, list[DisruptionBudget]]] = (-1, {})

    def hints(self) -> Iterable[Hint]:
        return ()

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Nomination | Status:
        if reason := self._ineligible(pod, diagnosis):
            return Status.unschedulable(f"preemption: not eligible due to {reason}.")
        nodes = self.handle.nodes
        helpful = diagnosis.resolvable & ~self._vetoed(diagnosis)
        eligible = helpful & (nodes.column(LOWEST_PRIORITY) < pod.priority)
        helpful_count, eligible_count = np.count_nonzero(helpful), np.count_nonzero(eligible)
        reasons = Counter(
            {_NOT_HELPFUL: len(nodes) - helpful_count, _NO_VICTIMS: helpful_count - eligible_count}
        )
        if eligible_count and (found := self._preempt(state, pod, diagnosis, eligible, reasons)):
            return found
        return Nomination("", message=f"preemption: {nodes_message(len(nodes), +reasons)}")

    def _ineligible(self, pod: Pod, diagnosis: Diagnosis) -> str | None:
        handle = self.handle
        never = pod.spec.preemption_policy == "Never"
        if diagnosis.pre_filter and (handle.nominated_node(pod) or not never):
            return None  # No node is helpful, so its nomination is withdrawn.
        if never:
            return "preemptionPolicy=Never"
        if awaits_room(handle, pod):
            node = handle.nodes.find(handle.nominated_node(pod))
            if node and diagnosis.resolvable[node.row]:
                if any(other.terminating for other in node.pods):
                    return "a terminating pod on the nominated node"
                return "a topology report that is due from the nominated node"
        if (at := self._backoff.retry_at(pod, handle.nodes, handle.now())) > handle.now():
            handle.activate([pod], at=at)
            return "a backoff, since its last preemption did not get it a place"
        return None

    def _vetoed(self, diagnosis: Diagnosis) -> Mask:
        vetoed = np.zeros(len(diagnosis.resolvable), bool)
        if vetoes := self.handle.preemption_vetoes():
            for refusal in diagnosis.refusals:
                vetoed[refusal.rows] |= refusal.plugin in vetoes
        return vetoed

    def _preempt(
        self,
        state: CycleState,
        pod: Pod,
        diagnosis: Diagnosis,
        eligible: Mask,
        reasons: Counter[str],
    ) -> Nomination | None:
        """If no node will do, `reasons` is told why."""
        handle, now = self.handle, self.handle.now()
        plan = Plan(
            handle,
            self._fresh_budgets(),
            await_reports=now < self._patient_until.get(pod.uid, math.inf),
        )
        leader = self._preemptor(pod, state)
        prospects = self._prospects(leader, eligible, refused_as_is=True)
        possible = len(prospects.rows)
        if not self._place_leader(plan, leader, prospects):
            reasons[_UNREPORTED] = len(plan.unreported)
            reasons[_NO_SET] = possible - len(plan.unreported)
            for resource, count in prospects.insufficient.items():
                reasons["Too many pods" if resource == PODS else f"Insufficient {resource}"] = count
            nomination = None
        else:
            known = {_likeness(pod): prospects}
            nomination = self._with_companions(plan, state, ~self._vetoed(diagnosis), known)
        if nomination and nomination.node:
            self._patient_until.pop(pod.uid, None)
            for member, name in plan.places:
                if node := handle.nodes.find(name):
                    self._backoff.record(member, node)
        elif plan.unreported:
            self._patient_until.setdefault(pod.uid, now + _REPORT_PATIENCE)
            handle.activate([pod], at=now + _REPORT_POLL)
        return nomination

    def _place_leader(self, plan: Plan, leader: Preemptor, prospects: Prospects) -> bool:
        handle = self.handle
        effort = self._effort(prospects)
        if any(
            name not in leader.state.skipped and handle.enabled(name, "filter")
            for name in _BEYOND_THE_NODE
        ):
            return plan.place(leader, prospects, effort)
        kind = kind_of(leader.pod, handle.now())
        prospects.drop(self._hopeless.mask(kind, handle.nodes))
        placed = plan.place(leader, prospects, effort)
        # Nominations come and go without a change to their node.
        if rows := [r for r in plan.hopeless if not handle.nominated_pods(handle.nodes[r].name)]:
            self._hopeless.add(kind, handle.nodes, rows)
        return placed

    def _with_companions(
        self, plan: Plan, state: CycleState, allowed: Mask, known: dict[Hashable, Prospects]
    ) -> Nomination:
        """Nobody is evicted unless every companion has a place too."""
        companions = [pod for pod in state.companions() if not awaits_room(self.handle, pod)]
        checks = min(_CHECKS_PER_POD, _CHECKS_PER_GANG // max(1, len(companions)))
        for pod in companions:
            own_state, status = self.handle.pre_filter(pod)
            if status.ok:
                member, likeness = self._preemptor(pod, own_state), _likeness(pod)
                if likeness not in known:
                    among = allowed & self._open_to(pod)
                    known[likeness] = self._prospects(member, among, refused_as_is=False)
                effort = Effort(self.args.min_candidate_nodes_absolute, checks, checks)
                if plan.place(member, known[likeness], effort):
                    continue
            fit = f"only {len(plan.places)} of the {len(companions) + 1} pods"
            return Nomination(
                "", message=f"preemption: it would make room for {fit} that its gang lacks."
            )
        (_, node), *others = plan.places
        return Nomination(node, plan.victims, companions=tuple(others))

    def _preemptor(self, pod: Pod, state: CycleState) -> Preemptor:
        priority = FREE.top_priority if pod.spec.preemption_policy == "Never" else pod.priority
        if not self.handle.enabled("NodeResourcesFit", "filter"):
            return Preemptor(pod, state, priority, {})
        elsewhere = self.handle.accounted_resources()
        requests = {name: amount for name, amount in pod.requests.items() if name not in elsewhere}
        return Preemptor(pod, state, priority, requests | {PODS: 1})

    def _prospects(self, preemptor: Preemptor, among: Mask, *, refused_as_is: bool) -> Prospects:
        nodes = self.handle.nodes.take(np.flatnonzero(among))
        return Prospects(nodes, preemptor.requests, preemptor.priority, refused_as_is=refused_as_is)

    def _open_to(self, pod: Pod) -> Mask:
        """The nodes worth asking the filters about, for a pod that has had no cycle."""
        nodes = self.handle.nodes
        selected = affinity_mask(nodes, pod)
        return ~tainted_mask(nodes, pod) & (True if selected is None else selected)

    def _effort(self, prospects: Prospects) -> Effort:
        """Among so few nodes that kube-scheduler would look at all, the cheapest is found."""
        count, absolute = len(prospects.rows), self.args.min_candidate_nodes_absolute
        if count <= absolute:
            return Effort(count, math.inf, _EXTRA_CHECKS_AMONG_FEW)
        share = count * self.args.min_candidate_nodes_percentage // 100
        return Effort(max(share, absolute), _CHECKS_PER_POD, _CHECKS_PER_POD)

    def _fresh_budgets(self) -> Budgets:
        store = self.handle.store(DISRUPTION_BUDGET)
        if self._budgets[0] != store.version:
            self._budgets = store.version, by_namespace(store)
        return Budgets(self._budgets[1])


def _likeness(pod: Pod) -> Hashable:
    """Equal for members of a gang that can use the same nodes."""
    spec = pod.spec
    claims = [volume.persistent_volume_claim for volume in spec.volumes]
    wishes = spec.node_selector, spec.affinity, spec.tolerations, [c for c in claims if c]
    return pod.footprint.key, spec.priority, spec.preemption_policy, msgspec.json.encode(wishes)
