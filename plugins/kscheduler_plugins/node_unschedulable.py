from collections.abc import Iterable

from kscheduler.api.affinity import Taint
from kscheduler.api.node import NODE
from kscheduler.api.pod import Pod
from kscheduler.framework import (
    Action,
    Change,
    Cluster,
    CycleState,
    FilterPlugin,
    Hint,
    Nodes,
    Verdict,
)

CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeUnschedulable(FilterPlugin):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    node_local = True

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, (Action.ADD, Action.UPDATE), _opened)]

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        if not nodes.cluster.memo(_any_cordoned, _any_cordoned) or pod.tolerates(CORDON):
            return Verdict.all_pass()
        return Verdict.reject(nodes.unschedulable, "node(s) were unschedulable", unresolvable=True)


def _any_cordoned(cluster: Cluster) -> bool:
    return bool(cluster.unschedulable.any())


def _opened(change: Change) -> bool:
    return not change.new.spec.unschedulable and (not change.old or change.old.spec.unschedulable)
