"""On a few nodes, plugins loop instead of using arrays. The answers must be the same."""

from random import Random

import numpy as np
import pytest

from kscheduler.framework import Status
from tests.harness import Harness, node, pod, profile

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
GPU = "example.com/gpu"


def requests(rng):
    amounts = {
        "cpu": f"{rng.randrange(4000)}m",
        "memory": rng.randrange(8 << 30),
        GPU: rng.randrange(3),
    }
    return {name: amount for name, amount in amounts.items() if rng.random() < 0.7}


@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated"])
@pytest.mark.parametrize("seed", range(6))
def test_loops_agree_with_arrays(strategy, seed):
    rng = Random(seed)
    names = rng.sample(["cpu", "memory", GPU], rng.choice([2, 3]))
    weighted = [{"name": name, "weight": rng.randrange(1, 9)} for name in names]
    args = {
        FIT: {"scoringStrategy": {"type": strategy, "resources": weighted}},
        BALANCED: {"resources": [{"name": name} for name in names]},
    }
    objects = []
    for index in range(30):
        sizes = {"cpu": rng.randrange(12), "memory": f"{rng.randrange(24)}Gi"}
        objects.append(node(f"n{index}", **sizes, pods=3, **{GPU: rng.choice([0, 4])}))
        for number in range(rng.randrange(4)):
            objects.append(pod(f"n{index}-{number}", requests(rng), nodeName=f"n{index}"))
    h = Harness(*objects, profile=profile(args=args))
    fit, balanced = h.plugin(FIT), h.plugin(BALANCED)
    nodes = fit.handle.nodes
    singles = [nodes.take(np.array([row])) for row in range(len(nodes))]
    assert not nodes.few
    assert all(single.few for single in singles)
    for number in range(15):
        newcomer = h.apply(pod(f"p{number}", requests(rng))).get("Pod", f"p{number}")
        state, _ = fit.handle.pre_filter(newcomer)
        rejected = [fit.filter(state, newcomer, one).rejected() is not None for one in singles]
        assert rejected == list(fit.filter(state, newcomer, nodes).rejected())
        asks = balanced.pre_score(state, newcomer, nodes) == Status.success()
        for plugin in [fit, balanced] if asks else [fit]:
            looped = [plugin.score(state, newcomer, one)[0] for one in singles]
            assert looped == list(plugin.score(state, newcomer, nodes))
