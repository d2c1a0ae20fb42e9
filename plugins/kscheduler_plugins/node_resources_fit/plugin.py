from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np
from propcache import cached_property

from kscheduler.api.device_class import DEVICE_CLASS
from kscheduler.api.meta import Part
from kscheduler.api.node import NODE
from kscheduler.api.pod import POD, Pod
from kscheduler.api.quantity import (
    CPU,
    LARGEST,
    MEMORY,
    PODS,
    ZONE_TOKEN,
    Amounts,
    is_extended,
    render,
)
from kscheduler.framework import (
    Action,
    Change,
    Column,
    CycleState,
    FilterPlugin,
    Handle,
    Helps,
    Hint,
    Ints,
    NodeInfo,
    Nodes,
    ScorePlugin,
    Verdict,
    scored,
)
from kscheduler_plugins.node_resources_fit.strategies import (
    ScoringStrategy,
    allocated,
    by_shape,
    least_allocated,
    most_allocated,
)

_NONE = frozenset[str]()
_NEVER_SERVED = frozenset((CPU, MEMORY))
_NO_TOKENS = f"node(s) had no agent serving enough {ZONE_TOKEN}"


class NodeResourcesFitArgs(Part, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy()

    def __post_init__(self) -> None:
        for group in self.ignored_resource_groups:
            if "/" in group:
                raise ValueError(f"the ignored resource group {group!r} may not contain '/'")


class NodeResourcesFit(FilterPlugin, ScorePlugin):
    """Checks a pod's requests against what the node as a whole has left, and scores its use."""

    Args = NodeResourcesFitArgs
    args: NodeResourcesFitArgs

    def __init__(self, args: NodeResourcesFitArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        strategy = args.scoring_strategy
        self._strategy = most_allocated if strategy.type == "MostAllocated" else least_allocated
        if strategy.type == "RequestedToCapacityRatio" and strategy.requested_to_capacity_ratio:
            self._strategy = partial(by_shape, strategy.requested_to_capacity_ratio.table())

    def hints(self) -> Iterable[Hint]:
        return [
            Hint(NODE, (Action.ADD, Action.UPDATE), self._node_grew),
            Hint(POD, (Action.UPDATE, Action.DELETE), self._room_freed),
            Hint(DEVICE_CLASS, (Action.ADD, Action.UPDATE), self._class_changed),
        ]

    def signature(self, state: CycleState, pod: Pod) -> Hashable:
        served = self._served(pod)
        return (pod.footprint.key, served) if served else pod.footprint.key

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        wanted, few = self._checked(pod), nodes.few
        verdict = Verdict.all_pass()
        if tokens := pod.footprint.tokens:
            lacking = nodes.column(_FREE_TOKENS) < tokens
            verdict = Verdict.reject(lacking, _NO_TOKENS, unresolvable=True)
        if few and not [short for node in few for short in _shortages(node, wanted)]:
            return verdict
        verdict &= Verdict.reject(nodes.column(_FULL), "Too many pods")
        served = self._served(pod)
        for name, amount in wanted:
            allocatable = nodes.allocatable(name)
            short = allocatable - nodes.requested(name) < amount
            if name in served:
                short &= allocatable > 0
            if np.count_nonzero(short):
                too_small = allocatable < amount
                verdict &= Verdict.reject(short, f"Insufficient {name}", unresolvable=too_small)
        return verdict

    def counted_requests(self, pod: Pod) -> Amounts:
        served = self._served(pod)
        return {name: n for name, n in self._checked(pod) if name not in served} | {PODS: 1}

    def explain_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> str | None:
        return (
            "; ".join(_told(node, *s) for s in _shortages(node, self._checked_on(node, pod)))
            or None
        )

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        strategy = self.args.scoring_strategy
        resources = scored(pod, strategy.resources, floored=True)
        if nodes.few and strategy.type != "RequestedToCapacityRatio":
            return allocated(resources, nodes.few, most=strategy.type == "MostAllocated")
        return self._strategy([resource.on_all(nodes) for resource in resources], len(nodes))

    @cached_property
    def _ignored(self) -> frozenset[str]:
        return self.handle.accounted_resources().union(self.args.ignored_resources)

    def _checked(self, pod: Pod) -> Iterable[tuple[str, int]]:
        ignored, groups = self._ignored, self.args.ignored_resource_groups
        if not groups and ignored.isdisjoint(pod.footprint.requests):
            return pod.footprint.requests.items()
        return [
            (name, amount)
            for name, amount in pod.requests.items()
            if not (is_extended(name) and (name in ignored or name.partition("/")[0] in groups))
        ]

    def _served(self, pod: Pod) -> frozenset[str]:
        """Those that another filter provides where the node lists none, as DRA does."""
        plain = _NEVER_SERVED.issuperset(pod.footprint.requests)
        return _NONE if plain else self.handle.served_resources(pod)

    def _checked_on(self, node: NodeInfo, pod: Pod) -> Iterable[tuple[str, int]]:
        served, listed = self._served(pod), node.node.allocatable
        return [each for each in self._checked(pod) if each[0] not in served or listed.get(each[0])]

    def _node_grew(self, change: Change) -> Helps:
        before = change.old.allocatable if change.old else {}
        grew = any(amount > before.get(name, 0) for name, amount in change.new.allocatable.items())
        grew |= change.old is not None and change.old.tokens != change.new.tokens
        return grew and partial(self._might_fit, change.node)

    def _class_changed(self, change: Change) -> Helps:
        return lambda pod: bool(self._served(pod))

    def _room_freed(self, change: Change) -> Helps:
        old, new = change.old, change.new
        freed = old is not None and (
            change.action is Action.DELETE
            or any(amount > new.requests.get(name, 0) for name, amount in old.requests.items())
        )
        return freed and partial(self._might_fit, change.node)

    def _might_fit(self, node: NodeInfo | None, pod: Pod) -> bool:
        """At once, or in the place of pods of lower priority."""
        if node is None:
            return False
        lower = [other for other in node.pods if other.priority < pod.priority]
        return not _shortages(
            node.what_if(remove=lower) if lower else node, self._checked_on(node, pod)
        )


def _free_tokens(node: NodeInfo) -> int:
    """The kubelet passes over an extended resource that its node does not list."""
    if (listed := node.node.tokens) is None:
        return LARGEST
    return listed - sum([pod.footprint.tokens for pod in node.pods])


def _is_full(node: NodeInfo) -> bool:
    return node.pod_count >= node.node.allocatable.get(PODS, 0)


_FREE_TOKENS = Column(_free_tokens)
_FULL = Column(_is_full, bool)


def _shortages(node: NodeInfo, wanted: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    allocatable, requested = node.node.allocatable, node.requested
    short = [(PODS, 1)] if _is_full(node) else []
    for name, amount in wanted:
        if amount > allocatable.get(name, 0) - requested.get(name, 0):
            short.append((name, amount))
    return short


def _told(node: NodeInfo, name: str, amount: int) -> str:
    whole = node.node.allocatable.get(name, 0)
    if name == PODS:
        return f"the node takes {whole} pods at most"
    left = whole - node.requested.get(name, 0)
    wanted, rest, of = (render(name, max(0, n)) for n in (amount, left, whole))
    return f"the pod wants {wanted} {name}, and the node has {rest} of {of} left"
