"""The region rule on the scheduler's objects. Nothing is kept, so no answer can be stale."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from kscheduler.api.katalyst import QOS_CONFIGURATION, SERVICE_PROFILE, ServiceProfile
from kscheduler.api.meta import Malformed
from kscheduler.framework import Handle, NodeInfo
from kscheduler.numa.katalyst.regions import (
    REGION_TYPE,
    ReclaimState,
    Region,
    reclaim_state,
    regions,
)
from kscheduler.numa.katalyst.switch import node_switch
from kscheduler_plugins.numa_exclusive.nodes import REPORTS


def _regions(node: NodeInfo) -> list[Region]:
    return regions(node.pods, node.memory(REPORTS))


class Lending:
    def __init__(self, handle: Handle, enable_reclaim: bool) -> None:
        self._handle, self._enable_reclaim = handle, enable_reclaim

    def states(self, node: NodeInfo) -> Iterator[tuple[Region, ReclaimState]]:
        if found := node.derived(_regions):
            configurations = self._handle.store(QOS_CONFIGURATION)
            switch = node_switch(node.node, configurations, self._enable_reclaim)
            for region in found:
                yield region, reclaim_state(region, switch, self._profile)

    def notes(self, node: NodeInfo) -> dict[int, str]:
        return {
            region.zone: f"exclusive to {region.pod_key}: {state.name} ({state.cause})"
            for region, state in self.states(node)
        }

    def metric(self) -> GaugeMetricFamily:
        metric = GaugeMetricFamily(
            "kscheduler_numa_region_status",
            "1 for each zone of an exclusive pod. Its state is reclaimable or non-reclaim.",
            labels=("node", "zone", "region_type", "state"),
        )
        for node in self._handle.nodes:
            for region, state in self.states(node):
                labels = (node.name, str(region.zone), REGION_TYPE, state.name)
                metric.add_metric(labels, 1)
        return metric

    def _profile(self, key: str) -> ServiceProfile | Malformed | None:
        store = self._handle.store(SERVICE_PROFILE)
        if store.forbidden:  # Unlike a missing CRD, this hides profiles.
            return Malformed(error=store.unavailable)
        return store.objects.get(key) or store.malformed.get(key)
