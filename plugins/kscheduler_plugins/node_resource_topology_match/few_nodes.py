"""The plainest case of `ZoneFit`, node by node. On a few nodes, arrays cost more than they save.

The pod has one container to align, and nothing about the node is in doubt.
"""

from collections.abc import Sequence
from functools import lru_cache

from kscheduler.api.alignment import PREFERRED
from kscheduler.api.quantity import is_extended
from kscheduler.framework import Nodes
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.node import NONE, POLICIES, Kubelet
from kscheduler.numa.lowest_zone import lowest_zone
from kscheduler_plugins.node_resource_topology_match import columns
from kscheduler_plugins.node_resource_topology_match.arguments import Arguments
from kscheduler_plugins.node_resource_topology_match.rules import Request, modes
from kscheduler_plugins.node_resource_topology_match.tracking import ledger_of

# For each resource that is pinned there: its share of what is left in the zone that the pod gets.
Shares = list[tuple[str, float]]


class FewNodesFit:
    def __init__(self, args: Arguments) -> None:
        open_ = [p for p in POLICIES if p != NONE and modes(args)[p] in ("Predict", "Aligned")]
        kinds = [columns.KINDS[policy] for policy in open_]
        self._plain = frozenset(kind | scope for kind in kinds for scope in (0, columns.POD_SCOPE))

    def zones(self, request: Request, nodes: Nodes) -> list[Shares] | None:
        """None unless the nodes are few, and each of them plainly gives the pod one zone."""
        demand, few = request.demand, nodes.few
        if not (few and demand.simple and request.alignment == PREFERRED) or request.must_be_zoned:
            return None
        found = []
        for node in few:
            if node.derived(columns.traits) not in self._plain:
                return None
            ledger = ledger_of(node)
            assert ledger
            kubelet, least = ledger.kubelet, ledger.least
            pinned = _pinned(kubelet, demand)
            zone = lowest_zone([(least[i], n) for _, i, n in pinned], len(kubelet.zones))
            if zone is None or not pinned:
                return None
            found.append([(name, n / least[i][zone]) for name, i, n in pinned])
        return found


@lru_cache(maxsize=4096)
def _pinned(kubelet: Kubelet, demand: Demand) -> Sequence[tuple[str, int, int]]:
    """Each resource with its supply's index and its amount. Empty if one of them lacks zones."""
    pinned = []
    for name, amount in demand.peak.items():
        if (index := kubelet.index.get(name)) in kubelet.zoned:
            pinned.append((name, index, amount))
        elif index is not None or is_extended(name):
            return ()
    return pinned
