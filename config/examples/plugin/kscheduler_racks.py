"""Keeps pods off the racks that are being serviced, and prefers the rack that a pod asks for."""

import msgspec

from kscheduler.api.pod import Pod
from kscheduler.framework import (
    MAX_SCORE,
    CycleState,
    FilterPlugin,
    NodeInfo,
    Nodes,
    ScorePlugin,
    Verdict,
)

RACK = "example.com/rack"


class RacksArgs(msgspec.Struct, frozen=True, rename="camel"):
    closed_racks: tuple[str, ...] = ()


class Racks(FilterPlugin, ScorePlugin):
    Args = RacksArgs

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Verdict:
        """For all nodes at once: the function is called once for each rack."""
        closed = nodes.label(RACK).map(lambda rack: rack in self.args.closed_racks)
        return Verdict.reject(closed, "node(s) were in a closed rack", unresolvable=True)

    def score_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> int:
        """For one node at a time, which is simpler, and slower in a large cluster."""
        wanted = pod.annotations.get(RACK)
        return MAX_SCORE if wanted and node.node.labels.get(RACK) == wanted else 0
