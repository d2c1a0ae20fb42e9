"""How the topology manager merges all offers into one hint (topologymanager/policy.go)."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import count
from operator import and_

from kscheduler.numa.kubelet.node import SINGLE_NUMA_NODE, Kubelet
from kscheduler.numa.kubelet.offers import (
    SEARCH_STEPS,
    MemoryOffers,
    Offers,
    UnitOffers,
    subsets,
    zone_sets,
)


def preferred_sets(
    kubelet: Kubelet, units: Sequence[UnitOffers], memory: MemoryOffers | None
) -> Iterable[int]:
    """The sets that every list offers as preferred, in order."""
    widths = {offers.width for offers in units}
    if memory:
        widths.add(memory.width)
    if not widths:
        return (kubelet.all_zones,)
    width = widths.pop()
    if widths or (width > 1 and kubelet.policy == SINGLE_NUMA_NODE):
        return ()
    return zone_sets(kubelet, units, memory, width)


def best(kubelet: Kubelet, ordered: Iterable[int]) -> int:
    """Of sets of one width; 0 if there is none."""
    if kubelet.options.prefer_closest and kubelet.policy != SINGLE_NUMA_NODE:
        return min(ordered, key=kubelet.distance, default=0)
    return next(iter(ordered), 0)


def compromise(kubelet: Kubelet, units: Sequence[UnitOffers], memory: MemoryOffers | None) -> int:
    """What best-effort takes when no set is preferred: an intersection of one offer a list.

    It aims for the width that the most demanding list needs, so it may be too small for them all.
    """
    units = [offers for offers in units if offers.has(kubelet.all_zones)]
    if not units and not memory:
        return kubelet.all_zones
    narrowest = [_narrowest(kubelet, [offers], None) for offers in units]
    lists: list[tuple[Offers, int]] = [(offers, offers.widest(kubelet)) for offers in units]
    domains = [_Domain(lists)] if lists else []
    if memory:
        narrowest.append(_narrowest(kubelet, [], memory))
        # The memory list is merged once for each kind.
        domains = [_Domain(lists + [(memory, z)] * len(memory.wants)) for z in memory.domains()]
    target = max(narrowest)
    for width in (*range(target, 0, -1), *range(target + 1, len(kubelet.zones) + 1)):
        found = (best(kubelet, domain.intersections(width)) for domain in domains)
        if zones := best(kubelet, sorted(filter(None, found))):
            return zones
    return kubelet.all_zones


def _narrowest(kubelet: Kubelet, units: list[UnitOffers], memory: MemoryOffers | None) -> int:
    widths = range(1, len(kubelet.zones))
    found = (width for width in widths if any(zone_sets(kubelet, units, memory, width)))
    return next(found, len(kubelet.zones))


class _Domain:
    """The intersections of some lists, each of which is given with its widest offer.

    A set is one of them exactly if the zones outside it can be dealt among the lists, with each
    list still an offer without its share.
    """

    def __init__(self, lists: list[tuple[Offers, int]]) -> None:
        self.zones = reduce(and_, (zones for _, zones in lists))
        self.lists = lists
        self._has = [cache(offers.has) for offers, _ in lists]
        self._known: dict[tuple[int, tuple[int, ...]], bool] = {}
        self._steps = count()

    def intersections(self, width: int) -> Iterator[int]:
        widest = tuple(zones for _, zones in self.lists)
        return subsets(
            self.zones,
            width,
            lambda chosen, rest, _: self._deal(self.zones ^ chosen ^ rest, widest),
        )

    def _deal(self, outside: int, offered: tuple[int, ...]) -> bool:
        if not outside:
            return True
        if (outside, offered) not in self._known:
            zone = 1 << outside.bit_length() - 1
            self._known[outside, offered] = next(self._steps) < SEARCH_STEPS and any(
                self._deal(outside ^ zone, (*offered[:i], zones ^ zone, *offered[i + 1 :]))
                for i, zones in enumerate(offered)
                if zones != zone and self._has[i](zones ^ zone)
            )
        return self._known[outside, offered]
