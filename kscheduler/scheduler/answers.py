"""Lets like pods share a plugin's raw answers, which are computed again for changed rows alone."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from kscheduler.cache.table import NodeTable
from kscheduler.framework.arrays import Ints, Rows
from kscheduler.framework.nodes import Nodes

Arrays = tuple[NDArray[Any] | None, ...]  # One entry a node in each; None stands for all zeros.


class _Kept:
    def __init__(self, size: int) -> None:
        self.stamps = np.zeros(size, np.int64)  # Of each row, when it was answered for.
        self.arrays: dict[int, NDArray[Any]] = {}
        self.count = 0


class Answers:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._seen: LRUCache[Hashable, None] = LRUCache(512)
        self._kept: LRUCache[Hashable, _Kept] = LRUCache(96)
        self._last_view: tuple[Hashable, Nodes] = (None, table)

    def get(self, key: Hashable, nodes: Nodes, compute: Callable[[Nodes], Arrays]) -> Arrays:
        """What `compute(nodes)` would return, for real nodes. Do not change or keep the arrays."""
        kept = self._kept.get(key)
        if kept is None and key not in self._seen:
            self._seen[key] = None  # Keeping answers costs time, and most keys never come back.
            return compute(nodes)
        stamps = self._table.stamps
        if kept is None or len(kept.stamps) != len(stamps):
            kept = self._kept[key] = self._resized(kept, len(stamps))
        stale = nodes.pick(kept.stamps != stamps).nonzero()[0]
        if len(stale) or not kept.count:
            part = nodes if len(stale) == len(nodes) else self._view(nodes.rows[stale])
            self._store(kept, part.rows, stamps, compute(part))
        arrays = kept.arrays
        return tuple([nodes.pick(arrays[i]) if i in arrays else None for i in range(kept.count)])

    def _view(self, rows: Rows) -> Nodes:
        """In one cycle, plugins mostly lack the same rows, and can then share what they read."""
        key = self._table.version, rows.tobytes()
        if key != self._last_view[0]:
            self._last_view = key, self._table.take(rows)
        return self._last_view[1]

    @staticmethod
    def _store(kept: _Kept, rows: Rows, stamps: Ints, fresh: Arrays) -> None:
        for index, array in enumerate(fresh):
            if array is not None and index not in kept.arrays:
                kept.arrays[index] = np.zeros(len(kept.stamps), array.dtype)
            if index in kept.arrays:
                kept.arrays[index][rows] = 0 if array is None else array
        kept.stamps[rows] = stamps[rows]
        kept.count = len(fresh)

    @staticmethod
    def _resized(old: _Kept | None, size: int) -> _Kept:
        kept = _Kept(size)
        if old:
            # A row that is new, or that another node has moved into, has a later stamp.
            kept.stamps, kept.count = np.resize(old.stamps, size), old.count
            kept.arrays = {index: np.resize(array, size) for index, array in old.arrays.items()}
        return kept
