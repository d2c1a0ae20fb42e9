"""Lets like pods share a plugin's raw answers, which are computed again for changed rows alone."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kscheduler.cache.table import NodeTable
from kscheduler.framework.arrays import Ints, Rows
from kscheduler.framework.nodes import Nodes

Arrays = tuple[NDArray[Any] | None, ...]  # One entry a node in each; None stands for all zeros.

_MOST_KEPT = 160


class _Kept:
    """One plugin's answers for one signature."""

    def __init__(self) -> None:
        self.asked = False
        self.stamps: Ints = np.zeros(0, np.int64)  # Of each row, when it was answered for.
        self.arrays: list[NDArray[Any] | None] = []

    def resize(self, size: int) -> None:
        """A row that is new, or that another node has moved into, has a later stamp."""
        self.stamps = np.resize(self.stamps, size)
        self.arrays = [None if array is None else np.resize(array, size) for array in self.arrays]

    def store(self, rows: Rows, stamps: Ints, fresh: Arrays) -> None:
        self.arrays = self.arrays or [None] * len(fresh)
        for index, array in enumerate(fresh):
            kept = self.arrays[index]
            if kept is None and array is not None:
                kept = self.arrays[index] = np.zeros(len(stamps), array.dtype)
            if kept is not None:
                kept[rows] = 0 if array is None else array
        self.stamps[rows] = stamps[rows]


class Answers:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._kept = lru_cache(_MOST_KEPT)(lambda key: _Kept())
        self._last_view: tuple[Hashable, Nodes] = (None, table)

    def get(self, key: Hashable, nodes: Nodes, compute: Callable[[Nodes], Arrays]) -> Arrays:
        """What `compute(nodes)` would return, for real nodes. Do not change or keep the arrays."""
        kept = self._kept(key)
        if not kept.asked:
            kept.asked = True  # Keeping answers costs time, and most keys never come back.
            return compute(nodes)
        stamps, whole = self._table.stamps, nodes is self._table
        if len(kept.stamps) != len(stamps):
            kept.resize(len(stamps))
        rows = nodes.rows
        changed = kept.stamps != stamps
        stale = changed.nonzero()[0] if whole else rows[changed[rows]]
        if len(stale):
            kept.store(
                stale, stamps, compute(nodes if len(stale) == len(rows) else self._view(stale))
            )
        return tuple([a if whole or a is None else a[rows] for a in kept.arrays])

    def _view(self, rows: Rows) -> Nodes:
        """In one cycle, plugins mostly lack the same rows, and can then share what they read."""
        key = self._table.version, rows.tobytes()
        if key != self._last_view[0]:
            self._last_view = key, self._table.take(rows)
        return self._last_view[1]
