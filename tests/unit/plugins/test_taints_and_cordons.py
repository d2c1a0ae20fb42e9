"""A cluster with no taint and no cordon takes a shortcut, which must end with the first one."""

import pytest

from tests.harness import Harness, node, pod


def taint(effect):
    return {"taints": [{"key": "busy", "effect": effect}]}


@pytest.mark.parametrize(
    ("spec", "undone"),
    [
        (taint("NoSchedule"), {"taints": None}),
        (taint("PreferNoSchedule"), {"taints": None}),
        ({"unschedulable": True}, {"unschedulable": False}),
    ],
)
def test_the_first_one_counts_at_once_and_no_longer_than_it_stays(spec, undone):
    h = Harness(node("large", cpu=64), node("small", cpu=4))
    for name, change in (("before", {}), ("during", spec), ("after", undone)):
        h.patch("Node", "large", {"spec": change}).apply(pod(name, {"cpu": 1})).settle()
    assert h.placements == {"before": "large", "during": "small", "after": "large"}
