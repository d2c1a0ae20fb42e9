from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from kscheduler.api.affinity import Taint
from kscheduler.api.node import NODE
from kscheduler.api.pod import Pod
from kscheduler.framework import (
    Action,
    Change,
    CycleState,
    FilterPlugin,
    Helps,
    Hint,
    Ints,
    Nodes,
    Rows,
    ScorePlugin,
    Verdict,
    scale_to_highest,
)
from kscheduler.framework.node_selection import TAINTS, forbidding_taint, tainted_mask


class TaintToleration(FilterPlugin, ScorePlugin):
    """Keeps pods off nodes whose taints forbid them, and away from those that discourage them."""

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, (Action.ADD, Action.UPDATE), _taint_lifted)]

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        reasons = partial(_reasons, pod, nodes)
        return Verdict.reject(tainted_mask(nodes, pod), reasons, unresolvable=True)

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        def discouraging(taints: tuple[Taint, ...] | None) -> int:
            return sum(
                t.effect == "PreferNoSchedule" and not pod.tolerates(t) for t in taints or ()
            )

        return nodes.static(
            (TaintToleration, pod.spec.tolerations),
            lambda cluster: cluster.coded(TAINTS).map(discouraging, np.int64),
        )

    def normalize_score(self, state: CycleState, pod: Pod, nodes: Nodes, scores: Ints) -> Ints:
        return scale_to_highest(scores, reverse=True)


def _reasons(pod: Pod, nodes: Nodes, rows: Rows) -> Iterator[tuple[str, Rows]]:
    coded = nodes.coded(TAINTS)
    codes = coded.codes[rows]
    by_taint: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for code in np.unique(codes).tolist():
        if taint := forbidding_taint(pod, coded.values[code]):
            by_taint[taint.key, taint.value].append(code)
    for (key, value), own in by_taint.items():
        yield f"node(s) had untolerated taint {{{key}: {value}}}", rows[np.isin(codes, own)]


def _taint_lifted(change: Change) -> Helps:
    before, after = change.old and change.old.spec.taints, change.new.spec.taints
    return before != after and (
        lambda pod: (
            not forbidding_taint(pod, after)
            and (before is None or bool(forbidding_taint(pod, before)))
        )
    )
