"""Manifests of made-up machines and pods."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

Json = dict[str, Any]

SCHEDULER = "race"
DEVICE = "example.com/device"
HOST, REGION_ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GIB = 1 << 30
REPLICAS = 50  # Pods in each application.


def node(index: int, zones: int, per_zone: Mapping[str, int]) -> Json:
    name = f"node-{index}"
    total = {resource: str(amount * zones) for resource, amount in per_zone.items()}
    total["pods"] = "110"
    ready = [{"type": "Ready", "status": "True"}]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, REGION_ZONE: f"zone-{index % 3}"}},
        "status": {"capacity": total, "allocatable": total, "conditions": ready},
    }


def topology(
    index: int, per_zone: Mapping[str, int], quarters_free: list[int], policy: str, scope: str
) -> Json:
    zones = range(len(quarters_free))
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": f"node-{index}"},
        "attributes": [
            {"name": "topologyManagerPolicy", "value": policy},
            {"name": "topologyManagerScope", "value": scope},
        ],
        "zones": [
            {
                "name": f"node-{zone}",
                "type": "Node",
                "costs": [{"name": f"node-{z}", "value": 10 if z == zone else 21} for z in zones],
                "resources": [_zone_resource(*item, quarters) for item in per_zone.items()],
            }
            for zone, quarters in enumerate(quarters_free)
        ],
    }


def _zone_resource(name: str, amount: int, quarters_free: int) -> Json:
    whole, free = str(amount), str(amount * quarters_free // 4)
    return {"name": name, "capacity": whole, "allocatable": whole, "available": free}


def koordlet_topology(index: int, zones: int, per_zone: Mapping[str, int]) -> Json:
    report = topology(index, per_zone, [4] * zones, "", "")
    del report["attributes"]
    for zone in report["zones"]:
        del zone["costs"]
    report["topologyPolicies"] = ["None"]
    report["metadata"]["annotations"] = {
        "node.koordinator.sh/cpu-topology": _cpu_topology(zones, per_zone["cpu"]),
        "kubelet.koordinator.sh/cpu-manager-policy": '{"policy":"none"}',
    }
    return report


@cache
def _cpu_topology(zones: int, cpus_per_zone: int) -> str:
    count = zones * cpus_per_zone
    detail = [
        {"id": cpu, "core": cpu // 2, "socket": 2 * cpu // count, "node": cpu // cpus_per_zone}
        for cpu in range(count)
    ]
    return json.dumps({"detail": detail}, separators=(",", ":"))


def container(name: str, requests: Mapping[str, str], *, guaranteed: bool = True) -> Json:
    resources = {"requests": requests, "limits": requests} if guaranteed else {"requests": requests}
    return {"name": name, "image": "example.com/app:1", "resources": resources}


def pod(prefix: str, index: int, containers: list[Json], **spec: Any) -> Json:
    labels = {"app": f"{prefix}-{index // REPLICAS}"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"{prefix}-{index:06}", "namespace": "default", "labels": labels},
        "spec": {"schedulerName": SCHEDULER, "containers": containers, **spec},
    }


def running_pod(index: int, node_name: str, cpu: str) -> Json:
    """About 5 KB, with what a Deployment's pod has: probes, variables, mounts, managed fields."""
    requests = {"cpu": cpu, "memory": "512Mi"}
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    variables = [{"name": f"SETTING_{i}", "value": f"value-{i}-of-{index}"} for i in range(12)]
    main = container("main", requests, guaranteed=False) | {
        "env": variables,
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": name, "mountPath": f"/var/{name}"} for name in ("token", "conf")],
    }
    token = {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}}
    volumes = [
        {"name": "token", "projected": {"sources": [token]}},
        {"name": "conf", "configMap": {"name": "settings"}},
    ]
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ]
    made = pod("running", index, [main], volumes=volumes, tolerations=tolerations)
    made["spec"] |= {"nodeName": node_name, "priority": 0, "terminationGracePeriodSeconds": 0}
    made["status"] = _running_status(index, requests)
    app = made["metadata"]["labels"]["app"]
    made["metadata"]["labels"] |= {"pod-template-hash": f"h-{app}", "team": f"team-{index % 40}"}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": f"uid-{app}"}
    made["metadata"] |= {
        "annotations": {"prometheus.io/scrape": "true", "checksum/config": f"{index:064x}"},
        "ownerReferences": [owner | {"controller": True}],
        "managedFields": [_managed(part, made[part]) for part in ("spec", "status")],
    }
    return made


def _running_status(index: int, requests: Mapping[str, str]) -> Json:
    then = "2025-01-01T00:00:00Z"
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    main = {
        "name": "main",
        "image": "example.com/app:1",
        "imageID": f"example.com/app@sha256:{0:064x}",
        "containerID": f"containerd://{index:064x}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": then}},
        "allocatedResources": requests,
        "resources": {"requests": requests},
    }
    return {
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": then,
        "conditions": [{"type": k, "status": "True", "lastTransitionTime": then} for k in kinds],
        "containerStatuses": [main],
    }


def _managed(part: str, value: Json) -> Json:
    def fields(own: Any) -> Json:
        if isinstance(own, dict):
            return {f"f:{key}": fields(inner) for key, inner in own.items()}
        if isinstance(own, list):
            names = [{"name": item.get("name", str(i))} for i, item in enumerate(own)]
            return {f"k:{json.dumps(n)}": fields(i) for n, i in zip(names, own, strict=True)}
        return {}

    manager = {"manager": part, "operation": "Update", "apiVersion": "v1"}
    return manager | {"fieldsType": "FieldsV1", "fieldsV1": fields({part: value})}
