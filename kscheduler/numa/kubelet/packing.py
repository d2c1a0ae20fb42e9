"""Which CPUs the static policy takes from a pool (cpumanager/cpu_assignment.go).

Pools and results are bit masks of CPU ids; see `numa.bits`.
"""

from functools import lru_cache

from kscheduler.numa.machine import CpuLayout

_CORES = 2  # The depth of the last level.


@lru_cache(maxsize=8192)
def pack(layout: CpuLayout, pool: int, count: int) -> int:
    """Whole sockets, zones and cores first, from the fullest; then single CPUs.

    The kubelet picks its reserved CPUs so too, with `layout.all` as the pool.
    """
    taken = 0
    for depth, level in enumerate(_levels(layout)):
        # A socket or core passes for whole if the pool has the machine's mean number of its CPUs.
        # Where sizes differ, the kubelet thus takes CPUs that are not in the pool.
        mean = 0 if level is layout.zones else len(layout.cpus) // len(level)
        left = pool & ~taken
        for unit in _in_order(layout, depth, left) if count >= mean else ():
            size = unit.bit_count()
            if size <= count and (unit & left).bit_count() == (mean or size):
                taken |= unit
                count -= size
                if not count:
                    return taken
    for core in _in_order(layout, _CORES, pool & ~taken):
        while count and (threads := core & pool & ~taken):
            taken |= threads & -threads
            count -= 1
        if not count:
            break
    return taken


def zones_in_order(layout: CpuLayout, pool: int) -> list[int]:
    """The CPU masks of the zones that the pool touches, in packing order."""
    return _in_order(layout, 0 if _levels(layout)[0] is layout.zones else 1, pool)


def _levels(layout: CpuLayout) -> tuple[dict[int, int], ...]:
    if len(layout.sockets) >= len(layout.zones):
        return layout.zones, layout.sockets, layout.cores
    return layout.sockets, layout.zones, layout.cores


def _in_order(layout: CpuLayout, depth: int, pool: int) -> list[int]:
    """One level's units, sorted at each level down to it by their CPUs in the pool, then by id."""
    units: list[int] = []
    for outer in _in_order(layout, depth - 1, pool) if depth else (layout.all,):
        inside = [unit for unit in _touching(layout, depth, outer) if unit & outer & pool]
        units += sorted(inside, key=lambda unit: (unit & pool).bit_count())
    return list(dict.fromkeys(units))


@lru_cache(maxsize=4096)
def _touching(layout: CpuLayout, depth: int, outer: int) -> list[int]:
    return [unit for _, unit in sorted(_levels(layout)[depth].items()) if unit & outer]
