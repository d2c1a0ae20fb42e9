"""The part of the scheduling cycle that changes nothing: from PreFilter to the chosen node."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from kscheduler.api.pod import Pod
from kscheduler.cache.nominations import Nominations
from kscheduler.cache.table import NodeTable
from kscheduler.framework.arrays import Mask, Rows
from kscheduler.framework.diagnosis import Diagnosis, Refusal
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import SUCCESS, Code, Status
from kscheduler.scheduler.answers import Answers
from kscheduler.scheduler.filtering import Objection, Screening, check_node
from kscheduler.scheduler.guard import PluginError, call
from kscheduler.scheduler.held import HeldNodes
from kscheduler.scheduler.pipeline import Pipeline
from kscheduler.scheduler.scoring import Scores, score


@dataclass(slots=True)
class Decision:
    """Its rows hold until the cluster next changes."""

    state: CycleState
    node: NodeInfo | None = None
    scores: Scores | None = None  # None where there was no choice to make.
    diagnosis: Diagnosis | None = None  # Set if there is no node, or if it was asked for.


class Cycle:
    def __init__(self, nodes: NodeTable, nominations: Nominations, random: Random) -> None:
        self._nodes, self._nominations, self._random = nodes, nominations, random
        self._answers = Answers(nodes)
        self._held = HeldNodes(nodes)

    def decide(self, pipeline: Pipeline, pod: Pod, *, explain: bool = False) -> Decision:
        """`explain` gives a diagnosis and scores in any case. Raises PluginError."""
        state, status, plugin = self.pre_filter(pipeline, pod)
        decision = Decision(state)
        if not status.ok:
            refusal = Refusal(plugin, status.reason, self._nodes.rows)
            decision.diagnosis = Diagnosis((refusal,), np.zeros(len(self._nodes), bool), status)
            return decision
        nominated = self._nodes.find(self._nominations.node_of(pod.uid))
        if nominated and not explain:
            self._choose(pipeline, pod, decision, self._one(nominated), explain)
        if not decision.node:
            screening = self._choose(pipeline, pod, decision, self._nodes, explain)
            if explain or not decision.node:
                decision.diagnosis = screening.diagnosis()
        return decision

    def pre_filter(
        self, pipeline: Pipeline, pod: Pod, *, on_behalf: bool = False
    ) -> tuple[CycleState, Status, str]:
        """Ends with the name of the plugin that refused the pod, if one did."""
        state = CycleState()
        state.on_behalf = on_behalf
        for plugin in pipeline.pre_filter:
            status = call(plugin.pre_filter, state, pod, self._nodes)
            if status.code is Code.SKIP:
                state.skipped.add(plugin.name)
            elif status.code is Code.ERROR:
                raise PluginError(f'running pre_filter of plugin "{plugin.name}": {status.reason}')
            elif status.code is not Code.SUCCESS:
                return state, status, plugin.name
        return state, SUCCESS, ""

    def check(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, node: Nodes
    ) -> Objection | None:
        """Nominated pods may never come, so the node must do both with and without them."""
        return self._beside_nominated(pipeline, state, pod, node) or check_node(
            pipeline, state, pod, node
        )

    def _choose(
        self, pipeline: Pipeline, pod: Pod, decision: Decision, nodes: Nodes, explain: bool
    ) -> Screening:
        screening = Screening(pipeline, self._answers, decision.state, pod, nodes)
        for rows in screening.candidates():
            if len(rows) > 1 or explain:
                feasible = self._nodes if len(rows) == len(self._nodes) else self._nodes.take(rows)
                decision.scores = score(pipeline, self._answers, decision.state, pod, feasible)
                totals = decision.scores.total
            else:
                totals = np.zeros(1, np.int64)
            while (best := np.maximum.reduce(totals)) >= 0:
                position = self._any_of((totals == best).nonzero()[0])
                info, state = self._nodes[rows[position]], decision.state
                held = self._held_for_others(pipeline, state, pod, info)
                if not (objection := held or self._last_word(pipeline, state, pod, info)):
                    decision.node = info
                    return screening
                if decision.scores and totals is decision.scores.total:
                    totals = totals.copy()
                screening.object_to([info.row], objection)
                totals[position] = -1
                for like, mask in self._held_too(state, pod, info, held) if held else ():
                    known = mask[rows] & (totals >= 0)
                    screening.object_to(rows[known].tolist(), like)
                    totals[known] = -1
        return screening

    def _any_of(self, positions: Rows) -> int:
        return int(positions[self._random.randrange(len(positions))])

    def _last_word(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, info: NodeInfo
    ) -> Objection | None:
        """The checks that cost too much to make on every feasible node."""
        before = dict(state.annotations), state.zones, state.bind_in_order
        for plugin in pipeline.filter:
            if plugin.name not in state.skipped:
                status = call(plugin.check_winner, state, pod, info)
                if not status.ok:
                    state.annotations, state.zones, state.bind_in_order = before
                    return plugin, status
        return None

    def _held_for_others(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, info: NodeInfo
    ) -> Objection | None:
        if not self._nominations.pods_on(info.name):
            return None
        return self._beside_nominated(pipeline, state, pod, self._one(info))

    def _held_too(
        self, state: CycleState, pod: Pod, info: NodeInfo, objection: Objection
    ) -> Iterator[tuple[Objection, Mask]]:
        """The nodes where this plugin has had such an objection to like pods."""
        plugin, status = objection
        own = self._nodes.find(self._nominations.node_of(pod.uid))  # Other pods are ahead there.
        if info is not own and (signature := call(plugin.signature, state, pod)) is not None:
            masks = self._held.add((plugin, signature, pod.priority), info.row, status)
            for why, mask in masks.items():
                yield (plugin, why), mask & (self._nodes.rows != own.row) if own else mask

    def _beside_nominated(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, node: Nodes
    ) -> Objection | None:
        ahead = self._nominations.ahead_of(pod, node[0].name)
        return check_node(pipeline, state, pod, node.what_if(0, add=ahead)) if ahead else None

    def _one(self, info: NodeInfo) -> Nodes:
        return self._nodes.take(np.array([info.row]))
