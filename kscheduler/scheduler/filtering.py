"""Filter: from all nodes to those worth scoring, or to the reasons why there are none."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kscheduler.api.pod import Pod
from kscheduler.framework.arrays import Mask, Rows
from kscheduler.framework.diagnosis import Diagnosis, Refusal
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.plugin import FilterPlugin
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import Code, Status
from kscheduler.framework.verdict import ALL_PASS, Rejection, Verdict, either
from kscheduler.scheduler.aligners import Objection
from kscheduler.scheduler.answers import Answers, Arrays, signature_of
from kscheduler.scheduler.guard import PluginError, call
from kscheduler.scheduler.pipeline import Pipeline

ENOUGH = 100  # Undecided nodes are settled until this many nodes in all have passed.
LEAST_ASKED = 8  # Even then the most promising are, since one of them may be the best.
_NARROW_BELOW = 0.125  # Once so small a share of the nodes is left, later filters see only those.
_NO_ARRAYS: Arrays = (None, None, None, None)


class _Step(Struct, frozen=True):
    plugin: FilterPlugin
    nodes: Nodes
    open: Mask | None  # The nodes that no earlier plugin had rejected; None stands for all.
    rejected: Mask
    verdict: Verdict | None  # None if the answer was a shared one, which keeps no reasons.


class Screening:
    """One pod's way through the filters, on real nodes."""

    def __init__(
        self, pipeline: Pipeline, answers: Answers, state: CycleState, pod: Pod, nodes: Nodes
    ) -> None:
        self._state, self._pod, self._answers = state, pod, answers
        self._cluster = nodes.cluster
        self.settled: list[int] = []  # The rows that have passed by `filter_node`.
        self._steps: list[_Step] = []
        self._objections: defaultdict[Objection, list[int]] = defaultdict(list)
        # These are over the whole cluster.
        self._fallback: Mask | None = None
        self._unsettled: dict[FilterPlugin, Mask] = {}
        self._promise: NDArray[Any] | None = None
        self._passed = self._run(pipeline, nodes)

    @property
    def last_resorts(self) -> Mask | None:
        return self._fallback

    def candidates(self) -> Iterator[Rows | None]:
        """Batches of feasible rows. Ask for the next only if no node of this one would do.

        None marks a place where the search may be paused.
        """
        nodes, open_ = self._passed
        if self._fallback is None and not self._unsettled:
            rows = nodes.rows if open_ is None else open_.nonzero()[0]
            if len(rows):
                yield rows if open_ is None or nodes is self._cluster else nodes.rows[rows]
            return
        passed = _widen(nodes, np.ones(len(nodes), bool) if open_ is None else open_)
        last = self._fallback
        for tier in [passed] if last is None else [passed > last, passed & last]:
            yield from (rows for rows in self._batches(tier) if rows is None or len(rows))

    def object_to(self, rows: list[int], objection: Objection) -> None:
        """Note the refusal of nodes that had passed the columns."""
        plugin, status = objection
        if status.code is Code.ERROR:
            raise PluginError(f'plugin "{plugin.name}": {status.reason}')
        if rows:
            self._objections[objection] += rows

    def diagnosis(self) -> Diagnosis:
        refusals: list[Refusal] = []
        resolvable = np.ones(len(self._cluster), bool)
        for step in self._steps:
            for nodes, rejection, rows in self._blamed(step):
                final = np.broadcast_to(rejection.unresolvable, len(nodes))[rows]
                resolvable[nodes.rows[rows[final]]] = False
                for reason, part in _reasons(step.plugin, rejection, rows):
                    refusals.append(Refusal(step.plugin.name, reason, nodes.rows[part]))
        for (plugin, status), listed in self._objections.items():
            refusals.append(Refusal(plugin.name, status.reason, np.array(listed, np.intp)))
            resolvable[listed] = status.code is Code.UNSCHEDULABLE
        return Diagnosis(tuple(refusals), resolvable)

    def _run(self, pipeline: Pipeline, nodes: Nodes) -> tuple[Nodes, Mask | None]:
        """Some of the nodes, and which of those have passed; None stands for all."""
        open_, skipped = None, self._state.skipped
        for plugin in pipeline.filter if len(nodes) else ():
            if plugin.name in skipped:
                continue
            verdict, arrays = self._ask(plugin, nodes)
            if verdict is ALL_PASS:
                continue
            rejected, fallback, unsettled, promise = arrays
            if fallback is not None:
                self._fallback = either(self._fallback, _widen(nodes, fallback))
            if unsettled is not None and np.count_nonzero(unsettled):
                self._unsettled[plugin] = _widen(nodes, unsettled)
                if promise is not None:
                    self._promise = _widen(nodes, promise)
            if rejected is not None and np.count_nonzero(rejected):
                self._steps.append(_Step(plugin, nodes, open_, rejected, verdict))
                open_ = ~rejected if open_ is None else open_ > rejected
                if not (left := np.count_nonzero(open_)):
                    break
                if left < _NARROW_BELOW * len(nodes):
                    nodes, open_ = nodes.take(open_.nonzero()[0]), None
        return nodes, open_

    def _ask(self, plugin: FilterPlugin, nodes: Nodes) -> tuple[Verdict | None, Arrays]:
        whole: Verdict | None = None

        def compute(part: Nodes) -> Arrays:
            nonlocal whole
            verdict = call(plugin.filter, self._state, self._pod, part)
            whole = verdict if part is nodes else None
            return _NO_ARRAYS if verdict is ALL_PASS else _arrays(plugin, verdict, len(part))

        if (signature := signature_of(plugin, self._state, self._pod)) is None:
            arrays = compute(nodes)
        else:
            arrays = self._answers.get((plugin, "filter", signature), nodes, compute)
        return whole, arrays

    def _batches(self, tier: Mask) -> Iterator[Rows | None]:
        if not self._unsettled:
            yield tier.nonzero()[0]
            return
        doubtful = tier & np.logical_or.reduce(list(self._unsettled.values()))
        order, batch = doubtful.nonzero()[0], tier > doubtful
        if self._promise is not None and len(order) > LEAST_ASKED:
            order = order[np.argsort(self._promise[order])[::-1]]
        passed = int(np.count_nonzero(batch))
        for asked, row in enumerate(order, 1):
            if asked > 1:
                yield None
            if self._settle(int(row)):
                batch[row], passed = True, passed + 1
                self.settled.append(int(row))
            if passed >= ENOUGH and asked >= LEAST_ASKED:
                yield batch.nonzero()[0]
                batch, passed = np.zeros_like(batch), 0
        yield batch.nonzero()[0]

    def _settle(self, row: int) -> bool:
        for plugin, mask in self._unsettled.items():
            if mask[row]:
                status = call(plugin.filter_node, self._state, self._pod, self._cluster[row])
                if not status.ok:
                    self.object_to([row], (plugin, status))
                    return False
        return True

    def _blamed(self, step: _Step) -> Iterator[tuple[Nodes, Rejection, Rows]]:
        nodes, verdict = step.nodes, step.verdict
        blamed = step.rejected if step.open is None else step.open & step.rejected
        if not blamed.any():
            return
        if verdict is None:
            if not blamed.all():
                nodes, blamed = nodes.take(blamed.nonzero()[0]), blamed[blamed]
            verdict = call(step.plugin.filter, self._state, self._pod, nodes)
        for rejection in verdict.rejections:
            if len(rows := (rejection.mask & blamed).nonzero()[0]):
                yield nodes, rejection, rows


def check_node(pipeline: Pipeline, state: CycleState, pod: Pod, node: Nodes) -> Objection | None:
    """The first objection to a single node, which may be a what-if."""
    unsettled = []
    for plugin in pipeline.filter:
        if plugin.name not in state.skipped:
            verdict = call(plugin.filter, state, pod, node)
            for rejection in verdict.rejections:
                if rejection.mask[0]:
                    reason, _ = _reasons(plugin, rejection, np.zeros(1, np.intp))[0]
                    final = np.any(rejection.unresolvable)
                    return plugin, Status(
                        Code.UNRESOLVABLE if final else Code.UNSCHEDULABLE, reason
                    )
            if verdict.unsettled is not None and verdict.unsettled[0]:
                unsettled.append(plugin)
    for plugin in unsettled:
        if not (status := call(plugin.filter_node, state, pod, node[0])).ok:
            return plugin, status
    return None


def _arrays(plugin: FilterPlugin, verdict: Verdict, size: int) -> Arrays:
    if not isinstance(verdict, Verdict):
        raise PluginError(f'the filter of plugin "{plugin.name}" returned no Verdict')
    masks = (verdict.rejected(), verdict.fallback, verdict.unsettled)
    for mask in masks:
        if mask is not None and (getattr(mask, "shape", None) != (size,) or mask.dtype != bool):
            raise PluginError(f'a mask of plugin "{plugin.name}" is not one boolean a node')
    return (*masks, verdict.promise)


def _reasons(plugin: FilterPlugin, rejection: Rejection, rows: Rows) -> list[tuple[str, Rows]]:
    if isinstance(rejection.reason, str):
        return [(rejection.reason, rows)]
    groups = [(reason, part) for reason, part in rejection.reason(rows) if len(part)]
    return groups or [(f"node(s) didn't satisfy plugin(s) [{plugin.name}]", rows)]


def _widen(nodes: Nodes, array: NDArray[Any]) -> NDArray[Any]:
    if nodes is nodes.cluster:
        return array
    whole = np.zeros(len(nodes.cluster), array.dtype)
    whole[nodes.rows] = array
    return whole
