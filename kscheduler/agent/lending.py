"""Which zones of exclusive pods may not be lent to best-effort work."""

from collections.abc import Callable, Sequence

from kscheduler.agent.cluster import Mirror
from kscheduler.api.katalyst import (
    QOS_CONFIGURATION,
    SERVICE_PROFILE,
    QoSConfiguration,
    ServiceProfile,
    profile_key,
)
from kscheduler.api.meta import Malformed
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.kube.client import KubeClient
from kscheduler.numa.katalyst.regions import reclaim_state, regions
from kscheduler.numa.katalyst.switch import node_switch

_ESCAPES = str.maketrans({character: f"\\{character}" for character in "\\,="})


class Lending:
    """Watches only what the node's exclusive pods need, so most nodes watch nothing."""

    def __init__(self, client: KubeClient, changed: Callable[[], None], reclaim: bool) -> None:
        self._client, self._changed, self._default = client, changed, reclaim
        self._switches: Mirror[QoSConfiguration] | None = None
        self._profiles: dict[str, Mirror[ServiceProfile]] = {}

    def withheld_zones(self, node: Node, pods: Sequence[Pod]) -> frozenset[int]:
        """Raises Unsettled until the objects that decide it have been listed."""
        held = regions(pods)
        self._follow({key for region in held if region.pod and (key := profile_key(region.pod))})
        if not held:
            return frozenset()
        switch = self._switch(node)
        states = ((region, reclaim_state(region, switch, self._profile)) for region in held)
        return frozenset(region.zone for region, state in states if not state.reclaimable)

    def close(self) -> None:
        self._follow(set())
        if self._switches:
            self._switches.close()

    def _switch(self, node: Node) -> bool:
        if self._switches is None:
            self._switches = Mirror(self._client, QOS_CONFIGURATION, "", self._changed)
        if self._switches.forbidden:  # One that we cannot see may say no.
            return False
        configurations = [] if self._switches.denied else self._switches.current()
        return node_switch(node, configurations, self._default)

    def _profile(self, key: str) -> ServiceProfile | Malformed | None:
        mirror = self._profiles[key]
        return Malformed(error=why) if (why := mirror.forbidden) else mirror.objects.get(key)

    def _follow(self, keys: set[str]) -> None:
        for key in self._profiles.keys() - keys:
            self._profiles.pop(key).close()
        for key in keys - self._profiles.keys():
            namespace, name = key.translate(_ESCAPES).split("/", 1)
            fields = f"metadata.namespace={namespace},metadata.name={name}"
            self._profiles[key] = Mirror(self._client, SERVICE_PROFILE, fields, self._changed)
