import pytest

from kscheduler.api.errors import UserError
from tests.harness import Harness, node, pod, profile

NAME = "NodeResourcesAllocatable"
NODES = node("a", 4, "4000Mi"), node("b", 5, "5000Mi", gpu=1), node("c", 4, "12000Mi", gpu=8)


def scores(nodes, **args):
    busy = pod("busy", {"cpu": 3}, nodeName="a")
    harness = Harness(*nodes, busy, pod("p"), profile=profile(NAME, args={NAME: args}))
    return harness.scores("p", NAME)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, [100, 75, 0]),
        ({"mode": "Most"}, [0, 25, 100]),
        ({"mode": "Most", "resources": [{"name": "gpu", "weight": 5}]}, [0, 12, 100]),
    ],
)
def test_sizes_are_scaled_between_the_lowest_and_the_highest(args, expected):
    assert scores(NODES, **args) == dict(zip("abc", expected, strict=True))


def test_like_nodes_all_score_zero():
    assert scores([node("a"), node("b")]) == {"a": 0, "b": 0}


@pytest.mark.parametrize(
    ("args", "saying"),
    [({"mode": "Lest"}, "Least"), ({"resources": [{"name": "cpu", "weight": 0}]}, "weight of cpu")],
)
def test_bad_arguments_are_refused(args, saying):
    with pytest.raises(UserError, match=saying):
        scores(NODES, **args)
