"""Pods that wait for the cluster to change, filed by the plugins that refused them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from kscheduler.api.meta import Kind
from kscheduler.api.pod import Pod
from kscheduler.framework.changes import PENDING_POD, Action, Change, Helps
from kscheduler.framework.plugin import Plugin
from kscheduler.framework.search import Unfinished
from kscheduler.queue.entry import Blockers, Entry

log = logging.getLogger(__name__)

Listener = tuple[Plugin | None, Callable[[Change], Helps]]
Group = dict[Entry, None]  # Like pods. It is empty once they have all left the pool.


class Pool:
    """A change costs one question to each plugin that has pods here and a hint for it."""

    def __init__(self) -> None:
        self._blockers: dict[Entry, Blockers] = {}
        self._groups: dict[Plugin | None, dict[Hashable, Group]] = {}
        self._listeners: defaultdict[tuple[Kind[Any], Action], list[Listener]] = defaultdict(list)
        self._without_hints: list[Listener] = [(None, _any_change)]

    def register(self, plugin: Plugin) -> None:
        if (hints := plugin.hints()) is None:
            self._without_hints.append((plugin, _any_change))
        for hint in hints or ():
            for action in hint.actions:
                self._listeners[hint.kind, action].append((plugin, hint.helps))

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._blockers

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._blockers)

    def counts(self) -> Counter[Plugin]:
        return Counter(p for blockers in self._blockers.values() for p in blockers if p)

    def add(self, entry: Entry, blockers: Blockers) -> None:
        self._blockers[entry] = blockers
        for plugin, group in blockers.items():
            self._groups.setdefault(plugin, {}).setdefault(group, {})[entry] = None

    def discard(self, entry: Entry) -> None:
        for plugin, group in self._blockers.pop(entry, {}).items():
            groups = self._groups[plugin]
            del groups[group][entry]
            if not groups[group]:
                del groups[group]
            if not groups:
                del self._groups[plugin]

    def concerned(self, change: Change) -> list[tuple[Helps, list[Group]]]:
        """Each hint's answer that is not a plain no, with the groups of pods that it is about."""
        if not self._groups:
            return []
        return [
            (answer, list(groups.values()))
            for plugin, helps in self._listening(change)
            if (groups := self._groups.get(plugin)) and (answer := _ask(helps, change))
        ]

    def helps(self, change: Change, pod: Pod, blockers: Blockers) -> bool:
        """The same question, about a pod that is not in the pool."""
        listening = self._listening(change)
        answers = (_ask(helps, change) for plugin, helps in listening if plugin in blockers)
        return any(answer is True or (answer and _ask(answer, pod)) for answer in answers)

    def _listening(self, change: Change) -> list[Listener]:
        return self._listeners[change.kind, change.action] + self._without_hints


def is_helped(group: Group, answer: Helps) -> bool:
    return bool(group) and (not callable(answer) or bool(_ask(answer, next(iter(group)).pod)))


def _any_change(change: Change) -> bool:
    return change.kind is not PENDING_POD


def _ask(hint: Callable[[Any], Helps], subject: Change | Pod) -> Helps:
    try:
        answer = hint(subject)
    except Unfinished:
        return True
    except Exception:
        log.exception("a queueing hint failed, so its pods are tried again")
        return True
    return answer if callable(answer) else bool(answer)
