"""Keeps a cluster of real kubelets running for as long as a command runs."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from . import exporter
from .basics import Json
from .control_plane import KUBECONFIG, Cluster
from .node import Node, start_node


def start_nodes(stack: ExitStack, cluster: Cluster, specs: list[Json]) -> list[Node]:
    def start(spec: Json) -> Node:
        node = start_node(cluster, spec["id"], spec["machine"], spec["kubelet"])
        return stack.enter_context(node)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(start, specs))


def run_command(
    cluster: Cluster, specs: list[Json], command: list[str], period: float, fingerprint: str
) -> int:
    """Returns the command's exit status. A period of 0 turns the exporter off."""
    exporter.install_crd(cluster.api)
    with ExitStack() as stack:
        nodes = start_nodes(stack, cluster, specs)

        def report() -> None:
            for node in nodes if period else []:
                exporter.publish(cluster.api, node, fingerprint)

        report()
        child = subprocess.Popen(command, env={**os.environ, "KUBECONFIG": str(KUBECONFIG)})
        stack.callback(child.kill)
        while True:
            try:
                status = child.wait(period or None)
            except subprocess.TimeoutExpired:
                report()
            else:
                return status if status >= 0 else 128 - status
