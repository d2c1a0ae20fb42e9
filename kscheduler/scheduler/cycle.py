"""The part of the scheduling cycle that changes nothing: from PreFilter to the chosen node."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from kscheduler.api.pod import Pod
from kscheduler.api.pod_group import group_of
from kscheduler.cache.holds import Holds
from kscheduler.cache.table import Table
from kscheduler.framework.arrays import Mask, Rows
from kscheduler.framework.diagnosis import Diagnosis, Refusal
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.plugin import FilterPlugin
from kscheduler.framework.search import Search, finish
from kscheduler.framework.state import Confinement, CycleState
from kscheduler.framework.status import SKIP, SUCCESS, Code, Status
from kscheduler.scheduler.aligners import Objection
from kscheduler.scheduler.answers import Answers
from kscheduler.scheduler.corrections import corrections
from kscheduler.scheduler.filtering import Screening, check_node
from kscheduler.scheduler.fixing import Fixer
from kscheduler.scheduler.guard import PluginError, call, followed
from kscheduler.scheduler.held import HeldNodes
from kscheduler.scheduler.pipeline import Pipeline
from kscheduler.scheduler.scoring import Scores, score
from kscheduler.scheduler.slices import Slicer

_MOST_RECHECKS = 8


@dataclass(slots=True)
class Decision:
    """Its rows hold until the cluster next changes."""

    state: CycleState
    node: NodeInfo | None = None
    scores: Scores | None = None  # None where there was no choice to make.
    diagnosis: Diagnosis | None = None  # Set if there is no node, or if it was asked for.


class Cycle:
    def __init__(
        self,
        nodes: Table,
        holds: Holds,
        random: Random,
        slicer: Slicer,
        turned_away: Callable[[Pod, str], None],
        trial: Container[str] | None = None,
    ) -> None:
        """`trial` makes it a trial's cycle, and has the pods whose holds do not count in it."""
        self._nodes, self._holds, self._random, self._slicer = nodes, holds, random, slicer
        self._trial, self._ignored = trial is not None, () if trial is None else trial
        self._answers = Answers(nodes)
        self._held = HeldNodes(nodes)
        self._turned_away = turned_away

    @property
    def fixer(self) -> Fixer:
        """Not kept: it refers to us, so a trial's arrays would wait for the garbage collector."""
        return Fixer(self._holds, self._state_for, self._turned_away)

    def decide(self, pipeline: Pipeline, pod: Pod, *, explain: bool = False) -> Decision:
        """`explain` gives a diagnosis and scores in any case. Raises PluginError."""
        return finish(self.search(pipeline, pod, explain=explain))

    def search(
        self,
        pipeline: Pipeline,
        pod: Pod,
        *,
        explain: bool = False,
        among: Mask | None = None,
        on_behalf: bool = False,
    ) -> Search[Decision]:
        """A node that was found after a pause is judged again, on the cluster as it is by then."""
        hold = None if explain else self._holds.of(pod.uid)
        first = self._nodes.find(hold.node) if hold else None
        nodes = self._nodes if among is None else self._nodes.take(among.nonzero()[0])
        if first and among is not None and not among[first.row]:
            first = None
        for _ in range(_MOST_RECHECKS):
            pauses = self._slicer.pauses
            decision = yield from self._decide(pipeline, pod, nodes, first, explain, on_behalf)
            if not decision.node or explain or pauses == self._slicer.pauses:
                return decision
            first = decision.node
        raise PluginError("each node that was found had changed by the end of the search")

    def pre_filter(
        self, pipeline: Pipeline, pod: Pod, *, on_behalf: bool = False
    ) -> tuple[CycleState, Status, str]:
        """Ends with the name of the plugin that refused the pod, if one did."""
        return finish(self._pre_filter(pipeline, pod, on_behalf))

    def check(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, node: Nodes
    ) -> Objection | None:
        """All that a single node must pass, but for `check_winner`. The state is only read."""
        objection = self.fixer.crowds_holders(pipeline, state, pod, node)
        if objection := objection or check_node(pipeline, state, pod, node):
            return objection
        if pipeline.strikes_placements(state) or self._holds.on(node[0].name):
            choice = self.fixer.choose(pipeline, state, pod, node)
            return choice if isinstance(choice, tuple) else None
        return None

    def feasible(self, pipeline: Pipeline, pod: Pod, among: Mask | None) -> Search[Mask]:
        state, status, _ = yield from self._pre_filter(pipeline, pod, True)
        nodes, mask = self._nodes, np.zeros(len(self._nodes), bool)
        some = nodes if among is None else nodes.take(among.nonzero()[0])
        if status.ok:
            for rows in Screening(pipeline, self._answers, state, pod, some).candidates():
                if rows is None:
                    yield
                else:
                    mask[rows] = True
        strikes = pipeline.strikes_placements(state)
        for row in mask.nonzero()[0].tolist():
            if strikes or self._holds.on(nodes[row].name):
                mask[row] = not self.check(pipeline, state, pod, nodes.view_of(nodes[row]))
                yield
        return mask

    def last_resorts(self, pipeline: Pipeline, pod: Pod) -> Search[Mask]:
        state, status, _ = yield from self._pre_filter(pipeline, pod, True)
        screening = status.ok and Screening(pipeline, self._answers, state, pod, self._nodes)
        mask = screening.last_resorts if screening else None
        return np.zeros(len(self._nodes), bool) if mask is None else mask

    def _decide(
        self,
        pipeline: Pipeline,
        pod: Pod,
        nodes: Nodes,
        first: NodeInfo | None,
        explain: bool,
        on_behalf: bool,
    ) -> Search[Decision]:
        state, status, plugin = yield from self._pre_filter(pipeline, pod, on_behalf)
        decision = Decision(state)
        if not status.ok:
            refusal = Refusal(plugin, status.reason, self._nodes.rows)
            decision.diagnosis = Diagnosis((refusal,), np.zeros(len(self._nodes), bool), status)
            return decision
        confinement = state.confinement if nodes is self._nodes else None
        if first and (not confinement or first.row in confinement.tiers[0]):
            alone = self._nodes.take(np.array([first.row]))
            yield from self._choose(pipeline, pod, decision, alone, explain)
        if decision.node:
            return decision
        for tier in map(nodes.take, confinement.tiers) if confinement else (nodes,):
            screening = yield from self._choose(pipeline, pod, decision, tier, explain)
            if decision.node:
                break
        if explain or not decision.node:
            diagnosis = screening.diagnosis()
            decision.diagnosis = _confined(diagnosis, confinement) if confinement else diagnosis
        return decision

    def _pre_filter(
        self, pipeline: Pipeline, pod: Pod, on_behalf: bool
    ) -> Search[tuple[CycleState, Status, str]]:
        state = CycleState()
        state.on_behalf, state.trial = on_behalf, on_behalf or self._trial
        state.ignored_holds = self._ignored
        for plugin in pipeline.pre_filter:
            status = call(plugin.pre_filter, state, pod, self._nodes)
            if not isinstance(status, Status):
                status = yield from followed(plugin.pre_filter, status)
            if status.code is SKIP.code:  # Faster to read than an Enum's member.
                state.skipped.add(plugin.name)
            elif status.code is Code.ERROR:
                raise PluginError(f'running pre_filter of plugin "{plugin.name}": {status.reason}')
            elif not status.ok:
                return state, status, plugin.name
        pipeline.aligners.mark(state, pod, self._nodes)
        return state, SUCCESS, ""

    def _state_for(self, pipeline: Pipeline, pod: Pod) -> CycleState | None:
        """A holder that a plugin cannot judge must not fail the attempts of other pods."""
        try:
            state, status, _ = self.pre_filter(pipeline, pod, on_behalf=True)
        except PluginError:
            return None
        return state if status.ok else None

    def _choose(
        self, pipeline: Pipeline, pod: Pod, decision: Decision, nodes: Nodes, explain: bool
    ) -> Search[Screening]:
        state, pauses = decision.state, self._slicer.pauses
        screening = Screening(pipeline, self._answers, state, pod, nodes)
        for rows in screening.candidates():
            if rows is None:
                yield
                continue
            if len(rows) > 1 or explain:
                feasible = self._nodes if len(rows) == len(self._nodes) else self._nodes.take(rows)
                answers = self._answers
                if pauses != self._slicer.pauses:
                    # The state may be out of date by now, so its answers are for no other pod.
                    answers = Answers(self._nodes)
                    # What was costly to filter is costly to score. The answers are kept for below.
                    for row in set(screening.settled).intersection(rows.tolist()):
                        score(pipeline, answers, state, pod, self._nodes.view_of(self._nodes[row]))
                        yield
                decision.scores = score(pipeline, answers, state, pod, feasible)
                totals = decision.scores.total
                if guesses := corrections(pipeline, state, pod, decision.scores):
                    decision.scores, totals = guesses.scores, totals.copy()
            else:
                totals, guesses = np.zeros(1, np.int64), None
            while (best := totals[totals.argmax()]) >= 0:
                position = self._any_of((totals == best).nonzero()[0])
                info = self._nodes[rows[position]]
                if guesses and (loss := guesses.check(position, info)):
                    totals[position] -= loss
                    yield
                    continue
                if not (objection := self._last_word(pipeline, state, pod, info)):
                    decision.node = info
                    return screening
                if decision.scores and totals is decision.scores.total:
                    totals = totals.copy()
                screening.object_to([info.row], objection[:2])
                totals[position] = -1
                shared = objection[2] and pauses == self._slicer.pauses
                for like, mask in self._held_too(state, pod, info, objection[:2]) if shared else ():
                    known = mask[rows] & (totals >= 0)
                    screening.object_to(rows[known].tolist(), like)
                    totals[known] = -1
                yield
        return screening

    def _any_of(self, positions: Rows) -> int:
        return int(positions[self._random.randrange(len(positions))])

    def _last_word(
        self, pipeline: Pipeline, state: CycleState, pod: Pod, info: NodeInfo
    ) -> tuple[FilterPlugin, Status, bool] | None:
        """Ends with whether the pod would not fit beside the node's holders."""
        view = self._nodes.view_of(info)
        if self._holds.on(info.name) and (
            objection := self.fixer.crowds_holders(pipeline, state, pod, view)
        ):
            return *objection, True
        objection = self.fixer.fix(pipeline, state, pod, view)
        return objection and (*objection, False)

    def _held_too(
        self, state: CycleState, pod: Pod, info: NodeInfo, objection: Objection
    ) -> Iterator[tuple[Objection, Mask]]:
        """The nodes where this plugin has had such an objection to like pods."""
        plugin, status = objection
        hold = self._holds.of(pod.uid)
        own = self._nodes.find(hold.node) if hold else None  # Other pods are ahead there.
        if self._trial or info is own or (signature := call(plugin.signature, state, pod)) is None:
            return
        masks = self._held.add((plugin, signature, pod.priority, group_of(pod)), info.row, status)
        for why, mask in masks.items():
            yield (plugin, why), mask & (self._nodes.rows != own.row) if own else mask


def _confined(diagnosis: Diagnosis, confinement: Confinement) -> Diagnosis:
    outside = np.ones(len(diagnosis.resolvable), bool)
    outside[confinement.tiers[-1]] = False
    if not outside.any():
        return diagnosis
    refusal = Refusal(confinement.plugin, confinement.reason, outside.nonzero()[0])
    return Diagnosis((refusal, *diagnosis.refusals), diagnosis.resolvable > outside)
