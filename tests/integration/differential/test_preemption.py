"""The nominated node and the victims are kube-scheduler's, pod after pod.

DIFFERENTIAL_SEED names the first seed.
"""

import os
from random import Random

from tests.fleet import budget, evicted, node, pod, running
from tests.integration.differential.oracle import KubeScheduler, Mirror, condition
from tests.integration.differential.random_pods import APPS, some
from tests.storage import HOST, ZONE

NODES = [f"n{i}" for i in range(6)]


def pytest_generate_tests(metafunc):
    first = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
    count = 100 if metafunc.config.getoption("--long") else 3
    metafunc.parametrize("seed", range(first, first + count))


def test_victims_and_nodes(cluster, api, seed):
    rng = Random(seed)
    api.create_all(crowded_cluster(rng))
    theirs, preemptions = KubeScheduler(cluster, {}), 0
    for name in (f"p{i}" for i in range(8)):
        ours, before = Mirror(api, {}).harness, names(api)
        outcome = theirs.outcome(preemptor(rng, name))
        ours.apply({**outcome, "spec": {**outcome["spec"], "nodeName": ""}, "status": {}}).settle()
        if outcome["status"].get("nominatedNodeName"):
            outcome = once_bound(theirs, api, name)
        victims = sorted(before - names(api))
        assert evicted(ours) == victims, outcome
        if victims:
            assert ours.node_of(name) == outcome["spec"]["nodeName"]
            preemptions += 1
        elif "nodeName" not in outcome["spec"]:
            assert ours.node_of(name) is None, condition(outcome)
            api.delete("Pod", name)
    assert preemptions


def once_bound(theirs, api, name):
    def bound():
        stored = api.get("Pod", name)
        return stored if "nodeName" in stored["spec"] else None

    return theirs.process.wait_until(bound, f"kube-scheduler to bind {name}")


def names(api):
    return {each["metadata"]["name"] for each in api.items("Pod")}


def crowded_cluster(rng):
    """No two pods are of one age, so that kube-scheduler has no tie to break at random."""
    ages = iter(rng.sample(range(1000), 100))
    for name in NODES:
        yield node(name, 8, 16, labels={HOST: name, ZONE: rng.choice("xy")})
        left = 8
        while left:
            cpu = rng.randint(1, min(3, left))
            left -= cpu
            yield running(
                f"{name}-{left}",
                name,
                cpu,
                rng.choice((-5, 0, 0, 10, 10, 20, 1000)),
                age=next(ages),
                memory=f"{rng.randint(1, 2 * cpu)}Gi",
                labels=some(rng, app=(0.8, rng.choice(APPS))),
                terminationGracePeriodSeconds=0,
            )
    for app in rng.sample(APPS, rng.randrange(3)):
        yield budget(app, rng.randrange(2), {"app": app})


def preemptor(rng, name):
    """Once bound, it is nobody's victim: all preemptors of a cluster have one priority."""
    selected = {"labelSelector": {"matchLabels": {"app": rng.choice(APPS)}}}
    term = {"topologyKey": HOST, **selected}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **selected}
    spec = some(
        rng,
        affinity=(0.3, apart),
        topologySpreadConstraints=(0.25, [spread]),
        nodeSelector=(0.2, {ZONE: "x"}),
        preemptionPolicy=(0.1, "Never"),
    )
    return pod(name, rng.randint(1, 6), f"{rng.randint(1, 10)}Gi", priority=100, **spec)
