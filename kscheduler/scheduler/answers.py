"""Lets like pods share a plugin's raw answers, which are computed again for changed rows alone."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kscheduler.api.pod import Pod
from kscheduler.cache.table import Table
from kscheduler.framework.arrays import Mask, Rows
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.plugin import Plugin
from kscheduler.framework.state import CycleState
from kscheduler.scheduler.guard import call

Arrays = Sequence[NDArray[Any] | None]  # One entry a node in each; None stands for all zeros.
Compute = Callable[[Nodes], Arrays]

_MOST_KEPT = 160
_NO_ROWS: Mask = np.ones(0, bool)


def signature_of(plugin: Plugin, state: CycleState, pod: Pod) -> Hashable | None:
    method = plugin.signature
    inherited = getattr(method, "__func__", None) is Plugin.signature
    return None if inherited else call(method, state, pod)


class _Kept:
    """One plugin's answers for one signature."""

    def __init__(self) -> None:
        self.version = -1  # The table's, when it was last asked.
        self.unknown = _NO_ROWS  # The rows that had no answer then.
        self.complete = False  # There were none.
        self.arrays: list[NDArray[Any] | None] = []

    def resize(self, size: int) -> None:
        self.unknown = np.resize(self.unknown, size) if self.arrays else np.ones(size, bool)
        self.arrays = [None if array is None else np.resize(array, size) for array in self.arrays]

    def store(self, rows: Rows, fresh: Arrays) -> None:
        arrays = self.arrays = self.arrays or [None] * len(fresh)
        for index, array in enumerate(fresh):
            if (kept := arrays[index]) is None:
                if array is None:
                    continue
                kept = arrays[index] = np.zeros(len(self.unknown), array.dtype)
            kept[rows] = 0 if array is None else array


class Answers:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._kept = lru_cache(_MOST_KEPT)(lambda key: _Kept())
        # In one cycle, plugins mostly lack the same rows, and can then share what they read.
        self._changed = lru_cache(4)(lambda then, now: table.changed_since(then))
        self._last_view: tuple[Hashable, Nodes] = (None, table)

    def get(self, key: Hashable, nodes: Nodes, compute: Compute) -> Arrays:
        """What `compute(nodes)` would return, for real nodes. Do not change or keep the arrays."""
        kept, table = self._kept(key), self._table
        version, whole = table.version, nodes is table
        if kept.version < 0:
            kept.version = version  # Keeping answers costs time, and most keys never come back.
            return compute(nodes)
        if len(kept.unknown) != len(table):
            kept.resize(len(table))  # A row that is new, or that a node moved into, has changed.
        changed = self._changed(kept.version, version)
        if not (whole and kept.complete):
            kept.unknown[changed.rows], kept.version, kept.complete = True, version, False
            self._fill(kept, nodes, compute)
        elif len(rows := changed.rows):
            kept.store(rows, compute(changed))
        kept.version, kept.complete = version, whole
        return kept.arrays if whole else [a if a is None else nodes.pick(a) for a in kept.arrays]

    def _fill(self, kept: _Kept, nodes: Nodes, compute: Compute) -> None:
        if len(rows := nodes.rows[nodes.pick(kept.unknown)]):
            kept.store(rows, compute(nodes if len(rows) == len(nodes) else self._view(rows)))
            kept.unknown[rows] = False

    def _view(self, rows: Rows) -> Nodes:
        key = self._table.version, rows.tobytes()
        if key != self._last_view[0]:
            self._last_view = key, self._table.take(rows)
        return self._last_view[1]
