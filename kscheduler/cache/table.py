"""One row for each Node, with no gaps: the last row moves into the place of a removed one."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import lru_cache, partial
from math import inf
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from kscheduler.api.pod import Pod
from kscheduler.cache.columns import StoredCategory, StoredColumn
from kscheduler.cache.journal import Journal
from kscheduler.framework.arrays import Rows
from kscheduler.framework.columns import Category, Coded, Column, PodIndex
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Cluster, Nodes

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")
Filed = dict[Any, dict[NodeInfo, int]]

log = logging.getLogger(__name__)

_MOST_MEMOS = 512


class Table(Cluster):
    """A cluster that knows which of its rows have changed."""

    @property
    @abstractmethod
    def version(self) -> int: ...

    @abstractmethod
    def changed_since(self, version: int) -> Nodes: ...


class NodeTable(Table):
    def __init__(self) -> None:
        self.patience = inf  # Seconds that reading one column may take; see `Unfinished`.
        self.layout = 0  # Grows whenever a node is added or removed.
        self._infos: list[NodeInfo] = []
        self._by_name: dict[str, NodeInfo] = {}
        self._rows: Rows = np.arange(0)
        self._changes = Journal()
        self._node_changes = Journal()  # Of Node objects alone.
        # These two are asked dozens of times a cycle, and functools' cache is written in C.
        self._columns = lru_cache(256)(self._new_column)
        self._categories = lru_cache(128)(partial(StoredCategory, journal=self._node_changes))
        self._memos: dict[Hashable, Any] = {}
        self._indexes: LRUCache[PodIndex[Any], Filed] = LRUCache(64)

    def __len__(self) -> int:
        return len(self._infos)

    def __getitem__(self, row: int) -> NodeInfo:
        return self._infos[row]

    def __iter__(self) -> Iterator[NodeInfo]:
        return iter(self._infos)

    def find(self, name: str) -> NodeInfo | None:
        return self._by_name.get(name)

    @property
    def rows(self) -> Rows:
        if len(self._rows) != len(self._infos):
            self._rows = np.arange(len(self._infos))
        return self._rows

    @property
    def version(self) -> int:
        return self._changes.version

    def changed_since(self, version: int) -> Nodes:
        return self.take(np.fromiter(self._changes.since(version, len(self._infos)), np.intp))

    def column(self, column: Column) -> NDArray[Any]:
        return self._columns(column).current(self, self._infos, self.patience)

    def _new_column(self, column: Column) -> StoredColumn:
        return StoredColumn(column, self._node_changes if column.static else self._changes)

    def coded(self, category: Category[H]) -> Coded[H]:
        stored: StoredCategory[H] = self._categories(category)
        return stored.current(self, self._infos)

    def memo(self, key: Hashable, compute: Callable[[Cluster], T]) -> T:
        try:
            value: T = self._memos[key]
        except KeyError:
            value = self._memos[key] = compute(self)
            if len(self._memos) > _MOST_MEMOS:
                del self._memos[next(iter(self._memos))]
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        return value

    def index(self, index: PodIndex[H]) -> Mapping[H, Mapping[NodeInfo, int]]:
        try:
            return self._indexes[index]
        except KeyError:
            filed: Filed = {}
            for info in self._infos:
                for pod in info.pods:
                    file_pod(filed, index, info, pod, 1)
            self._indexes[index] = filed
            return filed

    def add(self, info: NodeInfo) -> None:
        self.layout += 1
        info.row = len(self._infos)
        self._infos.append(info)
        self._by_name[info.name] = info
        for pod in info.pods:
            self.file(info, pod, 1)
        self.touch(info, node_changed=True)

    def remove(self, info: NodeInfo) -> None:
        self.layout += 1
        for pod in info.pods:
            self.file(info, pod, -1)
        self.touch(info, node_changed=True)
        del self._by_name[info.name]
        last = self._infos.pop()
        if last is not info:
            self._infos[info.row], last.row = last, info.row
        info.row = -1

    def touch(self, info: NodeInfo, *, node_changed: bool = False) -> None:
        info.changed()
        if info.row >= 0:
            self._changes.touch(info.row)
            if node_changed:
                self._node_changes.touch(info.row)
                self._memos.clear()

    def file(self, info: NodeInfo, pod: Pod, sign: int) -> None:
        """Enter a pod in every index, or with a negative sign take it out."""
        if info.row >= 0:
            for index in list(self._indexes):
                file_pod(self._indexes[index], index, info, pod, sign)


def file_pod(filed: Filed, index: PodIndex[Any], info: NodeInfo, pod: Pod, sign: int) -> None:
    try:
        keys = tuple(index.keys(pod))
    except Exception:
        log.exception("a plugin cannot index the pod %s", pod.key)
        return
    for key in keys:
        holders = filed.setdefault(key, {})
        if count := holders.get(info, 0) + sign:
            holders[info] = count
        else:
            del holders[info]
            if not holders:
                del filed[key]
