"""Manifests of koordlet's nodes and of Koordinator's pods."""

import json

from kscheduler.api import koordinator as keys
from kscheduler.api.cpulist import parse_cpulist

STATUS = keys.RESOURCE_STATUS.key
SPEC = keys.RESOURCE_SPEC.key


def cpu_detail(sockets=2, zones=1, cores=4, threads=2, interleaved=False):
    """`zones` for each socket and `cores` for each zone, both numbered across the machine."""
    total = sockets * zones * cores
    return [
        {
            "id": core + thread * total if interleaved else core * threads + thread,
            "core": core,
            "socket": core // (zones * cores),
            "node": core // cores,
        }
        for core in range(total)
        for thread in range(threads)
    ]


def encoded(annotations):
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in (annotations or {}).items()}


def machine(
    name, detail=None, *, policy=None, labels=None, annotations=None, reported=None, gib=16
):
    """A Node and its topology object. By default 2 zones, each with 4 cores of 2 threads."""
    detail = detail or cpu_detail()
    zone_of = [cpu["node"] for cpu in detail]
    zones = {
        zone: {"cpu": zone_of.count(zone), "memory": f"{gib}Gi"} for zone in sorted({*zone_of})
    }
    labels = {**({keys.NUMA_TOPOLOGY_POLICY: policy} if policy else {}), **(labels or {})}
    reported = {keys.CPU_TOPOLOGY.key: {"detail": detail}, **(reported or {})}
    return [
        node(name, len(detail), gib * len(zones), labels, annotations),
        topology(name, zones, reported),
    ]


def node(name, cpu=16, gib=32, labels=None, annotations=None):
    amounts = {"cpu": str(cpu), "memory": f"{gib}Gi", "pods": "250"}
    metadata = {"name": name, "labels": labels or {}, "annotations": encoded(annotations)}
    status = {"capacity": amounts, "allocatable": dict(amounts)}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


def topology(name, zones, annotations=None, policy="None"):
    def resource(name, amount):
        return {"name": name} | dict.fromkeys(("capacity", "allocatable", "available"), str(amount))

    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name, "annotations": encoded(annotations)},
        "topologyPolicies": [policy],
        "zones": [
            {"name": f"node-{id}", "type": "Node", "resources": [resource(*r) for r in z.items()]}
            for id, z in zones.items()
        ],
    }


def pod(name, cpu=0, memory=None, *, labels=None, annotations=None, more=None, **spec):
    amounts = {"cpu": cpu, "memory": memory, **(more or {})}
    amounts = {resource: str(amount) for resource, amount in amounts.items() if amount}
    resources = {"requests": amounts, "limits": amounts}
    container = {"name": "app", "image": "example.com/app", "resources": resources}
    metadata = {"name": name, "namespace": "default", "labels": labels or {}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"annotations": encoded(annotations)},
        "spec": {"schedulerName": "kscheduler", "containers": [container], **spec},
    }


def pinned(name, cpu, memory=None, *, annotations=None, **spec):
    return pod(name, cpu, memory, labels={keys.QOS_CLASS: "LSR"}, annotations=annotations, **spec)


def holder(name, node_name, cpuset, zones=None, *, annotations=None, **spec):
    """A pod that some scheduler has bound. `zones` maps a zone to its amounts."""
    amounts = [{"node": zone, "resources": held} for zone, held in (zones or {}).items()]
    annotations = {STATUS: {"cpuset": cpuset, "numaNodeResources": amounts}, **(annotations or {})}
    cpus = len(parse_cpulist(cpuset))
    return pinned(name, cpus, annotations=annotations, nodeName=node_name, **spec)


def status(annotations):
    return json.loads(annotations.get(STATUS, "{}"))
