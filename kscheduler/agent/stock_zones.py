"""Zones as a stock exporter gives them, from the pod-resources API alone.

They leave out what init containers still hold, as every reader of these objects expects.
"""

from collections import Counter
from collections.abc import Sequence

from kscheduler.agent.hardware import Hardware, MachineZone
from kscheduler.agent.holdings import Holdings
from kscheduler.agent.pod_resources import PodResources
from kscheduler.api.agent_report import DevicePool
from kscheduler.api.quantity import CPU, MEMORY
from kscheduler.api.topology import Cost, Zone, ZoneResource

Tally = Counter[tuple[int, str]]  # By zone and resource; CPUs are counted whole.


def stock_zones(
    hardware: Hardware,
    resources: PodResources,
    pools: Sequence[DevicePool],
    pods: Sequence[Holdings],
) -> tuple[Zone, ...]:
    capacity, allocatable = _totals(hardware, resources, pools)
    used = _used(hardware, resources, allocatable, pods)

    def listed(zone: MachineZone) -> tuple[ZoneResource, ...]:
        names = sorted(name for id_, name in allocatable if id_ == zone.id) or [CPU]
        keys = ((zone.id, name) for name in names)
        return tuple(
            ZoneResource(
                key[1],
                str(max(capacity[key], allocatable[key])),
                str(allocatable[key]),
                str(max(0, allocatable[key] - used[key])),
            )
            for key in keys
        )

    return tuple(
        Zone(zone.name, "Node", listed(zone), _costs(hardware, zone)) for zone in hardware.zones
    )


def _totals(
    hardware: Hardware, resources: PodResources, pools: Sequence[DevicePool]
) -> tuple[Tally, Tally]:
    capacity: Tally = Counter()
    allocatable: Tally = Counter(
        (thread.zone, CPU) for thread in hardware.threads if thread.id in resources.cpus
    )
    for zone in hardware.zones:
        sizes = {CPU: len(zone.cpus), MEMORY: zone.memory, **zone.hugepages}
        capacity.update({(zone.id, name): size for name, size in sizes.items()})
    for block in resources.memory:
        allocatable.update({(id_, block.kind): block.size for id_ in block.zones})
    for pool in pools:
        for id_ in pool.zones:
            capacity[id_, pool.resource] += pool.healthy + pool.unhealthy
            allocatable[id_, pool.resource] += pool.healthy
    return capacity, allocatable


def _used(
    hardware: Hardware, resources: PodResources, allocatable: Tally, pods: Sequence[Holdings]
) -> Tally:
    cpus = {cpu for pod in pods for cpu in pod.cpus}
    used: Tally = Counter((thread.zone, CPU) for thread in hardware.threads if thread.id in cpus)
    for device in {device for pod in pods for device in pod.devices}:
        used.update((id_, device.resource) for id_ in resources.devices.get(device, ()))
    # The API does not say how a wide block is split. The kubelet drains the lowest zone first.
    blocks = (block for pod in pods for block in pod.memory)
    for block in sorted(blocks, key=lambda block: (len(block.zones), block.zones)):
        left = block.size
        for key in ((id_, block.kind) for id_ in block.zones):
            taken = min(left, allocatable[key] - used[key])
            used[key] += taken
            left -= taken
    return used


def _costs(hardware: Hardware, zone: MachineZone) -> tuple[Cost, ...]:
    pairs = zip(hardware.zones, zone.distances, strict=False)
    return tuple(Cost(other.name, distance) for other, distance in pairs)
