"""A priority queue whose items can be replaced and withdrawn by key."""

import heapq
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

R = TypeVar("R")
T = TypeVar("T")


class KeyedHeap(Generic[R, T]):
    """Lowest rank first, and in order of arrival among equals."""

    def __init__(self) -> None:
        self._live: dict[Hashable, tuple[R, int, Hashable, T]] = {}
        self._heap: list[tuple[R, int, Hashable, T]] = []  # Withdrawn entries linger here.
        self._serial = count()

    def __len__(self) -> int:
        return len(self._live)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._live

    def put(self, key: Hashable, rank: R, item: T) -> None:
        entry = self._live[key] = (rank, next(self._serial), key, item)
        heapq.heappush(self._heap, entry)
        self._compact()

    def discard(self, key: Hashable) -> None:
        if self._live.pop(key, None):
            self._compact()

    def lowest(self) -> R | None:
        while self._heap and self._live.get(self._heap[0][2]) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def pop(self) -> T:
        self.lowest()
        _, _, key, item = heapq.heappop(self._heap)
        del self._live[key]
        return item

    def _compact(self) -> None:
        if len(self._heap) > 2 * len(self._live) + 64:
            self._heap = list(self._live.values())
            heapq.heapify(self._heap)
