"""The arrays behind columns and categories, brought up to date when they are read."""

from collections.abc import Collection, Hashable, Sequence
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from kscheduler.cache.journal import Journal
from kscheduler.framework.columns import Category, Coded, Column, Grid
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes
from kscheduler.framework.search import Unfinished

H = TypeVar("H", bound=Hashable)

_FEW = 8  # Up to this many rows, single stores beat building an array.
_LARGEST_BATCH = 256


class StoredColumn:
    def __init__(self, column: Column, journal: Journal) -> None:
        self._column = column
        self._journal = journal
        self._version = 0
        self._only = column.only
        self._stale: Collection[int] = ()  # Rows to read again, besides the journal's.
        self._adopt(np.zeros((1, 0) if isinstance(column, Grid) else 0, column.dtype))

    @classmethod
    def over(
        cls, values: NDArray[Any], column: Column, journal: Journal, stale: Collection[int]
    ) -> "StoredColumn":
        """It starts from a copy of these values, which are right but for the stale rows."""
        stored = cls(column, journal)
        stored._adopt(values.copy())
        stored._version, stored._only, stored._stale = journal.version, None, list(stale)
        return stored

    def current(
        self, nodes: Nodes, infos: Sequence[NodeInfo], patience: float = inf
    ) -> NDArray[Any]:
        """Raises Unfinished if many rows must be read, and that takes over `patience` seconds."""
        if self._version != self._journal.version or self._stale:
            self._refresh(nodes, infos, patience)
        return self._view

    def _adopt(self, data: NDArray[Any]) -> None:
        self._data, self._view = data, data.view()
        self._view.flags.writeable = False

    def _refresh(self, nodes: Nodes, infos: Sequence[NodeInfo], patience: float) -> None:
        size, only = len(infos), self._only
        if size != self._data.shape[-1]:  # No spare room: a grid without gaps is faster to read.
            kept = self._data[..., :size]
            self._adopt(np.zeros((*kept.shape[:-1], size), kept.dtype))
            self._data[..., : kept.shape[-1]] = kept
        rows: Collection[int]
        if only and len(holders := only(nodes)) < min(size, self._journal.version - self._version):
            self._data.fill(0)
            rows = [info.row for info in holders]
        else:
            rows = self._journal.since(self._version, size)
            if self._stale:
                rows = {*rows, *(row for row in self._stale if row < size)}
        if len(rows) > _FEW:
            self._stale, self._version = rows, self._journal.version
            self._write_in_batches(list(rows), infos, monotonic() + patience)
        elif self._data.ndim == 1:
            for row in rows:
                self._data[row] = self._column.read(infos[row])
        else:
            for row in rows:
                cell = self._column.read(infos[row])
                padding = (0,) * self._slots_beyond(len(cell))
                self._data[:, row] = (*cell, *padding)
        self._stale, self._version = (), self._journal.version

    def _write_in_batches(self, rows: list[int], infos: Sequence[NodeInfo], end: float) -> None:
        """The first are small, since a single row may be costly."""
        done, size = 0, len(rows) if end == inf else 4
        while done < len(rows):
            if done and monotonic() >= end:
                self._stale = rows[done:]
                raise Unfinished
            self._write_many(rows[done : done + size], infos)
            done, size = done + size, min(4 * size, _LARGEST_BATCH)

    def _write_many(self, rows: list[int], infos: Sequence[NodeInfo]) -> None:
        values = self._column.build([infos[row] for row in rows])
        if values.ndim == 1:
            self._data[rows] = values
            return
        if self._slots_beyond(len(values)):
            self._data[len(values) :, rows] = 0
        self._data[: len(values), rows] = values

    def _slots_beyond(self, needed: int) -> int:
        """Deepens the grid if it has too few."""
        if (spare := len(self._data) - needed) < 0:
            self._adopt(np.pad(self._data, ((0, -spare), (0, 0))))
        return max(0, spare)


class StoredCategory(Generic[H]):
    def __init__(self, category: Category[H], journal: Journal) -> None:
        self._category = category
        self._journal = journal
        self._version: int
        self._start_over()

    def current(self, nodes: Nodes, infos: Sequence[NodeInfo]) -> Coded[H]:
        if self._version != self._journal.version:
            if len(self._values) > 2 * len(infos) + 64:  # Most are those of nodes long gone.
                self._start_over()
            self._coded = Coded(self._codes.current(nodes, infos), self._values, self._code_of)
            self._version = self._journal.version
        return self._coded

    def _start_over(self) -> None:
        self._values: list[H | None] = [None]
        self._code_of: dict[H | None, int] = {None: 0}
        self._codes = StoredColumn(Column(self._code, np.intp), self._journal)
        self._version = -1

    def _code(self, info: NodeInfo) -> int:
        value = self._category.read(info.node)
        if value not in self._code_of:
            self._code_of[value] = len(self._values)
            self._values.append(value)
        return self._code_of[value]
