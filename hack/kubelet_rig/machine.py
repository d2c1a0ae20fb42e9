"""The description of a fake machine."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from .basics import GIB, MIB

PAGE_BYTES = {"hugepages-2Mi": 2 * MIB, "hugepages-1Gi": GIB}


class Cpu(TypedDict):
    id: int
    core: int  # unique within its socket only, as in sysfs
    socket: int
    numa: int


class Zone(TypedDict):
    id: int
    memory: int  # bytes, hugepages included
    hugepages: dict[str, int]  # resource name -> number of pages
    distances: list[int]


class Device(TypedDict):
    resource: str
    id: str
    numa: list[int]  # empty: the plugin reports no topology
    healthy: NotRequired[bool]  # default: true


class Machine(TypedDict):
    cpus: list[Cpu]
    zones: list[Zone]
    devices: list[Device]


def build_machine(
    zones: int = 2,
    sockets: int = 1,
    cores_per_zone: int = 4,
    threads_per_core: int = 2,
    adjacent_siblings: bool = False,
    memory_gib_per_zone: int = 16,
    hugepages: Mapping[str, Sequence[int]] | None = None,
    devices: Mapping[str, Sequence[int | list[int] | None]] | None = None,
) -> Machine:
    """Expand a regular shape into a full description.

    `hugepages` gives a page count per zone. `devices` gives each device's zone or zones, or None.
    """
    cores = zones * cores_per_zone
    socket_of = [zone * sockets // zones for zone in range(zones)]
    cpus = [
        Cpu(
            id=core * threads_per_core + thread if adjacent_siblings else thread * cores + core,
            core=core % (cores // sockets),
            socket=core * sockets // cores,
            numa=core // cores_per_zone,
        )
        for core in range(cores)
        for thread in range(threads_per_core)
    ]
    return Machine(
        cpus=sorted(cpus, key=lambda cpu: cpu["id"]),
        zones=[
            Zone(
                id=zone,
                memory=memory_gib_per_zone * GIB,
                hugepages={name: pages[zone] for name, pages in (hugepages or {}).items()},
                distances=[
                    10 if other == zone else 12 if socket_of[other] == socket_of[zone] else 32
                    for other in range(zones)
                ],
            )
            for zone in range(zones)
        ],
        devices=[
            Device(
                resource=resource,
                id=f"{resource.rpartition('/')[2]}{index}",
                numa=[zone] if isinstance(zone, int) else zone or [],
            )
            for resource, placement in (devices or {}).items()
            for index, zone in enumerate(placement)
        ],
    )
