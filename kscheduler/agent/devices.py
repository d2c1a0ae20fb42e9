"""A node's devices, counted in pools."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kscheduler.agent.holdings import Device
from kscheduler.api.agent_report import DevicePool, HeldDevices
from kscheduler.api.quantity import Amounts

Healthy = Mapping[Device, tuple[int, ...]]  # With their zones.


def device_pools(
    healthy: Healthy, held: Iterable[Device], before: Iterable[DevicePool], capacity: Amounts
) -> tuple[DevicePool, ...]:
    """The kubelet shows only healthy devices, but counts the others in the Node's capacity.

    So a device that the last report had, and that the capacity still has room for, is unhealthy.
    """
    present, taken = _counted(healthy, healthy), _counted(healthy, held)
    known = {(pool.resource, pool.zones): pool.healthy + pool.unhealthy for pool in before}
    unseen = Counter(capacity) - Counter(device.resource for device in healthy)
    pools = []
    for key in sorted(present.keys() | known.keys()):
        resource, zones = key
        unhealthy = max(0, min(known.get(key, 0) - present[key], unseen[resource]))
        unseen[resource] -= unhealthy
        if present[key] or unhealthy:
            free = present[key] - taken[key]
            pools.append(DevicePool(resource, zones, present[key], free, unhealthy))
    return tuple(pools)


def held_devices(healthy: Healthy, held: Iterable[Device]) -> tuple[HeldDevices, ...]:
    return tuple(HeldDevices(*key, count) for key, count in sorted(_counted(healthy, held).items()))


def unlocated(pools: Iterable[DevicePool], capacity: Amounts) -> list[str]:
    """The aligned resources with devices that were already unhealthy when first looked for."""
    located: Counter[str] = Counter()
    aligned = set()
    for pool in pools:
        located[pool.resource] += pool.healthy + pool.unhealthy
        aligned |= {pool.resource} if pool.zones else set()
    return sorted(name for name in aligned if capacity.get(name, 0) > located[name])


def _counted(healthy: Healthy, devices: Iterable[Device]) -> Counter[tuple[str, tuple[int, ...]]]:
    return Counter((each.resource, healthy[each]) for each in set(devices) if each in healthy)
