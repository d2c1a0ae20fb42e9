"""Whatever the columns settle, the model settles the same way."""

from random import Random

import numpy as np
import pytest

from kscheduler.numa.ledger.fingerprint import ALL_PODS
from kscheduler_plugins.node_resource_topology_match.arguments import ScoringStrategy
from kscheduler_plugins.node_resource_topology_match.rules import request_of
from kscheduler_plugins.node_resource_topology_match.scoring import scores
from kscheduler_plugins.node_resource_topology_match.survey import Survey
from tests import harness, recorded, zoned
from tests.unit.plugins.node_resource_topology_match.simulation import (
    AGENT,
    random_machine,
    random_pod,
)

MODES = ["Predict", "Predict", "Predict", "Aligned", "Fallback", "Allow", "Reject"]
KINDS = ["singleNUMANode", "restricted", "bestEffort", "none", "unknown"]
STRATEGIES = ["LeastAllocated", "MostAllocated", "BalancedAllocation", "LeastNUMANodes"]


def busy_cluster(rng):
    """Nodes of every kind, with reported, unreported and stopping pods, and sick devices."""
    machines = [random_machine(rng, f"n{i}", rng.choice([AGENT, ALL_PODS])) for i in range(24)]
    objects = [harness.node("no-report")]
    for machine in machines:
        for number in range(rng.randrange(4)):
            pod = random_pod(rng, [machine], f"{machine.name}-{number}")
            pod["spec"]["nodeName"] = machine.name
            if rng.random() < 0.2:
                pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
            if rng.random() < 0.3 or not machine.stand_in.admit(recorded.pod_of(pod)):
                objects.append(pod)
        status = machine.node["status"]
        if zoned.GPU in status["capacity"] and rng.random() < 0.2:
            status["allocatable"] = status["capacity"] | {
                zoned.GPU: status["capacity"][zoned.GPU] - 1
            }
        objects += [machine.node, machine.report()]
    policies = {kind: rng.choice(MODES) for kind in KINDS}
    aligned = rng.choice([[], [zoned.GPU]])
    return machines, zoned.cluster(objects, nodePolicies=policies, alignedResources=aligned)


def compare(h, pod, strategy):
    """How many nodes the columns passed, and how many they rejected."""
    plugin = h.plugin(zoned.PLUGIN)
    nodes, (state, _) = plugin.handle.nodes, plugin.handle.pre_filter(pod)
    verdict = plugin.filter(state, pod, nodes)
    nothing = np.zeros(len(nodes), bool)
    rejected = nothing if verdict.rejected() is None else verdict.rejected()
    passed = ~rejected & ~(nothing if verdict.unsettled is None else verdict.unsettled)
    statuses = [plugin.filter_node(state, pod, node) for node in nodes]
    accepted = np.array([status.ok for status in statuses])
    assert not (rejected & accepted).any()
    assert not [statuses[row].reason for row in (passed & ~accepted).nonzero()[0]]
    for rejection in verdict.rejections:
        if callable(rejection.reason) and len(rows := rejection.mask.nonzero()[0]):
            assert sorted(row for _, part in rejection.reason(rows) for row in part) == list(rows)
    request, rows = request_of(plugin.args, pod), accepted.nonzero()[0]
    if request.demand:
        by_model = Survey(request, nodes)
        by_model.placed = nothing
        expected = scores(by_model, strategy, rows)
        assert list(scores(Survey(request, nodes), strategy, rows)) == list(expected)
        assert list(scores(Survey(request, nodes.take(rows)), strategy)) == list(expected)
    return passed.sum(), rejected.sum()


@pytest.mark.parametrize("part", range(2))
def test_columns_agree_with_the_model(part, long):
    settled = np.zeros(2)
    for seed in range(part, 200 if long else 16, 2):
        rng = Random(seed)
        machines, h = busy_cluster(rng)
        for number in range(25):
            pod = random_pod(rng, machines, f"p{number}")
            alignment = rng.choice(["Preferred"] * 4 + ["Required", "SingleZone"])
            pod["metadata"]["annotations"] = {"kscheduler.io/numa-alignment": alignment}
            h.apply(pod)
            settled += compare(
                h, h.get("Pod", f"p{number}"), ScoringStrategy(rng.choice(STRATEGIES))
            )
            h.delete("Pod", f"p{number}") if number % 3 else h.settle()
    assert settled.min() > 300
