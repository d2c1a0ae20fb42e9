"""Which CPUs the static policy takes from a pool (cpumanager/cpu_assignment.go).

Pools and results are bit masks of CPU ids; see `numa.bits`.
"""

from functools import lru_cache

from kscheduler.numa.machine import CpuLayout

Level = dict[int, int]


@lru_cache(maxsize=4096)
def pack(layout: CpuLayout, pool: int, count: int) -> int:
    """Whole sockets, zones and cores first, from the fullest; then single CPUs.

    The kubelet picks its reserved CPUs so too, with `layout.all` as the pool.
    """
    levels = _levels(layout)
    left = pool
    for depth, level in enumerate(levels):
        if not count:
            break
        # Sockets and cores count as whole only if they have the machine's mean size.
        usual = None if level is layout.zones else len(layout.cpus) // len(level)
        for unit in _in_order(levels[: depth + 1], left):
            size = unit.bit_count()
            if size <= count and unit & left == unit and usual in (None, size):
                left ^= unit
                count -= size
    for core in _in_order(levels, left) if count else ():
        while count and (threads := core & left):
            left ^= threads & -threads
            count -= 1
    return pool ^ left


def zones_in_order(layout: CpuLayout, pool: int) -> list[int]:
    """The CPU masks of the zones that the pool touches, in packing order."""
    levels = _levels(layout)
    return _in_order(levels[: 1 if levels[0] is layout.zones else 2], pool)


def _levels(layout: CpuLayout) -> list[Level]:
    if len(layout.sockets) >= len(layout.zones):
        return [layout.zones, layout.sockets, layout.cores]
    return [layout.sockets, layout.zones, layout.cores]


def _in_order(levels: list[Level], pool: int) -> list[int]:
    """The last level's units, sorted at each level by their CPUs in the pool, then by id."""
    units = [pool]
    for level in levels:
        ranked = sorted(((cpus & pool).bit_count(), id_, cpus) for id_, cpus in level.items())
        inside = (cpus for outer in units for _, _, cpus in ranked if cpus & outer & pool)
        units = list(dict.fromkeys(inside))
    return units
