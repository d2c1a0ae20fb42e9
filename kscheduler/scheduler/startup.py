"""Holds back what informers deliver until every kind has been listed."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kscheduler.api.meta import Kind, Object
from kscheduler.api.node import NODE
from kscheduler.api.pod import POD
from kscheduler.framework.client import Sink


class Startup:
    """The first lists are then taken in in a fixed order, whichever came first.

    Reports about nodes go last, since trackers judge them by the pods that are there.
    """

    def __init__(self, sinks: Mapping[Kind[Any], Sink[Any]], done: Callable[[], None]) -> None:
        self.synced = asyncio.Event()
        self._done = done
        order = sorted(sinks, key=lambda kind: (kind.per_node, kind is POD, kind is NODE))
        self.gates = {kind: _Gate(sinks[kind], kind in (POD, NODE), self._listed) for kind in order}

    def _listed(self) -> None:
        if all(gate.ready for gate in self.gates.values()):
            for gate in self.gates.values():
                gate.open()
            self._done()
            self.synced.set()


class _Gate:
    def __init__(self, sink: Sink[Any], required: bool, listed: Callable[[], None]) -> None:
        self.ready = False
        self._sink, self._required, self._listed = sink, required, listed
        self._held: dict[str, Object] | None = {}
        self._why: tuple[str, bool] | None = None

    def open(self) -> None:
        held, self._held = self._held or {}, None
        if self._why:
            self._sink.unavailable(*self._why)
        else:
            self._sink.replace(list(held.values()))

    def replace(self, objects: Sequence[Object]) -> None:
        if self._held is None:
            self._sink.replace(objects)
        else:
            self._held, self._why, self.ready = {obj.key: obj for obj in objects}, None, True
            self._listed()

    def put(self, obj: Object) -> None:
        if self._held is None:
            self._sink.put(obj)
        else:
            self._held[obj.key] = obj

    def remove(self, obj: Object) -> None:
        if self._held is None:
            self._sink.remove(obj)
        else:
            self._held.pop(obj.key, None)

    def unavailable(self, why: str, forbidden: bool) -> None:
        if self._held is None:
            self._sink.unavailable(why, forbidden)
        elif not self._required:
            self._why, self.ready = (why, forbidden), True
            self._listed()
