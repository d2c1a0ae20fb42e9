"""Manifests for preemption and gangs, which an API server accepts as they are."""

from datetime import UTC, datetime

from kscheduler.api.pod_group import GROUP_LABEL, POD_GROUP
from kscheduler.numa.ledger.fingerprint import fingerprint
from tests import koordlet
from tests.koordlet import node, pod

GPU = "example.com/gpu"


def timestamp(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def started(age=0):
    """The status of a pod that runs."""
    container = {"name": "app", "state": {"running": {}}}
    return {
        "phase": "Running",
        "startTime": timestamp(1.7e9 - age),
        "containerStatuses": [container],
    }


def running(name, on, cpu, priority=0, *, age=0, **more):
    manifest = pod(name, cpu, nodeName=on, priority=priority, **more)
    return manifest | {"status": started(age)}


def budget(name, allowed, labels, **status):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed, **status},
    }


def pod_group(name, size, **spec):
    return {
        "apiVersion": POD_GROUP.api_version(),
        "kind": POD_GROUP.name,
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"minMember": size, **spec},
    }


def members(name, count, cpu, *, first=0, **more):
    labels = {GROUP_LABEL: name}
    return [pod(f"{name}-{i}", cpu, labels=labels, **more) for i in range(first, first + count)]


def gang(name, size, cpu, **more):
    return [pod_group(name, size), *members(name, size, cpu, **more)]


def gpus(count):
    """Keywords that make a pod Guaranteed, with so many GPUs."""
    return {"memory": "1Gi", "more": {GPU: count}}


def gpu_node(name, *zones):
    """A `single-numa-node` Node with so many GPUs in each zone, and its first report."""
    machine = node(name, 16 * len(zones), 32 * len(zones))
    for amounts in machine["status"].values():
        amounts[GPU] = str(sum(zones))
    return [machine, report(name, zones)]


def report(name, zones, free=None, pods=()):
    """A stock exporter's. `free` is each zone's GPUs, and `pods` names those that it covers."""
    manifest = koordlet.topology(name, {zone: {GPU: count} for zone, count in enumerate(zones)})
    for zone, left in zip(manifest["zones"], free or zones, strict=True):
        zone["resources"][0]["available"] = str(left)
    attributes = {
        "topologyManagerPolicy": "single-numa-node",
        "topologyManagerScope": "pod",
        "nodeTopologyPodsFingerprint": fingerprint([("default", each) for each in pods]),
        "nodeTopologyPodsFingerprintMethod": "all",
    }
    del manifest["topologyPolicies"]
    return manifest | {"attributes": [{"name": k, "value": v} for k, v in attributes.items()]}


def evicted(harness):
    """The names of the victims so far, sorted."""
    return sorted(e.key.partition("/")[2] for e in harness.events if e.reason == "Preempted")
