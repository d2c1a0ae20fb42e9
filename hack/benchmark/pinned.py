"""Koordinator's pinned pods on koordlet's nodes. Seeded, so repeatable."""

from __future__ import annotations

import json
import random
from functools import cache
from typing import Any, NamedTuple

from kscheduler.api import koordinator as keys

Json = dict[str, Any]

SCHEDULER = "race"
GIB_PER_CPU = 4
NUMA_POLICIES = ("", "", "SingleNUMANode", "Restricted", "BestEffort")


class Shape(NamedTuple):
    zones: int  # Half of them in each of two sockets.
    cpus_per_zone: int  # Two for each core.


USUAL = (Shape(2, 48), Shape(2, 48), Shape(4, 32), Shape(8, 24))
LARGE = (Shape(16, 32),)


class Workload(NamedTuple):
    nodes: list[Json]
    topologies: list[Json]
    pods: list[Json]
    profile: Json


def build(nodes: int, pods: int, seed: int = 0, *, large: bool = False) -> Workload:
    """With `large`, every machine has 512 CPUs in 16 zones."""
    rng = random.Random(seed)
    machines = [(f"node-{i}", rng.choice(LARGE if large else USUAL)) for i in range(nodes)]
    plugins = {"multiPoint": {"enabled": [{"name": "NodeNUMAResource"}]}}
    return Workload(
        nodes=[_node(*machine, rng.choice(NUMA_POLICIES)) for machine in machines],
        topologies=[_topology(*machine) for machine in machines],
        pods=[_pod(index, rng) for index in range(pods)],
        profile={"schedulerName": SCHEDULER, "plugins": plugins},
    )


def _amounts(cpus: int) -> dict[str, str]:
    return {"cpu": str(cpus), "memory": f"{cpus * GIB_PER_CPU}Gi"}


def _node(name: str, shape: Shape, policy: str) -> Json:
    total = _amounts(shape.zones * shape.cpus_per_zone) | {"pods": "110"}
    labels = {"kubernetes.io/hostname": name}
    if policy:
        labels[keys.NUMA_TOPOLOGY_POLICY] = policy
    ready = [{"type": "Ready", "status": "True"}]
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": total, "allocatable": total, "conditions": ready},
    }


@cache
def _annotations(shape: Shape) -> dict[str, str]:
    """As Linux numbers CPUs: the first threads of all cores, and then the second ones."""
    cores = shape.zones * shape.cpus_per_zone // 2
    detail = [
        keys.CPUDetail(cpu, core, core * 2 // cores, core * shape.zones // cores)
        for cpu, core in enumerate([*range(cores)] * 2)
    ]
    reservation = keys.Reservation(reserved_cpus=f"0,{cores}")
    return (
        keys.CPU_TOPOLOGY.write(keys.CPUTopology(tuple(detail)))
        | keys.CPU_MANAGER_POLICY.write(keys.CPUManagerPolicy("none"))
        | keys.RESERVATION.write(reservation)
    )


def _topology(name: str, shape: Shape) -> Json:
    resources = [
        {"name": resource, "capacity": amount, "allocatable": amount, "available": amount}
        for resource, amount in _amounts(shape.cpus_per_zone).items()
    ]
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name, "annotations": _annotations(shape)},
        "topologyPolicies": ["None"],
        "zones": [
            {"name": f"node-{zone}", "type": "Node", "resources": resources}
            for zone in range(shape.zones)
        ],
    }


def _pod(index: int, rng: random.Random) -> Json:
    amounts = _amounts(rng.choice((2, 2, 4, 4, 8, 16)))
    field = rng.choice(
        ("preferredCPUBindPolicy", "preferredCPUBindPolicy", "requiredCPUBindPolicy")
    )
    spec = {field: rng.choice(("FullPCPUs", "FullPCPUs", "SpreadByPCPUs"))}
    resources = {"requests": amounts, "limits": amounts}
    return {
        "metadata": {
            "name": f"pod-{index:06}",
            "labels": {keys.QOS_CLASS: "LSR"},
            "annotations": {keys.RESOURCE_SPEC.key: json.dumps(spec)},
        },
        "spec": {
            "schedulerName": SCHEDULER,
            "containers": [{"name": "main", "image": "example.com/app:1", "resources": resources}],
        },
    }
