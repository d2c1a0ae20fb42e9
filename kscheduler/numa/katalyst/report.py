"""A CustomNodeResource in plain numbers. What is missing or unreadable counts as empty."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kscheduler.api.katalyst import CustomNodeResource, Resources, TopologyZone
from kscheduler.api.quantity import Amounts, Quantity, amount
from kscheduler.numa.katalyst.zones import NUMERIC, SINGLE_ZONE, Zone

_HIGHEST_ZONE = 63


class Use(NamedTuple):
    """One pod's allocation in one zone."""

    pod_key: str
    zone: int
    requests: Amounts


class Report(NamedTuple):
    policy: str = ""
    allocatable: Amounts = {}  # Of the whole node: the reclaimed resources.
    zones: tuple[Zone, ...] = ()  # With nothing charged to them.
    uses: tuple[Use, ...] = ()
    faults: tuple[str, ...] = ()

    @property
    def checked(self) -> bool:
        """Whether the zone filter applies."""
        return self.policy in (SINGLE_ZONE, NUMERIC)


def read_report(resource: CustomNodeResource) -> Report:
    status, faults = resource.status, list[str]()
    zones: dict[int, Zone] = {}
    uses: list[Use] = []
    for socket, child in _numa_zones(resource):
        numbered = child.name.isascii() and child.name.isdigit() and len(child.name) < 5
        if not numbered or int(child.name) > _HIGHEST_ZONE or int(child.name) in zones:
            faults.append(f"the Numa zone {child.name!r} needs a unique name from 0 to 63")
            continue
        zone = zones[int(child.name)] = _zone(socket, child, faults)
        uses += _uses(zone.id, child, faults)
    whole = _amounts((status.resources or Resources()).allocatable, "status.resources", faults)
    report = Report(status.topology_policy, whole, tuple(zones[id] for id in sorted(zones)))
    if report.checked and not zones:
        faults.append(f"topologyPolicy is {report.policy}, but no Socket zone has a Numa child")
    return report._replace(uses=tuple(uses), faults=tuple(faults))


def _numa_zones(resource: CustomNodeResource) -> Iterator[tuple[str, TopologyZone]]:
    for socket in resource.status.topology_zone or ():
        if socket and socket.type == "Socket":
            for child in socket.children or ():
                if child and child.type == "Numa":
                    yield socket.name, child


def _zone(socket: str, zone: TopologyZone, faults: list[str]) -> Zone:
    place, resources = f"Numa zone {zone.name}", zone.resources or Resources()
    if resources.allocatable is None:
        faults.append(f"{place} has no allocatable")
    capacity = _amounts(resources.capacity, place, faults)
    allocatable = _amounts(resources.allocatable, place, faults)
    return Zone(int(zone.name), socket, capacity, allocatable, allocatable)


def _uses(id: int, zone: TopologyZone, faults: list[str]) -> Iterator[Use]:
    for allocation in filter(None, zone.allocations or ()):
        place = f"the allocation of {allocation.consumer!r} in Numa zone {id}"
        parts = allocation.consumer.split("/")
        if len(parts) < 2:
            faults.append(f"{place} does not name its pod as namespace/name/uid")
            continue
        if allocation.requests is None:
            faults.append(f"{place} has no requests")
        requests = _amounts(allocation.requests, place, faults)
        yield Use("/".join(parts[:2]), id, requests)


def _amounts(quantities: Mapping[str, Quantity] | None, place: str, faults: list[str]) -> Amounts:
    values = {}
    for name, quantity in sorted((quantities or {}).items()):
        try:
            values[name] = max(0, amount(name, quantity))
        except ValueError as fault:
            values[name] = 0
            faults.append(f"{name} of {place}: {fault}")
    return values
