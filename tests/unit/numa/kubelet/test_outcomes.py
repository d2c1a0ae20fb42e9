"""The bounded search for a pod's outcomes, beside a trial of every pick of devices."""

import sys
from collections import Counter
from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from kscheduler.numa.kubelet import exploration
from kscheduler.numa.kubelet.admission import Admitted, admit, outcomes
from kscheduler.numa.kubelet.budget import STEPS, Budget
from kscheduler.numa.kubelet.causes import NOT_PROVEN, Cause, Refusal, detail
from kscheduler.numa.kubelet.chance import Odometer
from kscheduler.numa.kubelet.demand import APP, INIT, SIDECAR, Demand, Need
from kscheduler.numa.kubelet.node import Options, Supply, kubelet
from kscheduler.numa.machine import Cpu, cpu_layout

KINDS = [f"example.com/d{kind}" for kind in range(8)]


def machine(policy, zones, devices, scope="container", cpus=4, memory=0, options=Options()):  # noqa: B008
    """`devices`: for each kind, its supply, or how many each zone has."""
    ids = range(zones * cpus)
    layout = cpu_layout(Cpu(n, n // 2, n // cpus // 2, n // cpus) for n in ids)
    sizes = {"cpu": cpus} | ({"memory": memory} if memory else {})
    sizes |= dict(zip(KINDS, devices, strict=False))
    supplies = tuple(
        size if isinstance(size, Supply) else Supply(name, (size,) * zones, (size,) * zones)
        for name, size in sizes.items()
    )
    apart = tuple(
        tuple(10 + 2 * (a != b) + 20 * (a // 2 != b // 2) for b in range(zones))
        for a in range(zones)
    )
    return kubelet(policy, scope, tuple(range(zones)), apart, supplies, layout, 0, options)


def need(*devices, role=APP, **others):
    amounts = others | dict(zip(KINDS, devices, strict=False))
    return Need("c", role, tuple(sorted((name, n) for name, n in amounts.items() if n)))


def verdict(node, *needs, state=None):
    found = outcomes(node, state or node.empty, Demand(needs))
    return next((o.cause for o in found.listed if isinstance(o, Refusal)), "admitted")


def random_case(rng):
    zones = rng.choice([2, 2, 3, 4])
    supplies = []
    for name in KINDS[: rng.randint(1, 3)]:
        others = rng.choice([(), (), (), (0,), (3,), (0, 3)])
        counts = tuple(rng.choice([1, 2, 3, 3, 4]) for _ in range(zones + len(others)))
        supplies.append(Supply(name, counts, counts, others))
    options = Options(*(rng.random() < 0.2 for _ in range(4)))
    policy = rng.choice(["restricted", "best-effort", "best-effort", "single-numa-node"])
    scope = rng.choice(["container", "container", "container", "pod"])
    node = machine(policy, zones, supplies, scope, 4, rng.choice([0, 8]), options)
    node = replace(node, hides_sidecars=rng.random() < 0.2)

    def any_need(role, most):
        devices = [rng.randint(0, most) for _ in supplies]
        cpu, memory = rng.choice([0, 0, 2, 1 + most]), rng.choice([0, 1, 1, 2 * most])
        return need(*devices, role=role, cpu=cpu, memory=memory)

    earlier = need(1, cpu=rng.choice([0, 1, 2, 6]), memory=rng.choice([0, 1, 9, 17]))
    state = getattr(admit(node, node.empty, Demand((earlier,))), "state", node.empty)
    roles = [*rng.choices([INIT, SIDECAR], k=rng.choice([0, 0, 1, 2])), *[APP] * rng.randint(1, 2)]
    needs = [any_need(role, rng.choice([1, 2] if at else [2, 5])) for at, role in enumerate(roles)]
    return node, state, Demand(tuple(needs))


def case_of_chance(rng):
    """The first container spans two zones, and leaves the others little."""
    sizes = [rng.randint(3, 5) for _ in range(rng.randint(1, 3))]
    policy, memory = rng.choice([("restricted", 0), ("restricted", 0), ("best-effort", 4)])
    node = machine(policy, rng.choice([2, 2, 3]), sizes, memory=memory)
    roles = [*rng.choices([INIT, SIDECAR, SIDECAR], k=rng.randrange(3)), APP, APP]
    needs = [need(*(size + rng.randint(1, 2) for size in sizes), role=roles[0])]
    for role in roles[1:]:
        devices = [rng.choice([0, 1, 1, 2, 3]) for _ in sizes]
        needs.append(need(*devices, role=role, cpu=rng.randrange(3), memory=rng.randrange(5)))
    return node, node.empty, Demand(tuple(needs))


def case_of_headroom(rng):
    """Small containers follow a wide one, on a machine that may just have room for them."""
    sizes, zones = [rng.randint(2, 4) for _ in range(rng.randint(1, 2))], rng.choice([2, 2, 3, 4])
    options = Options(whole_cores=rng.random() < 0.1, by_socket=rng.random() < 0.2)
    policy, memory = rng.choice(["restricted", "best-effort"]), rng.choice([0, 4, 6])
    node = machine(policy, zones, sizes, memory=memory, options=options)
    wide = {"cpu": rng.choice([0, 0, 6]), "memory": rng.choice([0, 0, memory + 1])}
    needs = [need(*(size + 1 for size in sizes), role=SIDECAR, **wide)]
    for _ in range(rng.randint(1, 4)):
        devices = [rng.choice([0, 1, 1, 2]) for _ in sizes]
        needs.append(need(*devices, cpu=rng.choice([0, 0, 2]), memory=rng.randrange(4)))
    return node, node.empty, Demand(tuple(needs))


def every_pick(node, state, demand):
    odometer = Odometer()
    return odometer.each(lambda: admit(node, state, demand, odometer, Budget(sys.maxsize)))


def gist(outcome):
    return outcome[:2] if isinstance(outcome, Refusal) else (outcome.state, outcome.holding)


def placed(found):
    return {(o.state, o.holding) for o in found if isinstance(o, Admitted)}


def test_the_bounded_search_never_admits_what_the_exhaustive_one_refuses(long, monkeypatch):
    seen = Counter()
    for seed in range(5000 if long else 600):
        rng = Random(seed)
        node, state, demand = (random_case, case_of_chance, case_of_headroom)[seed % 3](rng)
        if len(truth := list(islice(every_pick(node, state, demand), 500))) == 500:
            continue
        refused = any(isinstance(outcome, Refusal) for outcome in truth)
        widest = max((h.zones(node).bit_count() for _, h in placed(truth)), default=0)
        # Past so many stocks of one resource, an envelope stands in for them.
        scant = [(STEPS, 1), (rng.randrange(3000), 2), (rng.randrange(100), 128)]
        for steps, stocks in ((100 * STEPS, 1000), *scant):
            monkeypatch.setattr(exploration, "_MOST_STOCKS", stocks)
            found = outcomes(node, state, demand, Budget(steps))
            refusals = [outcome for outcome in found.listed if isinstance(outcome, Refusal)]
            assert refusals or not refused, seed
            assert refused or refusals in ([], [NOT_PROVEN]), seed
            assert refusals or found.widest >= widest, seed
            if found.complete:
                assert placed(found.listed) == placed(truth), seed
                assert found.widest == widest, seed
            if steps > STEPS:
                assert bool(refusals) == refused, seed
                assert gist(found.listed[0]) == gist(truth[0]), seed
            seen[refused, bool(placed(truth)), bool(refusals), found.complete] += len(truth) > 1
    by_chance, sampled, unproven = (1, 1, 1, 1), (0, 1, 0, 0), (0, 1, 1, 0)
    assert min(seen[by_chance], seen[sampled], seen[unproven]) > 10, seen


@pytest.mark.parametrize("kinds", [1, 3, 8])
def test_a_pick_that_spoils_a_later_container_is_found_among_any_number(kinds):
    node = machine("restricted", 2, [4, *[9] * (kinds - 1)])
    first = need(5, *[10] * (kinds - 1))
    assert verdict(node, first, need(3)) is Cause.NO_ROOM
    assert verdict(node, first, need(2)) == "admitted"


def test_kinds_that_may_be_left_in_different_zones_cannot_be_had_together():
    node = machine("restricted", 2, [9, 9])
    assert verdict(node, need(10, 10), need(4)) == "admitted"
    assert verdict(node, need(10, 10), need(1, 1)) is Cause.NO_ROOM


@pytest.mark.parametrize("memory", [0, 100])
def test_a_sample_of_countless_outcomes_still_proves_the_admission(memory):
    node = machine("best-effort", 8, [64] * 4, cpus=16, memory=memory)
    wide, narrow = need(30, 30, 30, 30, cpu=70, memory=450), need(2, 2, 2, 2, cpu=2, memory=1)
    found = outcomes(node, node.empty, Demand((wide, narrow, narrow)))
    assert all(isinstance(outcome, Admitted) for outcome in found.listed)
    assert not found.complete
    assert outcomes(node, node.empty, Demand((wide,))).widest == 5


@pytest.mark.parametrize("policy", ["single-numa-node", "restricted", "best-effort"])
@pytest.mark.parametrize("scope", ["container", "pod"])
@pytest.mark.parametrize("count", [75, 256])
def test_many_containers_with_eight_kinds_of_device_get_their_answer(policy, scope, count):
    node = machine(policy, 8, [256] * 8, scope, cpus=256, memory=1000)
    assert verdict(node, *[need(*[1] * 8, cpu=1, memory=1)] * count) == "admitted"


@pytest.mark.parametrize(
    ("policy", "zones", "kinds"),
    [("restricted", 8, 8), ("restricted", 2, 1), ("best-effort", 2, 8)],
)
def test_74_small_containers_after_a_wide_one_are_admitted_by_counting(policy, zones, kinds):
    node = machine(policy, zones, [80] * kinds, memory=1000)
    small = need(*[1] * kinds, memory=1)
    assert verdict(node, need(*[81] * kinds), *[small] * 74) == "admitted"


def test_75_containers_that_each_span_zones_are_judged_by_totals():
    node = machine("best-effort", 8, [30] * 8, cpus=16)
    assert (
        verdict(node, need(cpu=40), *[need(31, *[3] * 7), *[need(2, *[3] * 7)] * 73]) == "admitted"
    )
    assert verdict(node, *[need(*[3] * 8)] * 81) is Cause.EXHAUSTED


def test_a_lone_container_is_admitted_even_if_the_closest_set_cannot_be_found():
    node = machine("restricted", 64, [], options=Options(prefer_closest=True))
    assert verdict(node, need(cpu=83)) == "admitted"
    assert not outcomes(node, node.empty, Demand((need(cpu=83),))).complete
    assert verdict(node, need(cpu=83), need(cpu=4)) is Cause.UNPROVEN
    assert "too many ways" in detail(node, NOT_PROVEN)


def test_admissions_that_share_a_budget_stop_when_it_is_spent():
    node, budget = machine("restricted", 2, [4]), Budget(1000)
    found = [admit(node, node.empty, Demand((need(1), need(1))), budget=budget) for _ in range(100)]
    assert isinstance(found[0], Admitted)
    assert found[-1] is NOT_PROVEN
