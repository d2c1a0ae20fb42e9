"""The arrays behind columns and categories, brought up to date when they are read."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from kscheduler.cache.journal import Journal
from kscheduler.framework.columns import Category, Coded, Column, Grid
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes

H = TypeVar("H", bound=Hashable)

_FEW = 8  # Up to this many rows, single stores beat building an array.


class StoredColumn:
    def __init__(self, column: Column, journal: Journal) -> None:
        self._column = column
        self._journal = journal
        self._version = 0
        self._data = np.zeros((1, 0) if isinstance(column, Grid) else 0, column.dtype)
        self._view = self._data[...]

    def current(self, nodes: Nodes, infos: Sequence[NodeInfo]) -> NDArray[Any]:
        if self._version != self._journal.version:
            self._refresh(nodes, infos)
        return self._view

    def _refresh(self, nodes: Nodes, infos: Sequence[NodeInfo]) -> None:
        size, only = len(infos), self._column.only
        if (missing := self._journal.capacity - self._data.shape[-1]) > 0:
            self._data = np.pad(self._data, [*[(0, 0)] * (self._data.ndim - 1), (0, missing)])
        rows: Collection[int]
        if only and len(holders := only(nodes)) < min(size, self._journal.version - self._version):
            self._data.fill(0)
            rows = [info.row for info in holders]
        else:
            rows = self._journal.since(self._version, size)
        if self._data.ndim == 2:
            self._write_grid(rows, infos)
        elif len(rows) <= _FEW:
            for row in rows:
                self._data[row] = self._column.read(infos[row])
        else:
            self._data[list(rows)] = self._column.build([infos[row] for row in rows])
        if self._view.base is not self._data or self._view.shape[-1] != size:
            self._view = self._data[..., :size]
            self._view.flags.writeable = False
        self._version = self._journal.version

    def _write_grid(self, rows: Collection[int], infos: Sequence[NodeInfo]) -> None:
        for row in rows:
            cell = self._column.read(infos[row])
            if (spare := len(self._data) - len(cell)) < 0:
                self._data = np.pad(self._data, ((0, -spare), (0, 0)))
            self._data[:, row] = (*cell, *(0,) * spare)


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
