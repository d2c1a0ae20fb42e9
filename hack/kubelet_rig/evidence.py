"""Reads what a kubelet decided from its checkpoints, its log and its calls to the runtime."""

import json
import re

from .basics import Json, parse_cpuset
from .node import Node

_HINT = re.compile(r'"Best TopologyHint" bestHint=(\{.*?\}) pod="(.*?)"(?: containerName="(.*?)")?')


def _checkpoint(node: Node, name: str) -> Json:
    path = node.root / name
    return dict(json.loads(path.read_text())) if path.exists() else {}


def assignments(node: Node, pod_uid: str) -> Json:
    """Exclusive CPUs, memory zones and devices of each started container of a pod."""
    cpus = _checkpoint(node, "cpu_manager_state").get("entries", {}).get(pod_uid, {})
    devices = _checkpoint(node, "device-plugins/kubelet_internal_checkpoint").get("Data", {})
    containers: Json = {
        name: {
            "cpus": parse_cpuset(cpus.get(name, "")),
            "memory_zones": parse_cpuset(container.cpuset_mems),
            "devices": {},
        }
        for name, container in node.runtime.started_containers(pod_uid).items()
    }
    for entry in devices.get("PodDeviceEntries") or []:
        if entry["PodUID"] == pod_uid:
            by_zone = {zone: sorted(ids) for zone, ids in entry["DeviceIDs"].items()}
            containers[entry["ContainerName"]]["devices"][entry["ResourceName"]] = by_zone
    return containers


def manager_state(node: Node) -> Json:
    """The CPU and memory managers' own books, which no API shows."""
    memory = _checkpoint(node, "memory_manager_state").get("machineState") or {}
    return {
        "shared_cpus": _checkpoint(node, "cpu_manager_state").get("defaultCpuSet", ""),
        "memory": [
            {
                "free": {kind: table["free"] for kind, table in zone["memoryMap"].items()},
                "group": zone["cells"],
                "assignments": zone["numberOfAssignments"],
            }
            for _, zone in sorted(memory.items(), key=lambda item: int(item[0]))
        ],
    }


def best_hints(node: Node, namespace: str, pod: str) -> list[Json]:
    """The merged hints that the topology manager logged for a pod, in order."""
    hints = []
    for text, owner, container in _HINT.findall(node.kubelet.log.read_text(errors="replace")):
        if owner == f"{namespace}/{pod}":
            hint = json.loads(text)
            mask = hint["NUMANodeAffinity"]
            zones = mask and [zone for zone in range(mask.bit_length()) if mask >> zone & 1]
            hints.append(
                {"container": container or None, "zones": zones, "preferred": hint["Preferred"]}
            )
    return hints
