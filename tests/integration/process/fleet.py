"""A small cluster with more pods than fit, so that any miscount overfills it or leaves a gap.

Each node has 16 CPUs and each pod wants 3. A plain node holds five. One with two zones of 8 under
single-numa-node holds four. One whose CPUs the scheduler picks holds five, with no CPU in two pods.
"""

import json
from collections import Counter

from kscheduler.api.cpulist import parse_cpulist

ROOM = {"plain": 5, "zoned": 4, "pinned": 5}
NODES_PER_POOL = 3
SURPLUS = 2
NODES = {f"{pool}-{n}": room for pool, room in ROOM.items() for n in range(NODES_PER_POOL)}


def node(name):
    amounts = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    metadata = {"name": name, "labels": {"pool": name.partition("-")[0]}}
    status = {"capacity": amounts, "allocatable": amounts}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


def topology(name):
    resources = [
        {"name": resource, "capacity": amount, "allocatable": amount, "available": amount}
        for resource, amount in (("cpu", "8"), ("memory", "32Gi"))
    ]
    report = {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "topologyPolicies": ["SingleNUMANodeContainerLevel"],
        "zones": [{"name": f"node-{n}", "type": "Node", "resources": resources} for n in (0, 1)],
    }
    if name.startswith("pinned"):
        cpus = [{"id": n, "core": n, "socket": n // 8, "node": n // 8} for n in range(16)]
        layout = {"node.koordinator.sh/cpu-topology": json.dumps({"detail": cpus})}
        report |= {"metadata": {"name": name, "annotations": layout}, "topologyPolicies": ["None"]}
    return report


def pod(name, pool):
    limits = {"cpu": "3", "memory": "1Gi"}
    labels = {"koordinator.sh/qosClass": "LSR"} if pool == "pinned" else {}
    spec = {
        "schedulerName": "kscheduler",
        "nodeSelector": {"pool": pool},
        "containers": [{"name": "app", "image": "app", "resources": {"limits": limits}}],
    }
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def machine(name):
    return [node(name)] if name.startswith("plain") else [topology(name), node(name)]


def add_nodes(api):
    api.create_all(manifest for name in NODES for manifest in machine(name))


def add_pods(api):
    numbers = range(max(ROOM.values()) * NODES_PER_POOL + SURPLUS)
    api.create_all(pod(f"{pool}-pod-{n}", pool) for n in numbers for pool in ROOM)


def bound(api):
    return api.items("Pod", fields="spec.nodeName!=")


def wait_until_full(api, scheduler):
    """Until each node holds all that it can, and further pods are refused. Fails on overfill."""
    scheduler.wait_until(lambda: _is_full(api), "the fleet to be exactly full")
    # The surplus may have been refused long ago. These pods meet the scheduler's present belief.
    for probe in api.create_all(pod(f"{pool}-probe", pool) for pool in ROOM):
        scheduler.wait_until_refused(probe["metadata"]["name"], saying="nodes are available")
        api.delete("Pod", probe["metadata"]["name"])
    assert _is_full(api)


def _is_full(api):
    placed = bound(api)
    counts = Counter(each["spec"]["nodeName"] for each in placed)
    assert not counts - Counter(NODES), f"overfilled: {counts}"
    _assert_no_cpu_is_shared(placed)
    return counts == NODES


def _assert_no_cpu_is_shared(placed):
    taken = set()
    for each in placed:
        name = each["spec"]["nodeName"]
        if name.startswith("pinned"):
            status = each["metadata"]["annotations"]["scheduling.koordinator.sh/resource-status"]
            cpus = {(name, cpu) for cpu in parse_cpulist(json.loads(status)["cpuset"])}
            assert len(cpus) == 3
            assert not cpus & taken, f"given out twice: {cpus & taken}"
            taken |= cpus
