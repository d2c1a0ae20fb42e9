"""The CPU manager's option distribute-cpus-across-numa (cpumanager/cpu_assignment.go)."""

import math
from collections.abc import Iterator
from itertools import combinations, cycle, islice

from kscheduler.numa.kubelet.offers import SEARCH_STEPS
from kscheduler.numa.kubelet.packing import pack, zones_in_order
from kscheduler.numa.machine import CpuLayout

Takes = list[tuple[int, int]]  # Pairs of an index into the pool's zones and a number of CPUs.


def distribute(layout: CpuLayout, pool: int, count: int, group: int) -> int:
    """Takes even shares, in multiples of `group`, from the fewest zones that can give them."""
    zones = zones_in_order(layout, pool)
    sizes = [(cpus & pool).bit_count() for cpus in zones]
    groups_per_zone = math.ceil(math.ceil(len(layout.cpus) / group) / len(layout.zones))
    fewest, most = math.ceil(count / group / groups_per_zone), min(count // group, len(zones))
    for width in range(fewest, most + 1) if count % group == 0 else ():
        choices = islice(_choices(sizes, count, group, width), SEARCH_STEPS)
        if takes := min(choices, key=lambda takes: _imbalance(sizes, takes), default=None):
            taken = 0
            for zone, amount in takes:
                taken |= pack(layout, pool & zones[zone] & ~taken, amount)
            return taken
    return pack(layout, pool, count)


def _choices(sizes: list[int], count: int, group: int, width: int) -> Iterator[Takes]:
    share = count // width // group * group
    remainder = count - share * width
    for zones in combinations([zone for zone, size in enumerate(sizes) if size >= share], width):
        shares = [(zone, share) for zone in zones]
        if not remainder:
            yield shares
            continue
        spare = {zone: (sizes[zone] - share) // group for zone in zones}
        givers = [zone for zone in zones if spare[zone]]
        for size in range(len(givers), 0, -1):
            for subset in combinations(givers, size):
                if sum(spare[zone] for zone in subset) * group >= remainder:
                    turns = _in_rotation({zone: spare[zone] for zone in subset})
                    yield shares + [(zone, group) for zone in islice(turns, remainder // group)]


def _in_rotation(turns: dict[int, int]) -> Iterator[int]:
    for zone in cycle(turns):
        if turns[zone]:
            turns[zone] -= 1
            yield zone


def _imbalance(sizes: list[int], takes: Takes) -> float:
    left = list(sizes)
    for zone, amount in takes:
        left[zone] -= amount
    mean = _rounded(sum(left) / len(left))
    return _rounded(math.sqrt(sum((size - mean) ** 2 for size in left) / len(left)))


def _rounded(value: float) -> float:
    """To three decimals, with halves going up as in Go."""
    return math.floor(value * 1000 + 0.5) / 1000
