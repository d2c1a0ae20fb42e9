"""The states that a node may be in, and how each event since its report changes them.

Three things split one state into several. A stopping pod frees its room before its phase says so,
an init container's memory goes unseen when a later container starts, and the kubelet picks devices
at random. More room can cause a refusal, so none of the states can stand for the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from kscheduler.numa.kubelet.admission import Placement, admit, ideal_width
from kscheduler.numa.kubelet.chance import MOST_OUTCOMES
from kscheduler.numa.kubelet.demand import Demand
from kscheduler.numa.kubelet.holding import Holding, charge, release
from kscheduler.numa.kubelet.node import BEST_EFFORT, Kubelet, Options
from kscheduler.numa.kubelet.node import kubelet as shared_kubelet
from kscheduler.numa.ledger import attribution, floor
from kscheduler.numa.ledger.opening import Opening
from kscheduler.numa.ledger.placement import stored_holdings
from kscheduler.numa.ledger.report import Amounts, Report
from kscheduler.numa.ledger.tenant import NEVER, Tenant
from kscheduler.numa.ledger.world import (
    ANONYMOUS,
    MOST_WORLDS,
    World,
    admissions,
    distinct_worlds,
    fits,
)

_FEW_WORLDS = 4


class Belief(NamedTuple):
    worlds: Sequence[World]  # In the first, nothing has been freed that we did not see go.
    stopping: tuple[str, ...] = ()
    initializing: tuple[str, ...] = ()
    floor: Amounts | None = None  # Set once `worlds` is only a sample.
    doubted: tuple[str, ...] = ()  # The pods that some world refuses.
    vague: bool = False  # A pod has left, and we do not know from which zones.
    located: tuple[str, ...] = ()  # Those of the opening's unlocated pods that we have looked for.


@dataclass(frozen=True, eq=False)
class Course:
    """The rules by which beliefs follow one another, from one report of one node."""

    node: str
    report: Report
    opening: Opening

    @property
    def kubelet(self) -> Kubelet:
        return self.report.kubelet

    def begin(self) -> Belief:
        worlds = self.opening.worlds
        return Belief(worlds, self.opening.strangers, _initializing(worlds))

    def arrive(self, belief: Belief, tenant: Tenant) -> Belief:
        belief = self.fan_out(belief)
        worlds, refusing, complete = self._as_stored(belief, tenant), [], True
        for world in () if worlds else belief.worlds:
            found = admissions(self.report, world.state, tenant.demand)
            placed = [outcome for outcome in found if isinstance(outcome, Placement)]
            worlds += [world.holding(tenant.uid, p.holding, p.state) for p in placed]
            refusing += [world] if len(placed) < len(found) else []
            complete &= len(found) <= MOST_OUTCOMES
        if tenant.admitted == NEVER:
            worlds += refusing
        elif not worlds:
            worlds = [self._forced(world, tenant) for world in refusing]
        later = self._with(belief, worlds, complete)
        if tenant.demand.passing and tenant.uid in _initializing(worlds):
            later = later._replace(initializing=(*later.initializing, tenant.uid))
        if later.floor:
            later = later._replace(floor=floor.lowered(self.kubelet, later.floor, tenant.demand))
        return later._replace(doubted=(*later.doubted, tenant.uid)) if refusing else later

    def start(self, belief: Belief, tenant: Tenant) -> Belief:
        if tenant.uid not in belief.initializing:
            return belief
        worlds = [world.past_stage(self.kubelet, tenant.uid, NEVER) for world in belief.worlds]
        return self._with(belief, worlds)._replace(initializing=_less(belief.initializing, tenant))

    def stop(self, belief: Belief, tenant: Tenant) -> Belief:
        return self._located(belief, tenant)._replace(stopping=(*belief.stopping, tenant.uid))

    def leave(self, belief: Belief, tenant: Tenant) -> Belief:
        belief = self._located(belief, tenant)
        later = self._with(belief, [w.without(self.kubelet, tenant.uid) for w in belief.worlds])
        unknown = tenant.uid in self.opening.unlocated and len(later.worlds) > 1
        return later._replace(
            stopping=_less(belief.stopping, tenant),
            initializing=_less(belief.initializing, tenant),
            vague=belief.vague or unknown or later.floor is not None,
        )

    def fan_out(self, belief: Belief) -> Belief:
        """Adds the worlds in which what may have ended unseen has ended."""
        for uid in dict.fromkeys(belief.initializing + belief.stopping):
            if len(belief.worlds) >= MOST_WORLDS and belief.floor:
                break
            ended = [
                e for w in belief.worlds for e in self._endings(w, uid, uid in belief.stopping)
            ]
            belief = self._with(belief, [*belief.worlds, *ended])
        return belief

    def _endings(self, world: World, uid: str, stopping: bool) -> Iterator[World]:
        if uid in world.held:
            for stage in {block.stage for block in world.held[uid].blocks} - {0}:
                yield world.past_stage(self.kubelet, uid, stage)
            if stopping:
                yield world.without(self.kubelet, uid)

    def _with(self, belief: Belief, worlds: Sequence[World], complete: bool = True) -> Belief:
        """If they are too many, the floor is taken from the worlds that they came from."""
        worlds = distinct_worlds(worlds, ids=self.report.books is not None)
        lowest = belief.floor
        if lowest is None and (len(worlds) > MOST_WORLDS or not complete):
            lowest = floor.least([floor.room(self.kubelet, w.state) for w in belief.worlds])
        return belief._replace(worlds=worlds[:MOST_WORLDS], floor=lowest)

    def _as_stored(self, belief: Belief, tenant: Tenant) -> list[World]:
        """If we did not see a pod come, its annotation knows better than our order of pods."""
        if tenant.witnessed or not tenant.placement:
            return []
        kubelet, worlds = self.kubelet, []
        for stored in stored_holdings(kubelet, tenant.placement, tenant.uid, self.node):
            if tenant.started == tenant.arrived:
                stored = stored._replace(blocks=stored.lasting_blocks)
            for world in belief.worlds:
                if fits(world.state, stored):
                    holding = attribution.with_cpus(kubelet, world.state.cpus, stored)
                    state = charge(kubelet, world.state, holding)
                    worlds.append(world.holding(tenant.uid, holding, state))
        return worlds

    def _forced(self, world: World, tenant: Tenant) -> World:
        """The kubelet admitted a pod that we took it to refuse, so it is somewhere."""
        ungrouped = world.state._replace(groups=self.kubelet.empty.groups)
        outcome = admit(_lenient(self.kubelet), ungrouped, tenant.demand)
        if not isinstance(outcome, Placement):
            return world
        return world.holding(
            tenant.uid, outcome.holding, charge(self.kubelet, world.state, outcome.holding)
        )

    def _located(self, belief: Belief, tenant: Tenant) -> Belief:
        """Splits the worlds by where a reported pod is, now that it matters."""
        if tenant.uid not in self.opening.unlocated or tenant.uid in belief.located:
            return belief
        belief = belief._replace(located=(*belief.located, tenant.uid))
        # Minding the pods still unlocated rules places out, but costs too much in many worlds.
        others = [
            t.demand for uid, (t, _) in self.opening.unlocated.items() if uid not in belief.located
        ]
        if belief.floor or len(belief.worlds) > _FEW_WORLDS:
            others = []
        sample = belief.worlds[:_FEW_WORLDS] if belief.floor else belief.worlds
        worlds = [found for world in sample for found in self._locations(world, tenant, others)]
        return self._with(belief, worlds) if worlds else belief._replace(vague=True)

    def _locations(self, world: World, tenant: Tenant, others: Sequence[Demand]) -> list[World]:
        if tenant.uid in world.held:
            return [world]
        kubelet, used = self.kubelet, self.opening.used
        _, named = self.opening.unlocated[tenant.uid]
        # Only a wide pod's split depends on the world, so other guesses are shared among them.
        within = (
            used if kubelet.strict and ideal_width(kubelet, tenant.demand) == 1 else world.anonymous
        )
        found = [
            (guess, rest)
            for guess in attribution.guesses(kubelet, within, tenant.demand, named)
            if (rest := attribution.without(kubelet, world.anonymous, guess)) is not None
        ]
        if len(found) > 1:
            found = [
                f for f in found if attribution.leaves_room(kubelet, used, f[1], others)
            ] or found
        return [self._claimed(world, tenant.uid, guess, rest) for guess, rest in found]

    def _claimed(self, world: World, uid: str, guess: Holding, rest: Amounts) -> World:
        """With that part of the anonymous use put down to the pod."""
        kubelet, pool = self.kubelet, world.held[ANONYMOUS]
        holding = attribution.with_cpus(kubelet, pool.cpus, guess.visible)
        state = charge(kubelet, release(kubelet, world.state, pool), holding)
        unclaimed = state._replace(cpus=pool.cpus & ~holding.cpus)
        anonymous = attribution.anonymous_holding(
            kubelet, unclaimed, rest, narrow=self.opening.narrow
        )
        held = {**world.held, uid: holding, ANONYMOUS: anonymous}
        return World(charge(kubelet, state, anonymous), held, rest)


def _initializing(worlds: Sequence[World]) -> tuple[str, ...]:
    staged = (uid for w in worlds for uid, h in w.held.items() if any(b.stage for b in h.blocks))
    return tuple(dict.fromkeys(staged))


def _less(uids: tuple[str, ...], tenant: Tenant) -> tuple[str, ...]:
    return tuple(uid for uid in uids if uid != tenant.uid)


@lru_cache(maxsize=256)
def _lenient(k: Kubelet) -> Kubelet:
    parts = k.scope, k.zones, k.distances, k.supplies, k.layout, k.reserved
    return shared_kubelet(BEST_EFFORT, *parts, Options(), k.hides_sidecars)
