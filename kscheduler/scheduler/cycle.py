"""The part of the scheduling cycle that changes nothing: from PreFilter to the chosen node."""

from collections.abc import Hashable
from dataclasses import dataclass
from random import Random

import numpy as np
from cachetools import LRUCache

from kscheduler.api.pod import Pod
from kscheduler.cache.nominations import Nominations
from kscheduler.cache.table import NodeTable
from kscheduler.framework.arrays import Rows
from kscheduler.framework.diagnosis import Diagnosis, Refusal
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.plugin import FilterPlugin
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import SUCCESS, Code, Status
from kscheduler.scheduler.answers import Answers
from kscheduler.scheduler.filtering import Objection, Screening, check_node
from kscheduler.scheduler.guard import PluginError, call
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
        self._held: LRUCache[Hashable, dict[tuple[FilterPlugin, Hashable], Status]] = LRUCache(4096)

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
                info = self._nodes[rows[position]]
                if not (objection := self._last_word(pipeline, decision.state, pod, info)):
                    decision.node = info
                    return screening
                screening.object_to(info.row, objection)
                if decision.scores and totals is decision.scores.total:
                    totals = totals.copy()
                totals[position] = -1
        return screening

    def _any_of(self, positions: Rows) -> int:
        return int(positions[self._random.randrange(len(positions))])

    def _last_word(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, info: NodeInfo
    ) -> Objection | None:
        """The checks that cost too much to make on every feasible node."""
        if objection := self._held_for_others(pipeline, state, pod, info):
            return objection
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
        """In a burst of preemptors, each meets the nodes emptied for the others: remember those."""
        if not (ahead := self._nominations.ahead_of(pod, info.name)):
            return None
        key = (pipeline, info, info.version, *[other.uid for other in ahead])
        for (plugin, signature), status in self._held.get(key, {}).items():
            if plugin.name not in state.skipped and signature == call(plugin.signature, state, pod):
                return plugin, status
        objection = self._beside_nominated(pipeline, state, pod, self._one(info))
        if objection and (signature := call(objection[0].signature, state, pod)) is not None:
            self._held.setdefault(key, {})[objection[0], signature] = objection[1]
        return objection

    def _beside_nominated(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, node: Nodes
    ) -> Objection | None:
        ahead = self._nominations.ahead_of(pod, node[0].name)
        return check_node(pipeline, state, pod, node.what_if(0, add=ahead)) if ahead else None

    def _one(self, info: NodeInfo) -> Nodes:
        return self._nodes.take(np.array([info.row]))
