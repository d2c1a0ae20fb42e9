"""Which CPUs of a pool a pinned pod gets.

The steps go from the tightest fit to the loosest: whole cores in one zone, in one socket, in
several sockets; single threads in one zone, in one socket; and at last whatever is left. Each
first keeps clear of pods with the same exclusive policy, and then tries again without.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kscheduler.numa.bits import mask_of, members
from kscheduler.numa.koordinator import refusal
from kscheduler.numa.koordinator.layout import Core, Layout
from kscheduler.numa.koordinator.refusal import Refusal

FULL_CORES = "FullPCPUs"
SPREAD = "SpreadByPCPUs"
CORE_LEVEL = "PCPULevel"
ZONE_LEVEL = "NUMANodeLevel"


class Pinning(NamedTuple):
    policy: str  # FULL_CORES or SPREAD
    strict: bool = False
    exclusive: str = ""  # CORE_LEVEL, ZONE_LEVEL or nothing

    @property
    def whole_cores_only(self) -> bool:
        return self.strict and self.policy == FULL_CORES


def narrow(layout: Layout, free: int, pinning: Pinning) -> int:
    """The free CPUs that the policy allows."""
    if not pinning.strict:
        return free
    return layout.whole_cores(free) if pinning.policy == FULL_CORES else layout.first_threads(free)


@dataclass(frozen=True, slots=True)
class Chooser:
    layout: Layout
    pinning: Pinning
    pack: bool = False  # MostAllocated: take from where the fewest CPUs are left.
    rivals: int = 0  # The CPUs of pods that have the same exclusive policy.

    def choose(self, pool: int, count: int) -> int | Refusal:
        """`count` CPUs of a pool that has been narrowed."""
        if pool.bit_count() < count:
            return refusal.NO_CPUS
        picked = self._pick(pool, count)
        if self.pinning.strict:
            per_core = self.layout.per_core if self.pinning.policy == FULL_CORES else 1
            if len(self.layout.cores_holding(picked)) * per_core != count:
                return refusal.policy_unmet(self.pinning.policy)
        return picked

    def _pick(self, pool: int, count: int) -> int:
        if self.pinning.policy == FULL_CORES or self.layout.per_core == 1:
            picked = (
                self._cores_in_a_zone(pool, count)
                or self._cores_in_a_socket(pool, count)
                or self._cores_across_sockets(pool, count)
            )
        else:
            picked = self._threads_in_a_zone(pool, count) or self._threads_in_a_socket(pool, count)
        for levels in ((CORE_LEVEL, ZONE_LEVEL), ()):
            if need := count - picked.bit_count():
                left = pool & ~picked & ~self._avoided(*levels, own=picked)
                picked |= mask_of(self._the_rest(left, picked)[:need])
        return picked

    def _cores_in_a_zone(self, pool: int, need: int) -> int:
        if need > self.layout.per_zone:
            return 0
        for left in dict.fromkeys((pool & ~self._avoided(ZONE_LEVEL), pool)):
            whole = self.layout.whole_cores(left)
            if offers := _offers(self.layout.zones, whole, need):
                best = min(offers, key=self._zone_rank(left, whole, offers))
                return mask_of(self.layout.by_core(offers[best])[:need])
        return 0

    def _cores_in_a_socket(self, pool: int, need: int) -> int:
        if need > self.layout.per_socket:
            return 0
        offers = _offers(self.layout.sockets, self.layout.whole_cores(pool), need)
        return mask_of(self.layout.by_core(min(offers.values(), key=self._size, default=0))[:need])

    def _cores_across_sockets(self, pool: int, need: int) -> int:
        """May fall short, by a part of a core or for lack of whole ones."""
        offers = _offers(self.layout.sockets, self.layout.whole_cores(pool), 1).values()
        picked, skipped = 0, []
        for offer in sorted(offers, key=int.bit_count, reverse=True):
            if (picked | offer).bit_count() <= need:
                picked |= offer
            else:
                skipped.append(offer)
        skipped.sort(key=int.bit_count)
        more = [cpu for offer in skipped for cpu in self.layout.by_core(offer)]
        missing = need - picked.bit_count()
        return picked | mask_of(more[: missing - missing % self.layout.per_core])

    def _threads_in_a_zone(self, pool: int, need: int) -> int:
        if need > self.layout.per_zone:
            return 0
        for left, offered in self._thread_passes(pool, CORE_LEVEL, ZONE_LEVEL):
            if offers := _offers(self.layout.zones, offered, need):
                best = min(offers, key=self._zone_rank(left, left, offers))
                return mask_of(self._deal(list(members(offers[best])))[:need])
        return 0

    def _threads_in_a_socket(self, pool: int, need: int) -> int:
        if need > self.layout.per_socket:
            return 0
        for _, offered in self._thread_passes(pool, CORE_LEVEL):
            if offers := _offers(self.layout.sockets, offered, need):
                best = min(offers.values(), key=self._size)
                return mask_of(self._deal(list(members(best)))[:need])
        return 0

    def _thread_passes(self, pool: int, *levels: str) -> Iterator[tuple[int, int]]:
        """For each pass, the CPUs that count and those on offer."""
        left = pool & ~self._avoided(*levels)
        yield left, self.layout.first_threads(left)
        yield pool, pool

    def _the_rest(self, pool: int, picked: int) -> list[int]:
        sockets = {
            socket: (-(picked & mask).bit_count(), self._size(pool & mask))
            for socket, mask in self.layout.sockets.items()
        }
        zones = {zone: self._size(pool & mask) for zone, mask in self.layout.zones.items()}

        def rank(core: Core) -> tuple[int, ...]:
            return (*sockets[core.socket], zones[core.zone], (core.mask & pool).bit_count())

        cores = sorted([core for core in self.layout.cores if core.mask & pool], key=rank)
        return self._deal([cpu for core in cores for cpu in core.cpus if pool >> cpu & 1])

    def _zone_rank(
        self, pool: int, counted: int, offers: dict[int, int]
    ) -> Callable[[int], tuple[int, int]]:
        def rank(zone: int) -> tuple[int, int]:
            first = (offers[zone] & -offers[zone]).bit_length() - 1
            socket = self.layout.sockets[self.layout.core_of[first].socket]
            return self._size(counted & self.layout.zones[zone]), self._size(pool & socket)

        return rank

    def _size(self, cpus: int) -> int:
        """Sorts first where the strategy would go."""
        return cpus.bit_count() if self.pack else -cpus.bit_count()

    def _avoided(self, *levels: str, own: int = 0) -> int:
        """What the pod keeps clear of, if its exclusive policy is one of `levels`."""
        held = self.rivals | own
        if not held or self.pinning.exclusive not in levels:
            return 0
        if self.pinning.exclusive == CORE_LEVEL:
            return sum(self.layout.cores_holding(held))
        return self.layout.cpus_in(self.layout.zones_holding(held))

    def _deal(self, cpus: list[int]) -> list[int]:
        """The first CPU of each core, then the second of each, and so on."""
        if len(cpus) <= self.layout.per_core:
            return cpus
        seen: dict[int, int] = {}
        rounds = {}
        for cpu in cpus:
            core = self.layout.core_of[cpu].cpus[0]
            rounds[cpu] = seen[core] = seen.get(core, 0) + 1
        return sorted(cpus, key=rounds.__getitem__)


def _offers(units: dict[int, int], cpus: int, need: int) -> dict[int, int]:
    """The zones or sockets that hold at least `need` of these CPUs, by ascending id."""
    return {unit: mask & cpus for unit, mask in units.items() if (mask & cpus).bit_count() >= need}
