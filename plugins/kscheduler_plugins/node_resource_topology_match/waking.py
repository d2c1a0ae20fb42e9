"""Queueing hints: which changes may help a pod that the plugin refused.

Most reports confirm what the ledger already held, and wake nobody. Room that shrinks wakes nobody
either, but for the few pods that were refused for where their earlier containers would land.
"""

from collections.abc import Callable
from functools import partial

from cachetools import LRUCache

from kscheduler.api.node import NODE
from kscheduler.api.pod import POD, Pod
from kscheduler.api.topology import TOPOLOGY
from kscheduler.framework import Action, Change, Helps, Hint, NodeInfo
from kscheduler.numa.kubelet.demand import demand_of
from kscheduler.numa.kubelet.node import SINGLE_NUMA_NODE
from kscheduler.numa.ledger.derivation import Ledger
from kscheduler.numa.ledger.tenant import has_started
from kscheduler_plugins.node_resource_topology_match.rules import Request
from kscheduler_plugins.node_resource_topology_match.tracking import HISTORY, ledger_of

_MOST_NODES = 8192
_MOST_REQUESTS = 16

Accepts = Callable[[Pod, NodeInfo], bool]


class Waker:
    def __init__(self, accepts: Accepts, checks: Callable[[Ledger], bool]) -> None:
        """`checks` says whether the profile heeds the model on a node, whatever the pod."""
        self._accepts, self._checks = accepts, checks
        self._near_misses: LRUCache[str, dict[Request, Pod]] = LRUCache(_MOST_NODES)

    def hints(self) -> list[Hint]:
        return [
            Hint(NODE, (Action.ADD, Action.TIMER), self._ask_each),
            Hint(NODE, (Action.UPDATE,), self._node_updated),
            Hint(TOPOLOGY, (Action.ADD, Action.UPDATE, Action.DELETE), self._reported),
            Hint(POD, (Action.DELETE,), self._pod_left),
            Hint(POD, (Action.ADD, Action.UPDATE), self._pod_changed),
        ]

    def note_near_miss(self, request: Request, pod: Pod, node: NodeInfo) -> None:
        """Any change on the node may help this pod, even one that leaves less room."""
        misses = self._near_misses.setdefault(node.name, {})
        misses[request] = misses.pop(request, pod)
        if len(misses) > _MOST_REQUESTS:
            del misses[next(iter(misses))]

    def _ask_each(self, change: Change) -> Helps:
        node = change.node
        if not node or node.row < 0:
            return False
        ledger = ledger_of(node)
        if not ledger or not self._checks(ledger):
            return partial(self._accepts, node=node)
        confined = ledger.kubelet.policy == SINGLE_NUMA_NODE
        rows = zip(ledger.kubelet.supplies, ledger.most, strict=True)
        most = {s.name: max(row) if confined and not s.others else sum(row) for s, row in rows}

        def helps(pod: Pod) -> bool:
            for need in demand_of(pod).needs:
                for name, amount in need.amounts:
                    if amount > most.get(name, amount):
                        return False
            return self._accepts(pod, node)

        return helps

    def _node_updated(self, change: Change) -> Helps:
        old, new = change.old, change.new
        same = (old.labels, old.status.allocatable, old.status.capacity, old.status.node_info) == (
            new.labels,
            new.status.allocatable,
            new.status.capacity,
            new.status.node_info,
        )
        return False if same else self._ask_each(change)

    def _reported(self, change: Change) -> Helps:
        if (node := change.node) and (ledger := ledger_of(node)):
            history = node.memory(HISTORY)
            if (
                history.reading
                and history.reading.former_outlook == ledger.outlook
                and not history.lessons
            ):
                return False
        return self._ask_each(change)

    def _pod_left(self, change: Change) -> Helps:
        if demand_of(change.old or change.new) or (
            change.node and change.node.memory(HISTORY).lessons
        ):
            return self._ask_each(change)
        return False

    def _pod_changed(self, change: Change) -> Helps:
        node, pod = change.node, change.new
        if not node or not (demand := demand_of(pod)):
            return False
        if change.old and pod.status != change.old.status:
            # Its admission may end a trial, and the end of its init containers frees memory.
            history = node.memory(HISTORY)
            if history.lessons or (
                demand.passing and has_started(pod) and not has_started(change.old)
            ):
                return self._ask_each(change)
        misses = self._near_misses.get(node.name, {})
        if helped := [request for request, like in misses.items() if self._accepts(like, node)]:
            for request in helped:
                del misses[request]
            return self._ask_each(change)
        return False
