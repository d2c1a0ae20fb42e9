"""Things to do at given times, by a clock that is passed in."""

from collections.abc import Callable, Hashable

from kscheduler.framework.heap import KeyedHeap


class Timers:
    def __init__(self, now: Callable[[], float], on_set: Callable[[], None] = lambda: None) -> None:
        self.now = now
        self._on_set = on_set
        self._heap: KeyedHeap[float, Callable[[], None]] = KeyedHeap()

    def set(self, key: Hashable, at: float, callback: Callable[[], None]) -> None:
        """Replaces any earlier timer with this key."""
        self._heap.put(key, at, callback)
        self._on_set()

    def cancel(self, key: Hashable) -> None:
        self._heap.discard(key)

    def next_due(self) -> float | None:
        return self._heap.lowest()

    def fire(self) -> None:
        now = self.now()
        while (at := self._heap.lowest()) is not None and at <= now:
            self._heap.pop()()
