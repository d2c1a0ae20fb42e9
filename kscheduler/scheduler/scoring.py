"""PreScore, Score and NormalizeScore."""

from typing import NamedTuple

import numpy as np

from kscheduler.api.pod import Pod
from kscheduler.framework.arrays import Ints, Rows
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.plugin import ScorePlugin
from kscheduler.framework.scores import MAX_SCORE
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import Code
from kscheduler.scheduler.answers import Answers, Arrays
from kscheduler.scheduler.guard import PluginError, call
from kscheduler.scheduler.pipeline import Pipeline


class Scores(NamedTuple):
    rows: Rows  # In the whole cluster. The arrays below have one entry for each.
    total: Ints
    by_plugin: dict[str, Ints]  # Weighted.


def score(
    pipeline: Pipeline, answers: Answers, state: CycleState, pod: Pod, nodes: Nodes
) -> Scores:
    skipped = set()
    for preparer in pipeline.pre_score:
        status = call(preparer.pre_score, state, pod, nodes)
        if status.code is Code.SKIP:
            skipped.add(preparer.name)
        elif status.code is not Code.SUCCESS:
            raise PluginError(f'running pre_score of plugin "{preparer.name}": {status.reason}')
    total = np.zeros(len(nodes), np.int64)
    by_plugin = {}
    for plugin in pipeline.score:
        if plugin.name not in skipped:
            raw = _raw(plugin, answers, state, pod, nodes)
            final = _checked(plugin, call(plugin.normalize_score, state, pod, nodes, raw), nodes)
            if final.view(np.uint64).max() > MAX_SCORE:  # Negative ones too.
                raise PluginError(f'a score of plugin "{plugin.name}" is not from 0 to {MAX_SCORE}')
            by_plugin[plugin.name] = final * pipeline.profile.weights[plugin.name]
            total += by_plugin[plugin.name]
    return Scores(nodes.rows, total, by_plugin)


def _raw(plugin: ScorePlugin, answers: Answers, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
    def compute(part: Nodes) -> Arrays:
        return (_checked(plugin, call(plugin.score, state, pod, part), part),)

    signature = call(plugin.signature, state, pod)
    key = (plugin, "score", signature)
    (raw,) = compute(nodes) if signature is None else answers.get(key, nodes, compute)
    assert raw is not None
    return raw


def _checked(plugin: ScorePlugin, scores: Ints, nodes: Nodes) -> Ints:
    if not isinstance(scores, np.ndarray) or scores.shape != (len(nodes),):
        raise PluginError(f'the scores of plugin "{plugin.name}" are not one number a node')
    return scores.astype(np.int64, copy=False)
