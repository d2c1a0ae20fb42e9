"""Which CPUs each pod's containers should run on."""

from collections.abc import Sequence
from typing import NamedTuple

from kscheduler.agent.coverage import kubelet_uid
from kscheduler.agent.hardware import Hardware
from kscheduler.agent.pools import Pools, allocation, cpus_of
from kscheduler.api.cpulist import parse_cpulist
from kscheduler.api.koordinator import QOS_CLASS, ResourceStatus
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, MEMORY, amounts

_CPU_RESOURCES = (CPU, "kubernetes.io/batch-cpu")


class Confinement(NamedTuple):
    cpus: frozenset[int]  # Never empty.
    pinned: bool  # The CPUs are the pod's own, so its CFS quota would only throttle it.


def confinements(
    pods: Sequence[Pod], hardware: Hardware, pools: Pools, *, kubelet_pins: bool
) -> dict[str, Confinement]:
    """By the kubelet's UID. A pod that is not named is to be left alone."""
    hands_off = {alloc.uid for alloc in pools.kubelet_pinned}
    wanted = {}
    for pod in pods:
        if pod.finished or kubelet_uid(pod) in hands_off:
            continue
        status = allocation(pod)
        cpus = parse_cpulist(status.cpuset) or _shared(pod, status, hardware, pools, kubelet_pins)
        if online := cpus & hardware.cpus:
            wanted[kubelet_uid(pod)] = Confinement(online, pinned=bool(status.cpuset))
    return wanted


def _shared(
    pod: Pod, status: ResourceStatus, hardware: Hardware, pools: Pools, kubelet_pins: bool
) -> frozenset[int]:
    qos = pod.labels.get(QOS_CLASS)
    if zones := _cpu_zones(status):
        offered = pools.best_effort if qos == "BE" else pools.shared
        own = cpus_of(pool for pool in offered if pool.node in zones)
        evicted = qos == "BE" and zones <= pools.withheld_zones
        return cpus_of(offered) if evicted else own
    if qos == "SYSTEM" and pools.system.cpuset:
        return parse_cpulist(pools.system.cpuset)
    if qos == "LS":
        return cpus_of(pools.shared)
    if _is_best_effort(pod):
        # koordlet clears the cpuset, which lets the pod run anywhere.
        withheld = (zone.cpus for zone in hardware.zones if zone.id in pools.withheld_zones)
        return hardware.cpus.difference(cpus_of(pools.kubelet_pinned), *withheld)
    return frozenset() if kubelet_pins else cpus_of(pools.shared)


def _cpu_zones(status: ResourceStatus) -> set[int]:
    """All the listed zones, provided that one of them has CPU."""
    zones = status.zones or ()
    has_cpu = any(amounts(zone.resources or {}).get(r) for zone in zones for r in _CPU_RESOURCES)
    return {zone.node for zone in zones} if has_cpu else set()


def _is_best_effort(pod: Pod) -> bool:
    spec = pod.spec
    stated = [container.resources for container in (*spec.init_containers, *spec.containers)]
    return not any(
        str(quantities.get(name, 0)) != "0"
        for resources in (*stated, *([spec.resources] if spec.resources else ()))
        for quantities in (resources.requests, resources.limits)
        for name in (CPU, MEMORY)
    )
