"""Holds back what informers deliver until the kinds that come before it have been listed."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kscheduler.api.meta import Kind, Object
from kscheduler.api.node import NODE
from kscheduler.api.pod import POD
from kscheduler.framework.search import Search
from kscheduler.scheduler.backlog import Backlog
from kscheduler.scheduler.intake import Intake


class Startup:
    """The first lists are taken in in a fixed order, whichever came first.

    Reports about nodes go last, since trackers judge them by the pods that are there. If their
    list is the last to end, they are let in as they come. In a crowded cluster the server takes
    longest over the pods, and meanwhile they and the reports are read ahead.
    """

    def __init__(self, sinks: Mapping[Kind[Any], Intake], done: Callable[[], None]) -> None:
        self.synced = asyncio.Event()
        self.backlog = Backlog()
        self._done = done
        order = sorted(sinks, key=lambda kind: (kind.per_node, kind is POD, kind is NODE))
        self.gates = {
            kind: _Gate(sinks[kind], kind in (POD, NODE), self._listed, self.backlog)
            for kind in order
        }

    def _listed(self) -> None:
        for kind, gate in self.gates.items():
            if not (gate.ready or kind.per_node):
                if kind is POD:
                    self._read_ahead()
                return
            gate.open()
        if all(gate.ready for gate in self.gates.values()):
            self.backlog.call(self._done)
            self.backlog.call(self.synced.set)

    def _read_ahead(self) -> None:
        for kind, gate in self.gates.items():
            if kind.per_node or kind is POD:
                gate.read_ahead()


class _Gate:
    def __init__(
        self, sink: Intake, required: bool, listed: Callable[[], None], backlog: Backlog
    ) -> None:
        self.ready = False
        self._backlog = backlog
        self._sink, self._required, self._listed = sink, required, listed
        self._held: dict[str, Object] | None = {}
        self._why: tuple[str, bool] | None = None
        self._reads_ahead = False

    def read_ahead(self) -> None:
        """What is held now, and what comes until the gate opens."""
        if self._held is not None and not self._reads_ahead:
            self._reads_ahead = True
            self._backlog.add(self._reading(list(self._held.values())))

    def _reading(self, objects: Sequence[Object]) -> Search[None]:
        for obj in objects:
            self._sink.read_ahead(obj)
            yield

    def open(self) -> None:
        held, self._held = self._held, None
        if held is not None and self._why:
            self._backlog.call(self._sink.unavailable, *self._why)
        elif held is not None:
            self._backlog.add(self._sink.replace(list(held.values())))

    def replace(self, objects: Sequence[Object]) -> None:
        if self._held is None:
            self._backlog.add(self._sink.replace(objects))
        else:
            self._held, self._why = {obj.key: obj for obj in objects}, None
        self._answered()

    def put(self, obj: Object) -> None:
        if self._held is None:
            self._backlog.call(self._sink.put, obj)
        else:
            self._held[obj.key] = obj
            if self._reads_ahead:
                self._backlog.call(self._sink.read_ahead, obj)

    def remove(self, obj: Object) -> None:
        if self._held is None:
            self._backlog.call(self._sink.remove, obj)
        else:
            self._held.pop(obj.key, None)

    def unavailable(self, why: str, forbidden: bool) -> None:
        if self._held is None:
            self._backlog.call(self._sink.unavailable, why, forbidden)
        elif not self._required:
            self._why = why, forbidden
        if not self._required:
            self._answered()

    def _answered(self) -> None:
        if not self.ready:
            self.ready = True
            self._listed()
