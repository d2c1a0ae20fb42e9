"""One way that things may stand on a node: the kubelet's state, and who holds what in it."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from kscheduler.numa.bits import members
from kscheduler.numa.kubelet.holding import Holding, release
from kscheduler.numa.kubelet.node import Kubelet, State
from kscheduler.numa.ledger.report import Amounts

MOST_SCENARIOS = 48
ANONYMOUS = ""  # In place of a UID: the holder of what is in use by we do not know whom.


class Scenario(Struct, frozen=True):
    state: State
    held: Mapping[str, Holding]  # By UID.
    anonymous: Amounts = ()  # The part of a stock report's use that is put down to no pod.

    def holding(self, uid: str, holding: Holding, state: State) -> "Scenario":
        return Scenario(state, {**self.held, uid: holding}, self.anonymous)

    def without(self, kubelet: Kubelet, uids: Collection[str]) -> "Scenario":
        held, state = dict(self.held), self.state
        for uid in sorted(uids):
            if uid in held:
                state = release(kubelet, state, held.pop(uid))
        return Scenario(state, held, self.anonymous)

    def past_stage(self, kubelet: Kubelet, uid: str, stage: int) -> "Scenario":
        """With that pod's init containers done, up to that one."""
        if uid not in self.held:
            return self
        kept, dropped = self.held[uid].after(stage)
        return (
            self.holding(uid, kept, release(kubelet, self.state, dropped))
            if dropped.blocks
            else self
        )


def distinct_scenarios(scenarios: Sequence[Scenario], *, ids: bool) -> Sequence[Scenario]:
    """`ids`: whether to tell them apart by the ids of CPUs, which may be merely presumed."""
    if len(scenarios) == 1:
        return scenarios
    first: dict[object, Scenario] = {}
    for scenario in scenarios:
        held = frozenset(
            (uid, h.units, h.blocks, ids and h.cpus) for uid, h in scenario.held.items()
        )
        first.setdefault((scenario.state.free, scenario.state.groups, held), scenario)
    return list(first.values())


def distinct_states(scenarios: Sequence[Scenario], *, ids: bool) -> list[State]:
    if len(scenarios) == 1:
        return [scenarios[0].state]
    first: dict[object, State] = {}
    for state in [scenario.state for scenario in scenarios]:
        first.setdefault((state.free, state.groups, ids and state.cpus), state)
    return list(first.values())


def fits(state: State, holding: Holding) -> bool:
    for index, counts in holding.units:
        if any(count > free for count, free in zip(counts, state.free[index], strict=True)):
            return False
    sizes: dict[tuple[int, int], int] = {}
    for block in holding.blocks:
        sizes[block.kind, block.zones] = sizes.get((block.kind, block.zones), 0) + block.size
    return all(
        sum([state.free[kind][zone] for zone in members(zones)]) >= size
        for (kind, zones), size in sizes.items()
    )
