"""Random koordlet nodes, half full, and random pods for them."""

from kscheduler.api import koordinator as keys
from kscheduler.api.cpulist import format_cpulist
from tests import koordlet

NUMA_POLICIES = ("BestEffort", "Restricted", "SingleNUMANode")
EXCLUSIVE_POLICIES = ("None", "PCPULevel", "NUMANodeLevel")


def random_detail(rng):
    """Some machines have CPUs offline, or gaps between their zones' ids."""
    shape = (
        rng.choice((1, 2, 2, 3)),
        rng.choice((1, 1, 2)),
        rng.randint(2, 4),
        rng.choice((1, 2, 2, 4)),
    )
    detail = koordlet.cpu_detail(*shape, interleaved=rng.random() < 0.5)
    if rng.random() < 0.15:
        detail = [cpu for cpu in detail if rng.random() < 0.85] or detail
    stride = rng.choice((1, 1, 1, 3))
    return [cpu | {"node": cpu["node"] * stride} for cpu in detail]


def random_node(rng, name, detail=None, policies=(None, *NUMA_POLICIES)):
    """The Node, its topology object and its pods."""
    detail = detail or random_detail(rng)
    free = [cpu["id"] for cpu in detail]
    labels = {
        keys.CPU_BIND_POLICY: rng.choice(("", "", "", "", "FullPCPUsOnly", "SpreadByPCPUs")),
        keys.NUMA_ALLOCATE_STRATEGY: rng.choice(("", "MostAllocated", "LeastAllocated")),
    }
    ratio = rng.choice((1, 1, 1, 1.5))
    reserved = {
        "policy": "static",
        "reservedCPUs": format_cpulist(_take(rng, free, rng.randint(0, 2))),
    }
    node, topology = koordlet.machine(
        name,
        detail,
        policy=rng.choice(policies),
        labels=labels,
        annotations={keys.AMPLIFICATION.key: {"cpu": ratio}},
        reported={keys.CPU_MANAGER_POLICY.key: reserved},
    )
    node["status"]["allocatable"]["cpu"] = str(len(detail) * ratio)
    pods = [_holder(rng, f"{name}-{i}", name, detail, free) for i in range(rng.randint(0, 4))]
    return [node, topology, *pods]


def _take(rng, free, count):
    start = rng.randrange(len(free)) if free else 0
    taken = free[start : start + count]
    del free[start : start + count]
    return taken


def _holder(rng, name, node, detail, free):
    zone_of = {cpu["id"]: cpu["node"] for cpu in detail}
    cpus = _take(rng, free, rng.choice((0, 1, 2, 2, 3, 4)))
    homes = [zone_of[cpu] for cpu in cpus]
    zones = {zone: {"cpu": homes.count(zone)} for zone in homes if rng.random() < 0.7}
    if not cpus:
        amounts = {"cpu": rng.choice(("500m", "1", "2")), "memory": rng.choice(("5Gi", "16Gi"))}
        zones = {rng.choice(detail)["node"]: amounts}
    spec = {koordlet.SPEC: {"preferredCPUExclusivePolicy": rng.choice(EXCLUSIVE_POLICIES)}}
    return koordlet.holder(name, node, format_cpulist(cpus), zones, annotations=spec)


def random_pod(rng, name="pending"):
    numa = {"singleNUMANodeExclusive": rng.choice(("", "", "Required", "Preferred"))}
    if rng.random() < 0.15:
        numa["numaTopologyPolicy"] = rng.choice(NUMA_POLICIES)
    field = rng.choice(("requiredCPUBindPolicy", "preferredCPUBindPolicy"))
    spec = {
        field: rng.choice(("FullPCPUs", "SpreadByPCPUs")),
        "preferredCPUExclusivePolicy": rng.choice(EXCLUSIVE_POLICIES),
    }
    annotations = {koordlet.SPEC: spec, keys.NUMA_TOPOLOGY_SPEC.key: numa}
    memory = rng.choice((None, "1Gi", "6Gi", "12Gi", "20Gi"))
    if rng.random() < 0.75:
        cpu = rng.choice((1, 2, 2, 3, 4, 4, 5, 6, 8, 12))
        return koordlet.pinned(name, cpu, memory, annotations=annotations)
    cpu = rng.choice((0, "500m", 2, "5500m"))
    return koordlet.pod(name, cpu, memory, annotations=annotations, more={"ephemeral-storage": 1})
