from typing import Any

from kscheduler.api.pod import Pod
from kscheduler.framework import QueueSortPlugin


class PrioritySort(QueueSortPlugin):
    """Higher priority first, and then the pod that has waited longer."""

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        return -pod.priority, queued_at
