"""What the topology, device, CPU and memory managers give to one container after another."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import chain
from operator import add, or_, sub

from msgspec import Struct

from kscheduler.api.quantity import CPU
from kscheduler.api.requests import Items
from kscheduler.numa.bits import members
from kscheduler.numa.kubelet.budget import Budget
from kscheduler.numa.kubelet.causes import Cause, Refusal, Want
from kscheduler.numa.kubelet.chance import Chance
from kscheduler.numa.kubelet.demand import INIT, SIDECAR, Need
from kscheduler.numa.kubelet.devices import Draw, Stock, draw
from kscheduler.numa.kubelet.distribution import distribute
from kscheduler.numa.kubelet.holding import Block, Holding, ManagerState, release
from kscheduler.numa.kubelet.merge import Hint, Merge
from kscheduler.numa.kubelet.node import NONE, Counts, Kubelet, State
from kscheduler.numa.kubelet.offers import MemoryOffers, UnitOffers, groups_allow, zone_sets
from kscheduler.numa.kubelet.outcome import Grant
from kscheduler.numa.kubelet.packing import pack, packing_steps
from kscheduler.numa.kubelet.widths import Wants, memory_width, unit_width

_NO_HINT = Hint(0, False)


class Request(Struct, frozen=True):
    """Amounts by supply, without those that this kubelet does not pin."""

    devices: Wants
    cpus: int
    memory: Wants
    aligned: Wants  # Those of the CPUs and devices that have zones.
    steps: int  # What a container costs to place, searches apart.


@lru_cache(maxsize=2048)
def request_of(kubelet: Kubelet, amounts: Items) -> Request:
    devices, memory, aligned, cpus, steps = [], [], [], 0, 12 + len(amounts) // 4
    for name, amount in amounts:
        if (index := kubelet.index.get(name)) is None:
            continue
        steps += 8 + len(kubelet.places[index]) // 2
        if index in kubelet.kinds:
            memory.append((index, amount))
            continue
        if name == CPU:
            cpus = amount
        else:
            devices.append((index, amount))
        if index in kubelet.zoned:
            aligned.append((index, amount))
    return Request(tuple(devices), cpus, tuple(memory), tuple(aligned), steps)


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Allocator(ManagerState):
    """The kubelet's books in the course of one pod's admission."""

    __slots__ = (
        "before",
        "budget",
        "chance",
        "given_cpus",
        "hidden",
        "placed",
        "reusable",
        "reusable_cpus",
        "reusable_memory",
    )

    TABLES = ("reusable", "hidden", "reusable_memory")

    def __init__(self, kubelet: Kubelet, state: State, chance: Chance, budget: Budget) -> None:
        super().__init__(kubelet, state)
        self.before = state
        self.chance, self.budget = chance, budget
        self.placed: list[Block] = []
        self.reusable: dict[int, Counts] = {}  # CPUs and devices, by supply.
        self.hidden: dict[int, Counts] = {}  # Those of sidecars that the kubelet hides.
        self.given_cpus = self.reusable_cpus = 0
        self.reusable_memory: dict[tuple[int, int], int] = {}  # By kind and zone set.

    def holding(self) -> Holding:
        units = [
            (index, tuple(map(sub, before, self.free[index])))
            for index, before in enumerate(self.before.free)
            if before is not self.free[index] and index not in self.kubelet.kinds
        ]
        unseen = dict(self.reusable)
        for index, counts in self.hidden.items():
            unseen[index] = tuple(map(add, unseen[index], counts)) if index in unseen else counts
        leftovers = sorted(item for item in unseen.items() if any(item[1]))
        return Holding(
            tuple(units),
            self.given_cpus & self.kubelet.empty.cpus,
            tuple(self.placed),
            tuple(leftovers),
        )

    def swept(self, refusal: Refusal) -> Refusal:
        """With the trace of what the pod was given before it was refused."""
        if (after := self.state()) == self.before:
            return refusal
        return refusal._replace(midway=True, trace=release(self.kubelet, after, self.holding()))

    def grant(self, need: Need, place: int, hint: Hint | None) -> Grant:
        """`hint` is None if the container has yet to get one."""
        request = request_of(self.kubelet, need.amounts)
        self.budget.spend(request.steps)
        hint = hint or self.hint(request, need)
        devices = [(i, self.give_devices(need, hint, i, n)) for i, n in request.devices]
        cpus = self.give_cpus(need, hint, request.cpus) if request.cpus else 0
        stage = place + 1 if need.role == INIT else 0
        memory = self.give_memory(need, hint, request.memory, stage) if request.memory else 0
        return Grant(need.name, hint, tuple(devices), cpus, memory)

    def merge(self, request: Request) -> Merge:
        kubelet, budget, units = self.kubelet, self.budget, []
        budget.spend(request.steps // 2)
        for index, amount in request.aligned:
            width = unit_width(kubelet, index, amount).charged(budget)
            stock = self.free[index], self.reusable.get(index)
            units.append(UnitOffers(kubelet, index, amount, width, *stock))
        memory = self.memory_offers(request.memory) if request.memory else None
        return Merge(kubelet, budget, units, memory)

    def hint(self, request: Request, need: Need | None) -> Hint:
        if self.kubelet.policy == NONE:
            return _NO_HINT
        merge = self.merge(request)
        if self.chance.guessing and (first := next(sets := merge.all_preferred(), 0)):
            name = need.name if need else ""
            return merge.as_preferred(self.chance.hint(name, chain([first], sets)))
        if hint := merge.hint():
            return hint
        raise self.refusal(merge.why_not(), need, merge.units, merge.memory)

    def stock(self, index: int) -> Stock:
        nothing = (0,) * len(self.free[index])
        reusable, hidden = self.reusable.get(index, nothing), self.hidden.get(index, nothing)
        return Stock(self.free[index], reusable, hidden)

    def set_stock(self, index: int, stock: Stock) -> None:
        self.free[index], self.reusable[index] = stock.free, stock.reusable
        if self.kubelet.hides_sidecars:
            self.hidden[index] = stock.hidden

    def give_devices(self, need: Need, hint: Hint, index: int, count: int) -> Counts:
        stock = self.stock(index)
        if sum(stock.free) + sum(stock.reusable) < count:
            raise self._exhausted(need, index, count)
        drawn = draw(self.kubelet.places[index], stock, hint.zones, count)
        return self.take_devices(need, hint, index, count, drawn)

    def take_devices(self, need: Need, hint: Hint, index: int, count: int, drawn: Draw) -> Counts:
        given, pool, missing = drawn
        if missing:
            picked = self.chance.pick(need.name, self.kubelet.supplies[index].name, pool, missing)
            given = tuple(map(add, given, picked))
        self.set_stock(index, self.stock(index).after(given, need.role, self.hides(need)))
        return given

    def hides(self, need: Need) -> bool:
        return self.kubelet.hides_sidecars and need.role == SIDECAR

    def give_cpus(self, need: Need, hint: Hint, count: int) -> int:
        kubelet, index = self.kubelet, self.kubelet.index[CPU]
        if kubelet.options.whole_cores:
            self._check_cores(need, count)
        pool = self.cpus | self.reusable_cpus
        if pool.bit_count() < count:
            raise self._exhausted(need, index, count)
        near = pool & kubelet.cpus_near(hint.zones)
        cpus = self._take_cpus(near, min(count, near.bit_count())) if near else 0
        if missing := count - cpus.bit_count():
            cpus |= self._take_cpus(pool & ~cpus, missing)
        self.given_cpus |= cpus
        self.set_cpus(self.cpus & ~cpus)
        if need.role == INIT or self.reusable_cpus:
            kept = self.reusable_cpus
            self.reusable_cpus = kept | cpus if need.role == INIT else kept & ~cpus
            self.reusable[index] = kubelet.count(self.reusable_cpus)
        if self.hides(need):
            self.hidden[index] = tuple(map(add, self.stock(index).hidden, kubelet.count(cpus)))
        return cpus

    def _check_cores(self, need: Need, count: int) -> None:
        """Reusable CPUs do not count here."""
        physical = self.cpus & self.kubelet.physical_cpus
        if count % self.kubelet.layout.threads_per_core:
            cause = Cause.PART_OF_CORE
        elif count > physical.bit_count():
            cause = Cause.FEW_CORES
        else:
            return
        want = Want(CPU, count, self.kubelet.count(physical))
        raise Refused(Refusal(cause, _subject(need), (want,)))

    def _take_cpus(self, pool: int, count: int) -> int:
        layout, options = self.kubelet.layout, self.kubelet.options
        if options.distribute:
            group = layout.threads_per_core if options.whole_cores else 1
            return distribute(layout, pool, count, group, self.budget)
        self.budget.spend(packing_steps(layout, pool, options))
        return pack(layout, pool, count, options)

    def memory_offers(self, wants: Wants) -> MemoryOffers:
        width = memory_width(self.kubelet, wants).charged(self.budget)
        return MemoryOffers(self, wants, width, self.reusable_memory)

    def give_memory(self, need: Need, hint: Hint, wants: Wants, stage: int) -> int:
        zones = hint.zones
        inside = members(zones)
        for kind, amount in wants:  # Reusable memory does not count here.
            if sum([self.free[kind][zone] for zone in inside]) < amount:
                zones = self._extended(hint, wants)
                break
        # A single zone always passes, even inside a wider group.
        if not zones or (zones.bit_count() > 1 and not groups_allow(self.groups, zones)):
            raise self.refusal(Cause.NO_MEMORY, need, (), self.memory_offers(wants))
        for kind, amount in wants:
            reusable = self.reusable_memory.get((kind, zones), 0)
            self.add_block(kind, zones, max(0, amount - reusable))
            if reusable or stage:
                left = max(reusable, amount) if stage else max(0, reusable - amount)
                self.reusable_memory[kind, zones] = left
                self._shrink_init_blocks(kind, zones, amount)
            self.placed.append(Block(kind, zones, amount, stage, self.hides(need)))
        return zones

    def _extended(self, hint: Hint, wants: Wants) -> int:
        """The first offer that contains the hint; 0 if none does, or if it would be a step down."""
        offers = self.memory_offers(wants)
        if not any(domain & hint.zones == hint.zones for domain in offers.domains(self.budget)):
            return 0
        widest = offers.width if hint.preferred else len(self.kubelet.zones)
        for width in range(offers.width, widest + 1):
            for zones in zone_sets(self.kubelet, self.budget, (), offers, width, (), hint.zones):
                return zones
        return 0

    def _shrink_init_blocks(self, kind: int, zones: int, amount: int) -> None:
        self.budget.spend(len(self.placed) // 16)
        for at, block in enumerate(self.placed):
            if block.stage and block.size and block.kind == kind and block.zones == zones:
                self.placed[at] = block._replace(size=max(0, block.size - amount))
                if (amount := amount - block.size) <= 0:
                    break

    def refusal(
        self,
        cause: Cause,
        need: Need | None,
        units: Sequence[UnitOffers],
        memory: MemoryOffers | None,
    ) -> Refused:
        supplies, size = self.kubelet.supplies, len(self.kubelet.zones)
        wants = [Want(supplies[u.index].name, u.amount, u.pool[:size], u.width) for u in units]
        grouped = False
        if memory:
            for kind, amount in memory.wants:
                reusable = [self.reusable_memory.get((kind, 1 << z), 0) for z in range(size)]
                left = tuple(map(add, self.free[kind], reusable))
                wants.append(Want(supplies[kind].name, amount, left, memory.width))
            grouped = any(group and group.bit_count() != memory.width for group in self.groups)
        tied = reduce(or_, (place for offers in units for place in offers.tied), 0)
        return Refused(Refusal(cause, _subject(need), tuple(wants), tied, grouped))

    def _exhausted(self, need: Need, index: int, count: int) -> Refused:
        pool = tuple(map(add, *self.stock(index)[:2]))
        want = Want(self.kubelet.supplies[index].name, count, pool)
        return Refused(Refusal(Cause.EXHAUSTED, _subject(need), (want,)))


def _subject(need: Need | None) -> str:
    return f"{need.role} {need.name}" if need else "pod"
