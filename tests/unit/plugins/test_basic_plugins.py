"""What the recorded decisions of kube-scheduler do not reach: arguments, and rare shapes of pod."""

import pytest

from kscheduler.config import ConfigError
from tests.harness import Harness, node, pod, profile

GPU = "example.com/gpu"


def configured(plugin, args, *objects):
    return Harness(*objects, profile=profile(args={plugin: args}))


def shaped(*points):
    shape = [{"utilization": used, "score": score} for used, score in points]
    return {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}


@pytest.mark.parametrize(
    ("strategy", "scores"),
    [
        ({"type": "LeastAllocated"}, {"small": 37, "big": 68}),
        ({"type": "MostAllocated"}, {"small": 62, "big": 31}),
        ({"type": "MostAllocated", "resources": [{"name": "cpu"}]}, {"small": 75, "big": 37}),
        (
            {"type": "MostAllocated", "resources": [{"name": "cpu"}, {"name": GPU, "weight": 9}]},
            {"small": 75, "big": 37},
        ),
        (shaped((0, 0), (100, 10)), {"small": 63, "big": 31}),
        (shaped((30, 10), (60, 0)), {"small": 34, "big": 89}),
    ],
)
def test_scoring_strategies(strategy, scores):
    nodes = node("small", 4, "8Gi"), node("big", 8, "16Gi", **{GPU: 4})
    pending = pod("p", {"cpu": 3, "memory": "4Gi"})
    h = configured("NodeResourcesFit", {"scoringStrategy": strategy}, *nodes, pending)
    assert h.scores("p", "NodeResourcesFit") == scores


@pytest.mark.parametrize(
    ("args", "placed"),
    [
        ({}, None),
        ({"ignoredResources": [GPU]}, "a"),
        ({"ignoredResourceGroups": ["example.com"]}, "a"),
    ],
)
def test_ignored_resources(args, placed):
    h = configured("NodeResourcesFit", args, node("a"), pod("p", {GPU: 1}))
    assert h.settle().node_of("p") == placed


@pytest.mark.parametrize(
    ("plugin", "args", "why"),
    [
        ("NodeResourcesFit", {"scoringStrategy": shaped((50, 1), (50, 2))}, "increasing order"),
        ("NodeResourcesFit", {"scoringStrategy": shaped((0, 11))}, "score of 0-10"),
        ("NodeResourcesFit", {"scoringStrategy": {"type": "RequestedToCapacityRatio"}}, "needs"),
        ("NodeResourcesFit", {"ignoredResourceGroups": ["a/b"]}, "may not contain"),
        ("NodeResourcesBalancedAllocation", {"resources": [{"name": "cpu", "weight": 2}]}, "be 1"),
    ],
)
def test_bad_arguments_stop_the_start(plugin, args, why):
    with pytest.raises(ConfigError, match=why):
        configured(plugin, args)


def test_balance_is_over_the_resources_that_a_node_offers():
    resources = [{"name": name} for name in ("cpu", "memory", "ephemeral-storage")]
    nodes = node("two", 4, "4Gi"), node("three", 4, "4Gi", **{"ephemeral-storage": "1Gi"})
    plugin, pending = "NodeResourcesBalancedAllocation", pod("p", {"cpu": 3, "memory": "1Gi"})
    h = configured(plugin, {"resources": resources}, *nodes, pending)
    assert h.scores("p", plugin) == {"two": 75, "three": 68}


def required(**term):
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}


def test_a_profiles_added_affinity_binds_every_pod():
    added = required(matchExpressions=[{"key": "pool", "operator": "In", "values": ["numa"]}])
    h = configured("NodeAffinity", {"addedAffinity": added}, node("a"), pod("p")).settle()
    assert "1 node(s) didn't match scheduler-enforced node affinity" in h.message("p")
    assert h.apply(node("a", labels={"pool": "numa"})).settle().node_of("p") == "a"


def test_a_daemon_sets_pod_is_judged_on_its_own_node():
    own = required(matchFields=[{"key": "metadata.name", "operator": "In", "values": ["b"]}])
    pending = pod("p", {"cpu": 2}, affinity={"nodeAffinity": own})
    assert (
        Harness(node("a"), node("b", 1), pending)
        .settle()
        .message("p")
        .startswith(
            "0/2 nodes are available: 1 Insufficient cpu, "
            "1 node(s) didn't satisfy plugin(s) [NodeAffinity]."
        )
    )


@pytest.mark.parametrize(
    ("held", "wanted", "placed"),
    [
        ({}, {}, None),
        ({"hostIP": "192.0.2.1"}, {}, None),
        ({}, {"hostIP": "192.0.2.1"}, None),
        ({"hostIP": "192.0.2.1"}, {"hostIP": "192.0.2.2"}, "a"),
        ({"protocol": "UDP"}, {}, "a"),
    ],
)
def test_host_ports_clash_by_protocol_and_address(held, wanted, placed):
    def listening(name, port, **spec):
        return pod(name, containers=[{"name": "c", "ports": [{"hostPort": 80, **port}]}], **spec)

    h = Harness(node("a"), listening("held", held, nodeName="a"), listening("p", wanted))
    assert h.settle().node_of("p") == placed
