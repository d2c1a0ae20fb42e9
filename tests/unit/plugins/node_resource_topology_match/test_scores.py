"""Scores rate the zones that the pod would really get."""

import pytest

from tests.zoned import GPU, PLUGIN, cluster, machine, pinned


def scores(pod, *nodes, strategy="LeastAllocated", resources=()):
    h = cluster(pod, *nodes, scoringStrategy={"type": strategy, "resources": list(resources)})
    return h.scores("p", PLUGIN)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("LeastAllocated", 77),
        ("MostAllocated", 62),
        ("BalancedAllocation", 98),
        ("LeastNUMANodes", 100),
    ],
)
def test_the_formula_rates_the_first_zone_that_fits(strategy, expected):
    """It takes a half of that zone's CPUs and a quarter of its memory; the band is 40 to 100."""
    zones = (
        {"cpu": (8, 1), "memory": "4Gi"},
        {"cpu": (8, 4), "memory": "4Gi"},
        {"cpu": 8, "memory": "4Gi"},
    )
    assert scores(pinned("p", 2), machine("a", *zones), strategy=strategy) == {"a": expected}


def test_resources_can_be_weighted():
    node, weights = machine("a", {"cpu": 8, GPU: 1}), [{"name": GPU, "weight": 3}]
    got = scores(pinned("p", 2, gpus=1), node, strategy="MostAllocated", resources=weights)
    assert got == {"a": int(40 + 60 * (0.25 + 3) / 4)}


@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated", "LeastNUMANodes"])
def test_fewer_zones_come_first_and_no_alignment_last(strategy):
    nodes = [
        machine(f"takes-{6 // free}", *[{"cpu": (8, free)}] * 4, policy="best-effort")
        for free in (6, 3, 2)
    ]
    nodes += [
        machine("none", {"cpu": 8}, policy="none"),
        machine("unknown", {"cpu": 8}, policy=None),
    ]
    got = scores(pinned("p", 6), *nodes, strategy=strategy)
    assert got["takes-1"] > got["takes-2"] > got["takes-3"] > got["none"] == got["unknown"] == 0


def test_a_device_outside_the_hint_counts_as_another_zone():
    apart = machine("apart", {"cpu": 8}, {"cpu": (8, 0), GPU: 1}, policy="best-effort")
    together = machine("together", {"cpu": (8, 4), GPU: 1}, {"cpu": 8}, policy="best-effort")
    got = scores(pinned("p", 4, gpus=1), apart, together)
    assert got["apart"] < 40 <= got["together"]
