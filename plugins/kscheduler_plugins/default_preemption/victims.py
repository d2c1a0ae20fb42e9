"""Chooses the victims on one node.

As in kube-scheduler, all pods of lower priority are taken away, and then as many as possible are
spared: those under a disruption budget first, and the more important before the less. Every step
keeps a set that the filters have passed, so the final set has been checked as it is.

Zones add two things. Sparing one pod commits the search to the other zones, so those are tried in
turn. And more room can cause a refusal, so a node that fails with all pods gone may work with some.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice
from time import process_time
from typing import NamedTuple

from kscheduler.api.katalyst import CUSTOM_NODE_RESOURCE
from kscheduler.api.pod import Pod
from kscheduler.api.pod_group import group_key
from kscheduler.api.quantity import PODS, Amounts, is_extended
from kscheduler.api.topology import TOPOLOGY
from kscheduler.framework import CycleState, Handle, NodeInfo, Nodes
from kscheduler_plugins.default_preemption.bounds import request, total
from kscheduler_plugins.default_preemption.cost import Budgets, Cost, by_importance, cost_of

_MOST_ZONES_TRIED = 8
_MOST_SUBSETS_LISTED = 256
# CPU seconds for a node's subsets. With victims in unknown zones, one check can take tens of ms.
_LONGEST_AMONG_SUBSETS = 0.1


@dataclass(frozen=True)
class Preemptor:
    pod: Pod
    state: CycleState
    priority: int  # Victims must be below it.
    requests: Amounts  # What the node's totals must have room for.

    @property
    def refused_as_is(self) -> bool:
        """Whether the cycle has found that every node needs a victim."""
        return not self.state.on_behalf

    def yields_to(self, nominated: Iterable[Pod]) -> list[Pod]:
        """Those whose room it surely may not take."""
        others = (other for other in nominated if other.uid != self.pod.uid)
        return outranking(others, self.pod.priority, group_key(self.pod))


def outranking(nominated: Iterable[Pod], priority: int, gang: str | None) -> list[Pod]:
    """The room of a pod's own gang may be planned anew."""
    return [p for p in nominated if p.priority >= priority and not (gang and group_key(p) == gang)]


class Choice(NamedTuple):
    cost: Cost
    victims: tuple[Pod, ...]


def may_be_aligned(pod: Pod, node: NodeInfo) -> bool:
    reported = TOPOLOGY in node.objects or CUSTOM_NODE_RESOURCE in node.objects
    return reported and (pod.guaranteed or any(map(is_extended, pod.requests)))


class VictimSearch:
    """`view` is the one node, perhaps with other members of a gang already planned onto it."""

    def __init__(self, handle: Handle, preemptor: Preemptor, view: Nodes, budgets: Budgets) -> None:
        self._handle, self._preemptor, self._view = handle, preemptor, view
        self._node = node = view[0]
        lower = by_importance(_evictable(node, preemptor))
        self._protected = budgets.protected(lower)
        self._pool = sorted(lower, key=lambda pod: pod.uid not in self._protected)
        held = preemptor.yields_to(handle.nominated_pods(node.name))
        self._lacking = _lacking(node, preemptor.requests, _without(held, node.supposed))
        self._answers: dict[frozenset[str], bool] = {}

    @property
    def checks(self) -> int:
        """How often the filters were asked."""
        return len(self._answers)

    def estimate(self) -> Cost:
        """The cost if nothing but the node's totals mattered."""
        return cost_of(self._by_totals(self._pool), self._protected)

    def choose(self, extra_checks: int) -> Choice | None:
        """`extra_checks` may be spent on a node that fails with all its lower pods gone."""
        aligned = may_be_aligned(self._preemptor.pod, self._node)
        victims = self._fewest(self._pool)
        if victims is None and aligned:
            victims = self._among_subsets(self.checks + extra_checks)
        if victims is None:
            return None
        options = [victims, *self._in_other_zones(victims)] if aligned else [victims]
        best = min(options, key=lambda option: cost_of(option, self._protected))
        return Choice(cost_of(best, self._protected), tuple(by_importance(best)))

    def _fewest(self, pool: list[Pod]) -> list[Pod] | None:
        # Where totals are all that matters, this is the answer, and one check proves it.
        if self._fits(guess := self._by_totals(pool)):
            return guess
        return self._spare(pool, pool) if self._fits(pool) else None

    def _by_totals(self, pool: list[Pod]) -> list[Pod]:
        slack = {
            resource: total(pool, resource) - short for resource, short in self._lacking.items()
        }
        victims = []
        for pod in pool:
            after = {resource: left - request(pod, resource) for resource, left in slack.items()}
            if min(after.values(), default=0) < 0:
                victims.append(pod)
            else:
                slack = after
        return victims

    def _spare(self, victims: list[Pod], pods: list[Pod]) -> list[Pod]:
        """The victims, less as many of `pods` as can stay. Halving saves a check for each pod."""
        if self._fits(rest := _without(victims, pods)):
            return rest
        if len(pods) == 1:
            return victims
        half = len(pods) // 2
        return self._spare(self._spare(victims, pods[:half]), pods[half:])

    def _in_other_zones(self, victims: list[Pod]) -> Iterator[list[Pod]]:
        """Other sets that work, each sparing the aligned victims of those before it."""
        pool = self._pool
        if self._protected.isdisjoint(pod.uid for pod in victims):
            if len(victims) <= 1:
                return
            top = max(pod.priority for pod in victims)
            pool = [pod for pod in pool if pod.priority <= top]
        for _ in range(_MOST_ZONES_TRIED - 1):
            spared = [pod for pod in victims if may_be_aligned(pod, self._node)]
            pool = _without(pool, spared)
            if not spared or (others := self._fewest(pool)) is None:
                return
            yield (victims := others)

    def _among_subsets(self, last_check: int) -> list[Pod] | None:
        aligned = [pod for pod in self._pool if may_be_aligned(pod, self._node)]
        end = process_time() + _LONGEST_AMONG_SUBSETS
        for spared in islice(_ways_to_spare(aligned), _MOST_SUBSETS_LISTED):
            if self.checks >= last_check or process_time() > end:
                break
            if self._fits(victims := _without(self._pool, spared)):
                return self._spare(victims, victims)
        return None

    def _fits(self, victims: Sequence[Pod]) -> bool:
        if not victims and self._preemptor.refused_as_is:
            return False
        for resource, short in self._lacking.items():
            if total(victims, resource) < short:
                return False
        key = frozenset(pod.uid for pod in victims)
        if key not in self._answers:
            without = self._view.what_if(0, remove=victims)
            status = self._handle.check(self._preemptor.state, self._preemptor.pod, without)
            self._answers[key] = status.ok
        return self._answers[key]


def _evictable(node: NodeInfo, preemptor: Preemptor) -> list[Pod]:
    lower = [pod for pod in node.pods if pod.spec.priority < preemptor.priority]
    if gang := group_key(preemptor.pod):
        lower = [pod for pod in lower if group_key(pod) != gang]
    return _without(lower, node.supposed)


def _lacking(node: NodeInfo, requests: Amounts, held: Sequence[Pod]) -> dict[str, int]:
    """`bounds.shortfalls`, for one node."""
    lacking = {}
    for resource, wanted in requests.items():
        used = node.pod_count if resource == PODS else node.requested.get(resource, 0)
        used += total(held, resource)
        if 0 < (allocatable := node.node.allocatable.get(resource, 0)) < used + wanted:
            lacking[resource] = used + wanted - allocatable
    return lacking


def _ways_to_spare(pods: list[Pod]) -> Iterator[Sequence[Pod]]:
    """Every subset. Those come first that evict one pod, the least important, or all but one."""
    return chain(
        (_without(pods, [pod]) for pod in reversed(pods)),
        (pods[:count] for count in reversed(range(1, len(pods)))),
        *(combinations(pods, count) for count in range(1, len(pods) + 1)),
    )


def _without(pods: list[Pod], others: Iterable[Pod]) -> list[Pod]:
    uids = {pod.metadata.uid for pod in others}
    return [pod for pod in pods if pod.metadata.uid not in uids]
