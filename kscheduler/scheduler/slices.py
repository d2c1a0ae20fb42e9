"""Runs long searches in slices, so that no pod keeps the event loop or the other pods waiting.

One search at a time may be paused. Another that outlasts its first slice is dropped, and begins
anew when its turn comes, the highest priority first. A paused search holds arrays with an entry for
each node, so nodes are added and removed only between two searches.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable
from time import monotonic
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kscheduler.cache.table import NodeTable
from kscheduler.framework.heap import KeyedHeap
from kscheduler.framework.search import Search, Unfinished

T = TypeVar("T")

SLICE_SECONDS = 0.02
UNSLICED = math.inf
_HEAD_START = 5  # Slices.


class _Job(Struct, frozen=True):
    key: Hashable
    priority: int
    begin: Callable[[], Search[None]]
    slices: int = 0  # How often it has been Unfinished.


class Slicer:
    def __init__(self, nodes: NodeTable, seconds: float) -> None:
        self.seconds = seconds
        # For its first few slices a pod gives way to the event loop alone. Otherwise a lower pod
        # could take its room whenever the machine is busy for a moment.
        self.head_start = _HEAD_START
        self.pauses = 0  # If it is as it was, so is the cluster that a search has seen.
        self._nodes = nodes
        self._paused: tuple[_Job, Search[None]] | None = None
        self._waiting: KeyedHeap[int, _Job] = KeyedHeap()
        self._unfinished: deque[_Job] = deque()
        self._alone = 0  # The slices that are left of a head start.
        self._deferred: dict[str, Callable[[], None]] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unfinished) + bool(self._paused)

    @property
    def rows_are_fixed(self) -> bool:
        return self._paused is not None

    @property
    def others_wait(self) -> bool:
        return self._alone > 0

    def start(self, key: Hashable, priority: int, begin: Callable[[], Search[None]]) -> None:
        """Runs the first slice, which is the only one for nearly every pod."""
        self._start(_Job(key, priority, begin))

    def resume(self) -> None:
        """Runs one more slice, if any search has not ended."""
        self._alone -= 1
        if self._unfinished:
            self._start(self._unfinished.popleft())
            return
        if not self._paused and self._waiting:
            job = self._waiting.pop()
            self._paused = job, job.begin()
        if self._paused:
            self.pauses += 1
            if self._ends(*self._paused):
                self._next()

    def cancel(self, key: Hashable) -> None:
        self._waiting.discard(key)
        if self._unfinished:
            self._unfinished = deque(job for job in self._unfinished if job.key != key)
            self._alone = 0
        if self._paused and self._paused[0].key == key:
            self._paused[1].close()
            self._next()

    def interruptible(self, search: Search[T]) -> Search[T]:
        """For a part of an attempt that changes nothing, and so may be left Unfinished."""
        try:
            while True:
                self._nodes.patience = self.seconds
                try:
                    next(search)
                finally:
                    self._nodes.patience = math.inf
                yield
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            search.close()

    def defer(self, node: str, action: Callable[[], None]) -> None:
        """Adds or removes a node once the paused search has ended. The last word on it counts."""
        self._deferred[node] = action

    def defers(self, node: str) -> bool:
        return node in self._deferred

    @property
    def deferred(self) -> list[str]:
        return list(self._deferred)

    def _start(self, job: _Job) -> None:
        self._alone = 0
        if self._ends(job, search := job.begin()):
            return
        if self._paused or self._waiting:
            search.close()
            self._waiting.put(job.key, -job.priority, job)
        else:
            self._paused, self._alone = (job, search), self.head_start - job.slices

    def _ends(self, job: _Job, search: Search[None]) -> bool:
        end = monotonic() + self.seconds
        try:
            return not any(monotonic() >= end for _ in search)
        except Unfinished:
            self._alone = self.head_start - job.slices
            job = replace(job, slices=job.slices + 1)
            if self.others_wait:
                self._unfinished.appendleft(job)
            else:
                self._unfinished.append(job)
            return True

    def _next(self) -> None:
        self._paused = None
        if not self._unfinished:
            self._alone = 0
        deferred, self._deferred = self._deferred, {}
        for action in deferred.values():
            action()
