"""A machine's CPUs as Koordinator orders and counts them. Sets of CPUs are bit masks."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from kscheduler.api.annotations import AnnotationError
from kscheduler.api.cpulist import MAX_CPU_ID, parse_cpulist
from kscheduler.api.koordinator import CPU_TOPOLOGY
from kscheduler.numa.bits import mask_of
from kscheduler.numa.machine import Cpu, cpu_layout


class Core(NamedTuple):
    socket: int
    id: int
    zone: int
    cpus: tuple[int, ...]
    mask: int


class Layout:
    """Shared by all nodes with the same `cpu-topology`, so it compares by identity."""

    def __init__(self, cpus: Iterable[Cpu]) -> None:
        machine = cpu_layout(cpus)
        threads: dict[tuple[int, int], list[Cpu]] = {}
        for cpu in machine.cpus:
            threads.setdefault((cpu.socket, cpu.core), []).append(cpu)
        self.cores = tuple(_core(threads[key]) for key in sorted(threads))
        self.core_of = {cpu: core for core in self.cores for cpu in core.cpus}
        self.all, self.zones, self.sockets = machine.all, machine.zones, machine.sockets
        self.per_core = machine.threads_per_core
        self.per_zone = len(machine.cpus) // len(self.zones)
        self.per_socket = len(machine.cpus) // len(self.sockets)
        self._masks = [core.mask for core in self.cores]
        # Cores whose threads lie the same distances apart are handled together, by shifting.
        self._firsts: dict[tuple[int, ...], int] = {}
        for core in self.cores:
            offsets = tuple(cpu - core.cpus[0] for cpu in core.cpus)
            self._firsts[offsets] = self._firsts.get(offsets, 0) | 1 << core.cpus[0]
        self._oversized = [core.mask for core in self.cores if len(core.cpus) > self.per_core]

    def whole_cores(self, pool: int) -> int:
        """The CPUs of the cores that have exactly the average number of threads in the pool."""
        threads = self.per_core
        cpus = sum(free for mask in self._oversized if (free := mask & pool).bit_count() == threads)
        for offsets, firsts in self._firsts.items():
            if len(offsets) == threads:
                for offset in offsets:
                    firsts &= pool >> offset
                for offset in offsets:
                    cpus |= firsts << offset
        return cpus

    def first_threads(self, pool: int) -> int:
        """The lowest CPU that each core has in the pool."""
        cpus = 0
        for offsets, firsts in self._firsts.items():
            for offset in offsets:
                cpus |= (firsts & pool >> offset) << offset
                firsts &= ~(pool >> offset)
        return cpus

    def cores_holding(self, cpus: int) -> list[int]:
        return [mask for mask in self._masks if mask & cpus]

    def zones_holding(self, cpus: int) -> list[int]:
        return [zone for zone, mask in self.zones.items() if mask & cpus]

    def cpus_in(self, zones: Iterable[int]) -> int:
        return sum(self.zones.get(zone, 0) for zone in set(zones))

    def by_core(self, pool: int) -> list[int]:
        """The pool's CPUs, core by core."""
        cores = [core for core in self.cores if core.mask & pool]
        return [cpu for core in cores for cpu in core.cpus if pool >> cpu & 1]


def _core(threads: list[Cpu]) -> Core:
    first, ids = threads[0], tuple(cpu.id for cpu in threads)
    return Core(first.socket, first.core, first.zone, ids, mask_of(ids))


@lru_cache(maxsize=128)
def parse_layout(text: str) -> Layout | None:
    """None if the annotation lists no CPU. Raises AnnotationError."""
    detail = CPU_TOPOLOGY.parse(text).detail
    if not detail:
        return None
    if any(not 0 <= cpu.id <= MAX_CPU_ID for cpu in detail):
        raise AnnotationError(CPU_TOPOLOGY.key, f"a CPU's id is not within 0-{MAX_CPU_ID}")
    try:
        return Layout(Cpu(cpu.id, cpu.core, cpu.socket, cpu.node) for cpu in detail)
    except ValueError as fault:
        raise AnnotationError(CPU_TOPOLOGY.key, fault) from None


def cpu_mask(cpulist: str) -> int:
    return mask_of(parse_cpulist(cpulist)) if cpulist else 0
