"""Folders that stand for a node's `/`, and objects to go with them, for the agent's tests."""

import json

import msgspec

from kscheduler.api.pod import Pod
from kubelet_rig.fakefs import write_tree
from kubelet_rig.machine import build_machine

CPUS = "sys/devices/system/cpu"
ZONES = "sys/devices/system/node"
STATUS = "scheduling.koordinator.sh/resource-status"
EXCLUSIVE = {
    "katalyst.kubewharf.io/qos_level": "dedicated_cores",
    "katalyst.kubewharf.io/memory_enhancement": '{"numa_binding":"true","numa_exclusive":"true"}',
}


def make_host(root, machine=None, **settings):
    """By default zone 0 has CPUs 0-3,8-11 and zone 1 has 4-7,12-15; n and n + 8 share a core."""
    write_tree(root, machine or build_machine(sockets=2))
    put(root / "kubelet.json", {"kind": "KubeletConfiguration", **settings})
    return root


def put(path, content):
    """Replaces the file in one step, as the kubelet does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(content if isinstance(content, str) else json.dumps(content))
    draft.replace(path)


def pin(root, entries):
    put(root / "var/lib/kubelet/cpu_manager_state", {"policyName": "static", "entries": entries})


def pod_manifest(name, qos=None, cpuset=None, zones=(), annotations=(), cpu="1", node="n1"):
    given = {"cpuset": cpuset} if cpuset else {}
    if zones:
        given["numaNodeResources"] = [{"node": zone, "resources": {"cpu": "1"}} for zone in zones]
    resources = {"limits": {"cpu": cpu, "memory": "1Gi"}} if cpu else {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "default",
            "labels": {"koordinator.sh/qosClass": qos} if qos else {},
            "annotations": dict(annotations) | ({STATUS: json.dumps(given)} if given else {}),
        },
        "spec": {
            "nodeName": node,
            "containers": [{"name": "app", "image": "stub", "resources": resources}],
        },
    }


def pod(name, status=None, metadata=(), spec=(), **more):
    """Its UID is `uid-NAME`."""
    manifest = pod_manifest(name, **more)
    manifest["metadata"] |= {"uid": f"uid-{name}", **dict(metadata)}
    manifest["spec"] |= dict(spec)
    return msgspec.convert(manifest | {"status": status or {}}, Pod)
