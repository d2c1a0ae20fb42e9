"""The kubelet model's answers for many nodes at once, wherever they are plain.

A kubelet that aligns gives a container the lowest zone that has all it wants, if there is one. So
a pod is admitted, and its zone known, where each container would go to the same zone and that zone
holds them all. It is refused where a container must have one zone and none will do, or where the
whole machine is short. The other nodes are left to the model.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from propcache import cached_property

from kscheduler.api.quantity import CPU, MEMORY
from kscheduler.api.requests import Items
from kscheduler.framework import Mask, Nodes
from kscheduler.numa.kubelet import node as model
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.ledger.history import splits_cores
from kscheduler.numa.lowest_zone import Ranks, lowest_zone_ranks
from kscheduler_plugins.node_resource_topology_match import columns
from kscheduler_plugins.node_resource_topology_match.columns import KINDS, LARGEST, TOTAL, ZONES
from kscheduler_plugins.node_resource_topology_match.rules import UNKNOWN, Request

_STRICT = KINDS[model.SINGLE_NUMA_NODE] | KINDS[model.RESTRICTED]
ALIGNING = _STRICT | KINDS[model.BEST_EFFORT]


class ZoneFit:
    def __init__(self, request: Request, nodes: Nodes) -> None:
        self.request, self.nodes = request, nodes
        self.demand: Demand = request.demand
        self.whole: Items = tuple(self.demand.peak.items())
        self.parts = [need for need in self.demand.needs if need.amounts]
        self._rooms: dict[tuple[str, bool], NDArray[np.int64]] = {}
        self._first: dict[tuple[Items, bool], Ranks] = {}
        self.traits = self._traits()
        self.present = int(np.bitwise_or.reduce(self.traits))

    def _traits(self) -> NDArray[np.uint16]:
        """A node that lacks a resource which must be in its zones counts as unknown."""
        traits = self.nodes.column(columns.TRAITS)
        for resource in self.request.must_be_zoned:
            lacking = (self.room(resource)[LARGEST] == 0) & (traits & KINDS[UNKNOWN] == 0)
            traits = np.where(lacking, KINDS[UNKNOWN] | columns.OPAQUE, traits).astype(np.uint16)
        return traits

    def having(self, traits: int) -> Mask:
        """The nodes that have any of them."""
        return (self.traits & traits).astype(bool)

    def room(self, resource: str, sure: bool = True) -> NDArray[np.int64]:
        sure = sure or not self.present & columns.UNCERTAIN
        if (resource, sure) not in self._rooms:
            grid = self.nodes.column(columns.room(resource, sure=sure))
            if len(grid) <= ZONES:  # No node has zones.
                grid = np.pad(grid, ((0, ZONES + 1 - len(grid)), (0, 0)))
            self._rooms[resource, sure] = grid
        return self._rooms[resource, sure]

    @cached_property
    def depth(self) -> int:
        """No node has more zones. A column that has seen a larger node go is deeper."""
        return min(len(self.room(resource)) for resource, _ in self.whole) - ZONES

    def first_fit(self, amounts: Items, sure: bool = True) -> Ranks:
        sure = sure or not self.present & columns.UNCERTAIN
        if (amounts, sure) not in self._first:
            zones = slice(ZONES, ZONES + self.depth)
            wants = [(self.room(resource, sure)[zones], amount) for resource, amount in amounts]
            self._first[amounts, sure] = lowest_zone_ranks(wants)
        return self._first[amounts, sure]

    @cached_property
    def opaque(self) -> Mask | None:
        traits = columns.OPAQUE | columns.PROBING * splits_cores(self.demand, 2)
        return self.having(traits) if self.present & traits else None

    @cached_property
    def fitting(self) -> Mask:
        """Where some zone is sure to hold the whole pod, and the columns tell enough."""
        fitting = self.first_fit(self.whole).astype(bool)
        for name, amount in self.whole:
            if name not in (CPU, MEMORY):  # Devices may have no zones, and no zone huge pages.
                fitting &= self.room(name)[TOTAL] >= amount
        if self.present & columns.WHOLE_CORES and CPU in self.demand.peak:
            threads, physical = self.nodes.column(columns.CORES)
            counts = [amount for need in self.parts for name, amount in need.amounts if name == CPU]
            fitting &= physical >= sum(counts)
            fitting &= np.gcd.reduce(counts) % threads == 0
        return fitting if self.opaque is None else fitting > self.opaque

    @cached_property
    def placed(self) -> Mask:
        """Where the pod is sure to get the zone `first_fit(whole)`, if the kubelet aligns."""
        zone, placed = self.first_fit(self.whole), self.fitting
        if self.demand.simple and not self.present & columns.UNCERTAIN:
            return placed
        together: Mask = np.logical_and.reduce(
            [self.first_fit(n.amounts, False) == zone for n in self.parts]
        )
        if self.present & columns.POD_SCOPE:
            as_one = (self.first_fit(self.whole, False) == zone) & self._sums_up
            together = np.where(self.having(columns.POD_SCOPE), as_one, together)
        return placed & together

    @property
    def _sums_up(self) -> bool:
        """Whether a kubelet of pod scope asks for the whole pod."""
        return len(self.demand.as_one) == len(self.whole)

    def pinned(self) -> Mask:
        """Where something of the pod gets a zone."""
        return np.logical_or.reduce([self.room(name)[LARGEST] > 0 for name, _ in self.whole])  # type: ignore[no-any-return]

    def slots(self) -> NDArray[np.int64]:
        """About how many such pods each node takes: zone by zone, where each gets one zone."""
        zones, most = slice(ZONES, ZONES + self.depth), 1 << 20
        each = np.minimum.reduce([self.room(name)[zones] // n for name, n in self.whole])
        by_zones = np.minimum(each, most).sum(axis=0)
        in_all = np.minimum.reduce([self.room(name)[TOTAL] // n for name, n in self.whole])
        confined = self.having(_STRICT) & (by_zones > 0)
        return np.asarray(np.where(confined, np.minimum(by_zones, in_all), in_all))

    def shortfalls(self) -> list[tuple[str, Items, Mask]]:
        """For the pod and each container: what it wants of one zone, and where none has that."""
        if not self.present & _STRICT:
            return []
        subjects = [(f"{need.role} {need.name}", need.amounts) for need in self.parts]
        found = [(subject, amounts, self._homeless(amounts)) for subject, amounts in subjects]
        if not self.present & columns.POD_SCOPE or self.demand.simple:
            return found
        in_pod_scope = self.having(columns.POD_SCOPE)
        found = [(subject, amounts, mask > in_pod_scope) for subject, amounts, mask in found]
        if as_one := self.demand.as_one:
            tied = in_pod_scope & self._has_units(as_one)
            found.append(("pod", as_one, self._homeless(as_one) & tied))
        return found

    def _has_units(self, amounts: Items) -> Mask:
        """Where some of these are CPUs or devices with zones.

        Memory that fits nowhere is left out of a pod's hint. With nothing else in the hint, each
        container may still find a zone of its own.
        """
        units = [self.room(name)[LARGEST] > 0 for name, _ in amounts if not model.is_memory(name)]
        return reduce(np.logical_or, units, np.zeros(len(self.traits), bool))

    def _homeless(self, amounts: Items) -> Mask:
        confined = self.having(KINDS[model.SINGLE_NUMA_NODE])
        if self.present & KINDS[model.RESTRICTED]:
            # If one resource could fit one zone, all must. Memory's kinds have a width in common.
            alone = sum(model.is_memory(name) for name, _ in amounts) == 1
            for name, amount in amounts:
                if alone or not model.is_memory(name):
                    confined |= self.having(_STRICT) & (self.room(name)[LARGEST] >= amount)
        return confined > self.first_fit(amounts, False).astype(bool)

    def exhausted(self) -> list[tuple[str, int, Mask]]:
        """For each resource: the amount, and where all zones together have less."""
        if (
            not self.present & sum(KINDS.values()) & ~KINDS[model.SINGLE_NUMA_NODE]
            and len(self.parts) == 1
        ):
            return []
        return [(name, amount, self.room(name)[TOTAL] < amount) for name, amount in self.whole]
