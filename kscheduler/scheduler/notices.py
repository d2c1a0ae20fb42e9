"""Things that the operator is told once."""

import logging
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

from kscheduler.api.meta import Kind, Object
from kscheduler.framework.client import Recorder
from kscheduler.scheduler import metrics

log = logging.getLogger(__name__)


class Notices:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._said: LRUCache[Hashable, bool] = LRUCache(16384)

    def notice(self, message: str) -> None:
        if self._is_new(message):
            log.warning("%s", message)

    def fault(self, kind: Kind[Any], obj: Object, message: str) -> None:
        if self._is_new((kind, obj.key, obj.uid, message)):
            log.warning("%s %s is malformed: %s", kind.name, obj.key, message)
            metrics.MALFORMED.labels(kind.name).inc()
            self._recorder.record(kind, obj, "Malformed", message, warning=True)

    def _is_new(self, key: Hashable) -> bool:
        if self._said.get(key):
            return False
        self._said[key] = True
        return True
