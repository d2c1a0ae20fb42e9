"""Says where a plan may look for victims, and how hard."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache, partial

import msgspec
import numpy as np

from kscheduler.api.disruption_budget import DISRUPTION_BUDGET, DisruptionBudget
from kscheduler.api.pod import Pod
from kscheduler.api.pod_group import group_key
from kscheduler.api.quantity import PODS
from kscheduler.framework import Column, CycleState, Handle, Ints, Mask, NodeInfo, awaits_room
from kscheduler.framework.node_selection import affinity_mask, tainted_mask
from kscheduler_plugins.default_preemption.bounds import Prospects, shortfalls, total
from kscheduler_plugins.default_preemption.cost import FREE, Budgets, by_namespace
from kscheduler_plugins.default_preemption.memory import HopelessNodes, SearchedNodes, kind_of
from kscheduler_plugins.default_preemption.plan import Effort, Plan
from kscheduler_plugins.default_preemption.victims import Preemptor, outranking

# The filters whose answer for a node can change while the node does not.
_BEYOND_THE_NODE = (
    "InterPodAffinity",
    "NodeVolumeLimits",
    "PodTopologySpread",
    "VolumeBinding",
    "VolumeRestrictions",
)

# Questions to the filters. They keep a preemption in a large cluster near kube-scheduler's cost.
_CHECKS_PER_POD = 12
_CHECKS_PER_GANG = 512
_CHECKS_PER_SLICE = 400


class Planner:
    def __init__(self, handle: Handle, percentage: int, absolute: int) -> None:
        self._handle, self._percentage, self._absolute = handle, percentage, absolute
        self._hopeless = HopelessNodes()
        self._searched = SearchedNodes()
        self._held_columns = lru_cache(32)(self._held_column)
        self._budgets: tuple[int, dict[str, list[DisruptionBudget]]] = (-1, {})

    def plan(
        self, state: CycleState, pod: Pod, eligible: Mask, allowed: Mask, *, await_reports: bool
    ) -> Plan:
        """The pod goes on one of the `eligible` nodes, and its companions on `allowed` ones."""
        leader = self._preemptor(pod, state)
        prospects = self._prospects(leader, eligible)
        plan = Plan(self._handle, self._fresh_budgets(), prospects.totals, await_reports)
        if self._place_leader(plan, leader, prospects):
            gang = state.companions() if state.companions else ()
            companions = [each for each in gang if not awaits_room(self._handle, each)]
            plan.size += len(companions)
            self._place_companions(plan, companions, allowed, {_likeness(pod): prospects})
        return plan

    def _place_leader(self, plan: Plan, leader: Preemptor, prospects: Prospects) -> bool:
        handle, pod, nodes = self._handle, leader.pod, self._handle.nodes
        effort = self._effort(prospects.totals.sufficient)
        kind = kind_of(pod, handle.now()) if self._judged_node_by_node(leader.state) else None
        if kind and (hopeless := self._hopeless.mask(kind, nodes)) is not None:
            prospects.drop(hopeless)
        prospects.drop(searched := self._searched.pop(pod, nodes))
        placed = plan.place(leader, prospects, effort)
        if plan.put_off:
            searched[[*plan.hopeless, *plan.unreported]] = True
            self._searched.put(pod, searched)
        # On a node with nominated pods, the answer depends on whether this is one of them.
        rows = [row for row in plan.hopeless if not handle.nominated_pods(nodes[row].name)]
        if kind and rows:
            self._hopeless.add(kind, nodes, rows)
        return placed

    def _place_companions(
        self, plan: Plan, pods: Sequence[Pod], allowed: Mask, known: dict[Hashable, Prospects]
    ) -> None:
        checks = min(_CHECKS_PER_POD, _CHECKS_PER_GANG // max(1, len(pods)))
        effort = Effort(self._absolute, checks, checks, in_vain=math.inf)
        for pod in pods:
            state, status = self._handle.pre_filter(pod)
            if not status.ok:
                return
            member, likeness = self._preemptor(pod, state), _likeness(pod)
            if likeness not in known:
                among = allowed & self._open_to(pod)
                known[likeness] = self._prospects(member, among)
            if not plan.place(member, known[likeness], effort):
                return

    def _preemptor(self, pod: Pod, state: CycleState) -> Preemptor:
        priority = FREE.top_priority if pod.spec.preemption_policy == "Never" else pod.priority
        if not self._handle.enabled("NodeResourcesFit", "filter"):
            return Preemptor(pod, state, priority, {})
        elsewhere = self._handle.accounted_resources()
        requests = {name: amount for name, amount in pod.requests.items() if name not in elsewhere}
        return Preemptor(pod, state, priority, requests | {PODS: 1})

    def _prospects(self, preemptor: Preemptor, among: Mask) -> Prospects:
        handle = self._handle
        nodes = handle.nodes if among.all() else handle.nodes.take(np.flatnonzero(among))
        lacking = shortfalls(nodes, preemptor.requests, partial(self._held, preemptor))
        return Prospects(nodes, lacking, preemptor.priority, refused_as_is=preemptor.refused_as_is)

    def _held(self, preemptor: Preemptor, resource: str) -> Ints:
        """Left out, the room made for one pod would look cheapest to all that follow it."""
        handle, pod = self._handle, preemptor.pod
        held = handle.nodes.column(self._held_columns(resource, pod.priority, group_key(pod)))
        if own := handle.nodes.find(handle.nominated_node(pod)):
            held = held.copy()
            held[own.row] = total(preemptor.yields_to(handle.nominated_pods(own.name)), resource)
        return held

    def _held_column(self, resource: str, priority: int, gang: str | None) -> Column:
        def read(node: NodeInfo) -> int:
            nominated = self._handle.nominated_pods(node.name)
            return total(outranking(nominated, priority, gang), resource) if nominated else 0

        return Column(read)

    def _open_to(self, pod: Pod) -> Mask:
        """The nodes worth asking the filters about, for a pod that has had no cycle."""
        nodes = self._handle.nodes
        selected = affinity_mask(nodes, pod)
        return ~tainted_mask(nodes, pod) & (True if selected is None else selected)

    def _judged_node_by_node(self, state: CycleState) -> bool:
        return all(
            name in state.skipped or not self._handle.enabled(name, "filter")
            for name in _BEYOND_THE_NODE
        )

    def _effort(self, count: int) -> Effort:
        """Among so few nodes that kube-scheduler would look at all, the cheapest is found."""
        if count <= self._absolute:
            return Effort(count, math.inf, _CHECKS_PER_SLICE, in_vain=math.inf)
        nodes = max(count * self._percentage // 100, self._absolute)
        return Effort(nodes, _CHECKS_PER_POD, _CHECKS_PER_POD, in_vain=_CHECKS_PER_SLICE)

    def _fresh_budgets(self) -> Budgets:
        store = self._handle.store(DISRUPTION_BUDGET)
        if self._budgets[0] != store.version:
            self._budgets = store.version, by_namespace(store)
        return Budgets(self._budgets[1])


def _likeness(pod: Pod) -> Hashable:
    """Equal for members of a gang that can use the same nodes."""
    spec = pod.spec
    claims = [volume.persistent_volume_claim for volume in spec.volumes]
    wishes = spec.node_selector, spec.affinity, spec.tolerations, [c for c in claims if c]
    return pod.footprint.key, spec.priority, spec.preemption_policy, msgspec.json.encode(wishes)
