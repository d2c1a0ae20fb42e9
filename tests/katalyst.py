"""Manifests of Katalyst's objects and pods."""

from kscheduler.api import katalyst as keys
from tests import koordlet

SINGLE = "SingleNUMANodeContainerLevel"
NUMERIC = "NumericContainerLevel"
ZONE = {"cpu": "16", "memory": "64Gi"}


def _object(kind, name, **fields):
    metadata = {"name": name} | ({"namespace": "default"} if kind.namespaced else {})
    return {"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, **fields}


def zone(*uses, capacity=ZONE, allocatable=None):
    """Each use is a pod's name and its requests."""
    return {
        "type": "Numa",
        "resources": {"capacity": capacity, "allocatable": allocatable or capacity},
        "allocations": [{"consumer": f"default/{name}/uid", "requests": r} for name, r in uses],
    }


def report(name, zones, policy=SINGLE, *, sockets=2, reclaimed=None):
    """The zones are numbered from 0, and dealt out to the sockets in runs."""
    tree = [{"type": "Socket", "name": str(socket), "children": []} for socket in range(sockets)]
    for id, each in enumerate(zones):
        tree[id * sockets // len(zones)]["children"].append({"name": str(id), **each})
    status = {"topologyPolicy": policy, "topologyZone": tree}
    status["resources"] = {"allocatable": reclaimed or {}}
    return _object(keys.CUSTOM_NODE_RESOURCE, name, status=status)


def machine(name, zones, policy=SINGLE, **more):
    """The Node is so large that only zones refuse a pod."""
    node = koordlet.node(name, 1000, 4000)
    node["status"]["allocatable"] |= {"example.com/gpu": "99", "ephemeral-storage": "1Ti"}
    return [node, report(name, zones, policy, **more)]


def dedicated(name, cpu, memory=None, flags=None, *, annotations=None, **more):
    annotations = {keys.QOS_LEVEL: "dedicated_cores", **(annotations or {})}
    if flags is not None:
        annotations[keys.MEMORY_ENHANCEMENT.key] = flags
    return koordlet.pod(name, cpu, memory, annotations=annotations, **more)


def binding(name, cpu, memory=None, **more):
    return dedicated(name, cpu, memory, {"numa_binding": "true"}, **more)


def exclusive(name, cpu, memory=None, **more):
    return dedicated(name, cpu, memory, {"numa_binding": "true", "numa_exclusive": "true"}, **more)


def service_profile(name, current=42, *, bounds=None, percent=None, sentinel=None):
    bounds = [("LowerBound", 10), ("UpperBound", 50)] if bounds is None else bounds
    indicators = [{"indicatorLevel": level, "value": value} for level, value in bounds]
    spec = {"businessIndicator": [{"name": "latency", "indicators": indicators}]}
    profile = _object(
        keys.SERVICE_PROFILE,
        name,
        spec=spec | ({} if percent is None else {"baselinePercent": percent}),
        status={"businessStatus": [{"name": "latency", "current": current}]},
    )
    if sentinel is not None:
        profile["metadata"]["annotations"] = koordlet.encoded(
            {keys.BASELINE_SENTINEL.key: sentinel}
        )
    return profile


def qos_configuration(name, enable, **spec):
    config = {"reclaimedResourceConfig": {"enableReclaim": enable}}
    return _object(keys.QOS_CONFIGURATION, name, spec={"config": config, **spec})
