"""Stands in for scheduler-plugins' CapacityScheduling, so that its stock profile starts.

Quotas are not enforced. So that none is exceeded, the pods that fall under one are held.
"""

from collections.abc import Iterable, Mapping

from kscheduler.api.elastic_quota import ELASTIC_QUOTA
from kscheduler.api.pod import Pod
from kscheduler.framework import (
    Action,
    Change,
    CycleState,
    Handle,
    Helps,
    Hint,
    Nodes,
    PreFilterPlugin,
    Status,
)


class CapacityScheduling(PreFilterPlugin):
    watches = (ELASTIC_QUOTA,)

    def __init__(self, args: None, handle: Handle) -> None:
        super().__init__(args, handle)
        self._quotas: tuple[int, Mapping[str, str]] = (-1, {})
        handle.notice(
            "CapacityScheduling does not enforce quotas: "
            "the pods of a namespace that has an ElasticQuota are held"
        )

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        if quota := self._quota_names().get(pod.metadata.namespace):
            return Status.unsupported(
                f"kscheduler does not enforce quotas, and the namespace {pod.namespace} "
                f"has the ElasticQuota {quota}"
            )
        return Status.skip()

    def hints(self) -> Iterable[Hint]:
        return (Hint(ELASTIC_QUOTA, (Action.DELETE,), self._lifted),)

    def _lifted(self, change: Change) -> Helps:
        return lambda pod: pod.namespace not in self._quota_names()

    def _quota_names(self) -> Mapping[str, str]:
        """By namespace."""
        store = self.handle.store(ELASTIC_QUOTA)
        if self._quotas[0] != store.version:
            quotas = (*store, *store.malformed.values())
            self._quotas = store.version, {quota.namespace: quota.name for quota in quotas}
        return self._quotas[1]
