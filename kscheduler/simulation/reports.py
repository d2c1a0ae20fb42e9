"""The reports that nodes would send while a long change goes on.

A ledger that hears nothing grows unsure with each pod that comes or goes, and in the end lets no
more pods in. In a real cluster the next report ends that. Here it tells of the likeliest state.
"""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from kscheduler.api.agent_report import AGENT_REPORT
from kscheduler.api.pod import POD
from kscheduler.api.quantity import Quantity
from kscheduler.api.topology import TOPOLOGY, Attribute, Topology, Zone, ZoneResource
from kscheduler.framework.node_info import NodeInfo
from kscheduler.numa.kubelet.holding import EMPTY, release
from kscheduler.numa.ledger import fingerprint, rte
from kscheduler.numa.ledger.derivation import Ledger, derive
from kscheduler.numa.ledger.history import History
from kscheduler.numa.ledger.report import AGENT, EXPORTER
from kscheduler.simulation.kubelet import StandIn
from kscheduler.simulation.offline import OfflineCluster

log = logging.getLogger(__name__)


class Reporters:
    def __init__(self, cluster: OfflineCluster) -> None:
        self._cluster, self._nodes = cluster, cluster.scheduler.parts.cache.nodes
        self._seen = self._nodes.version

    def report(self) -> bool:
        """For the nodes that have changed since the last time, and are in doubt. True if any."""
        doubtful = [node for node in self._nodes.changed_since(self._seen) if _is_in_doubt(node)]
        for node in doubtful:
            for pod in [pod for pod in node.bound.values() if pod.status.phase == "Pending"]:
                self._cluster.put(POD, replace(pod, status=replace(pod.status, phase="Running")))
            if (ledger := _ledger(node)) and isinstance(old := node.object(TOPOLOGY), Topology):
                self._cluster.put(TOPOLOGY, _next_report(old, ledger, node))
        if doubtful:
            log.warning("where pods' zones could not be known, the likeliest were assumed")
        self._seen = self._nodes.version
        return bool(doubtful)


def restated(
    topology: Topology, available: Callable[[Zone, ZoneResource], Quantity], pods: str
) -> Topology:
    """With other amounts, for the pods that have this fingerprint."""
    zones = tuple(
        replace(
            zone,
            resources=tuple(replace(r, available=available(zone, r)) for r in zone.resources),
            attributes=tuple(each for each in zone.attributes if each.name != rte.VECTOR),
        )
        for zone in topology.zones or ()
    )
    own = {fingerprint.ATTRIBUTE: pods, fingerprint.METHOD_ATTRIBUTE: fingerprint.ALL_PODS}
    kept = (each for each in topology.attributes if each.name not in (*own, rte.METADATA))
    attributes = (*kept, *(Attribute(*each) for each in own.items()))
    return replace(topology, zones=zones, attributes=attributes)


def annotated(topology: Topology, annotations: dict[str, str]) -> Topology:
    return replace(topology, metadata=replace(topology.metadata, annotations=annotations))


def _ledger(node: NodeInfo) -> Ledger | None:
    history = next((each for each in node.memories.values() if isinstance(each, History)), None)
    return derive(history) if history else None


def _is_in_doubt(node: NodeInfo) -> bool:
    if node.assumed or not (ledger := _ledger(node)):
        return False
    unsure = len(ledger.states) > 1 or ledger.lower_bound is not None or ledger.awaits_report
    return unsure and ledger.report.reporter in (AGENT, EXPORTER)


def _next_report(old: Topology, ledger: Ledger, node: NodeInfo) -> Topology:
    state = unheld = ledger.states[0]
    holdings = {uid: ledger.held[0].get(uid, EMPTY) for uid in node.bound}
    for holding in holdings.values():
        unheld = release(ledger.kubelet, unheld, holding)
    kubelet = StandIn(ledger.kubelet, unheld)
    kubelet.state, kubelet.pods, kubelet.holdings = state, dict(node.bound), holdings
    shown = {
        (zone.id, resource.name): resource.available
        for zone in kubelet.report(node.name).zones or ()
        for resource in zone.resources
    }
    pods = fingerprint.fingerprint((pod.namespace, pod.name) for pod in node.bound.values())
    new = restated(old, lambda zone, own: shown.get((zone.id, own.name), own.available), pods)
    if ledger.report.reporter != AGENT:
        return new
    before = AGENT_REPORT.read(old.annotations)
    now = AGENT_REPORT.read(kubelet.agent_report(node.name).annotations)
    assert before and now
    changes = {name: getattr(now, name) for name in ("zones", "free_cpus", "devices", "pods")}
    report = replace(before, fingerprint=pods, **changes)
    return annotated(new, old.annotations | AGENT_REPORT.write(report))
