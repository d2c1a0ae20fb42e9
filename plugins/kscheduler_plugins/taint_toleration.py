from collections.abc import Iterable

import numpy as np

from kscheduler.api.affinity import Taint
from kscheduler.api.node import NODE
from kscheduler.api.pod import Pod
from kscheduler.framework import (
    MAX_SCORE,
    TAINTS,
    Action,
    Change,
    Cluster,
    CycleState,
    FilterPlugin,
    Helps,
    Hint,
    Ints,
    NodeInfo,
    Nodes,
    ScorePlugin,
    Verdict,
    forbidding_taint,
    scale_to_highest,
    tainted_mask,
)

_DISCOURAGES = "PreferNoSchedule"


class TaintToleration(FilterPlugin, ScorePlugin):
    """Keeps pods off nodes whose taints forbid them, and away from those that discourage them."""

    node_local = True

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, (Action.ADD, Action.UPDATE), _taint_lifted)]

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        if not nodes.cluster.memo(_effects, _effects):
            return Verdict.all_pass()
        reason = "node(s) had untolerated taint(s)"
        return Verdict.reject(tainted_mask(nodes, pod), reason, unresolvable=True)

    def explain_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> str | None:
        if not (taint := forbidding_taint(pod, node.node.spec.taints)):
            return None
        return f"the pod does not tolerate {taint.key}={taint.value}:{taint.effect}"

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        """Already scaled: without a signature, `nodes` are all the feasible ones."""
        if _DISCOURAGES not in nodes.cluster.memo(_effects, _effects):
            return nodes.static(_unopposed, _unopposed)

        def discouraging(taints: tuple[Taint, ...] | None) -> int:
            return sum(t.effect == _DISCOURAGES and not pod.tolerates(t) for t in taints or ())

        counts = nodes.static(
            (TaintToleration, pod.spec.tolerations),
            lambda cluster: cluster.coded(TAINTS).map(discouraging, np.int64),
        )
        return scale_to_highest(counts, reverse=True)


def _effects(cluster: Cluster) -> set[str]:
    """Those of all taints that nodes have, or have lately had."""
    return {taint.effect for taints in cluster.coded(TAINTS).values for taint in taints or ()}


def _unopposed(cluster: Cluster) -> Ints:
    return np.full(len(cluster), MAX_SCORE)


def _taint_lifted(change: Change) -> Helps:
    before, after = change.old and change.old.spec.taints, change.new.spec.taints
    return before != after and (
        lambda pod: (
            not forbidding_taint(pod, after)
            and (before is None or bool(forbidding_taint(pod, before)))
        )
    )
