"""The pending pods, of any scheduler, for which room is held on a node."""

from collections.abc import Callable, Collection

from kscheduler.api.pod import Pod
from kscheduler.cache.table import NodeTable


class Nominations:
    def __init__(self, nodes: NodeTable, released: Callable[[Pod, str], None]) -> None:
        """`released` hears of each pod whose room on a node is no longer held."""
        self._nodes, self._released = nodes, released
        self._node_of: dict[str, str] = {}
        self._pods_on: dict[str, dict[str, Pod]] = {}

    @property
    def uids(self) -> Collection[str]:
        return self._node_of.keys()

    def node_of(self, uid: str) -> str:
        return self._node_of.get(uid, "")

    def pods_on(self, node: str) -> Collection[Pod]:
        return self._pods_on[node].values() if node in self._pods_on else ()

    def ahead_of(self, pod: Pod, node: str) -> list[Pod]:
        """The nominated pods whose room this one may not take."""
        return [p for p in self.pods_on(node) if p.priority >= pod.priority and p.uid != pod.uid]

    def set(self, pod: Pod, node: str) -> None:
        """An empty name withdraws the nomination."""
        self.clear(pod.uid, taken=node)
        if node:
            self._node_of[pod.uid] = node
            self._pods_on.setdefault(node, {})[pod.uid] = pod.on_node(node)
            self._touch(node)

    def clear(self, uid: str, taken: str = "") -> None:
        """`taken` is the node that the pod now counts on: room held there is not set free."""
        if node := self._node_of.pop(uid, ""):
            pod = self._pods_on[node].pop(uid)
            if not self._pods_on[node]:
                del self._pods_on[node]
            self._touch(node)
            if node != taken:
                self._released(pod, node)

    def _touch(self, node: str) -> None:
        """So that a column may read a node's nominated pods."""
        if info := self._nodes.find(node):
            self._nodes.touch(info)
