"""PreScore, Score and NormalizeScore."""

from functools import reduce

import numpy as np
from msgspec import Struct

from kscheduler.api.pod import Pod
from kscheduler.framework.arrays import Ints, Rows
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.plugin import ScorePlugin
from kscheduler.framework.scores import MAX_SCORE
from kscheduler.framework.state import CycleState
from kscheduler.framework.status import SKIP
from kscheduler.scheduler.answers import Answers, Arrays, signature_of
from kscheduler.scheduler.guard import PluginError, call
from kscheduler.scheduler.pipeline import Pipeline

_INT64 = np.dtype(np.int64)
_SCORES = frozenset(range(MAX_SCORE + 1))
_FEW = 64


class Scores(Struct, frozen=True):
    rows: Rows  # In the whole cluster. The arrays below have one entry for each.
    total: Ints
    by_plugin: dict[str, Ints]  # Weighted.


def score(
    pipeline: Pipeline, answers: Answers, state: CycleState, pod: Pod, nodes: Nodes
) -> Scores:
    skipped = set()
    for preparer in pipeline.pre_score:
        status = call(preparer.pre_score, state, pod, nodes)
        if status.code is SKIP.code:
            skipped.add(preparer.name)
        elif not status.ok:
            raise PluginError(f'running pre_score of plugin "{preparer.name}": {status.reason}')
    by_plugin, weights = {}, pipeline.profile.weights
    for plugin in pipeline.score:
        if plugin.name not in skipped:
            final, weight = _final(plugin, answers, state, pod, nodes), weights[plugin.name]
            by_plugin[plugin.name] = final if weight == 1 else final * weight
    total = reduce(np.add, by_plugin.values()) if by_plugin else np.zeros(len(nodes), np.int64)
    return Scores(nodes.rows, total, by_plugin)


def _final(
    plugin: ScorePlugin, answers: Answers, state: CycleState, pod: Pod, nodes: Nodes
) -> Ints:
    raw_is_final = type(plugin).normalize_score is ScorePlugin.normalize_score

    def compute(part: Nodes) -> Arrays:
        return (_checked(plugin, call(plugin.score, state, pod, part), len(part), raw_is_final),)

    if (signature := signature_of(plugin, state, pod)) is None:
        (raw,) = compute(nodes)
    else:
        (raw,) = answers.get((plugin, "score", signature), nodes, compute)
    assert raw is not None
    if raw_is_final:
        return raw
    return _checked(plugin, call(plugin.normalize_score, state, pod, nodes, raw), len(nodes), True)


def _checked(plugin: ScorePlugin, scores: Ints, size: int, final: bool) -> Ints:
    if not isinstance(scores, np.ndarray) or scores.shape != (size,):
        raise PluginError(f'the scores of plugin "{plugin.name}" are not one number a node')
    if scores.dtype is not _INT64:
        scores = scores.astype(np.int64, copy=False)
    if final and not _in_range(scores):
        raise PluginError(f'a score of plugin "{plugin.name}" is not from 0 to {MAX_SCORE}')
    return scores


def _in_range(scores: Ints) -> bool:
    if scores.size <= _FEW:
        return _SCORES.issuperset(scores.tolist())
    unsigned = scores.view(np.uint64)  # Which makes negative ones too high.
    return bool(unsigned[unsigned.argmax()] <= MAX_SCORE)
