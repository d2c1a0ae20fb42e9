"""Feasible nodes, total scores and messages are kube-scheduler's, pod after pod.

DIFFERENTIAL_SEED names the first seed.
"""

import os
from functools import partial
from random import Random

import pytest

from tests.harness import profile
from tests.integration.differential import random_pods, random_storage
from tests.integration.differential.oracle import KubeScheduler, Mirror
from tests.storage import EAGER, SELECTED_NODE, paired, provisioned

pytestmark = pytest.mark.usefixtures("since_1_34")

NODES = [f"n{i}" for i in range(8)]
_CHANGING = ("Pod", "PersistentVolumeClaim", "PersistentVolume")


def pytest_generate_tests(metafunc):
    short, long = (2, 40) if "volumes" in metafunc.function.__name__ else (4, 150)
    first = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
    count = long if metafunc.config.getoption("--long") else short
    metafunc.parametrize("seed", range(first, first + count))


def test_spreading_affinity_and_images(cluster, api, seed):
    rng = Random(seed)
    populate(api, rng, [random_pods.node(rng, name) for name in NODES])
    pods = [random_pods.pod(rng, f"p{i}") for i in range(30)]
    compare(cluster, rng, pods, ["Pod"])


def test_volumes(cluster, api, seed):
    rng = Random(seed)
    controller = cluster.start_controller_manager("persistentvolume-binder", EAGER)
    nodes = [random_pods.node(rng, name) for name in NODES]
    for node in nodes:
        random_storage.label_for_storage(rng, node)
    populate(api, rng, nodes, fussiness=0.2)
    for manifest in random_storage.storage(rng, NODES, paired):
        api.create(manifest)
    api.delete("PersistentVolumeClaim", random_storage.DOOMED)
    controller.wait_until(lambda: claims_settled(api), "the volume controller")
    pods = [random_pods.pod(rng, f"p{i}", fussiness=0.2) for i in range(30)]
    for pod in pods:
        pod["metadata"]["namespace"] = "default"
        pod["spec"]["volumes"] = random_storage.volumes(rng)
    compare(cluster, rng, pods, _CHANGING)


def populate(api, rng, nodes, fussiness=1.0):
    for manifest in random_pods.surroundings(rng):
        api.create(manifest)
    running = [random_pods.pod(rng, f"running-{i}", fussiness) for i in range(12)]
    for pod in running:
        pod["spec"]["nodeName"] = rng.choice(NODES)
    api.create_all([*nodes, *running])


def compare(cluster, rng, pods, changing):
    api = cluster.api
    without_preemption = {"postFilter": {"disabled": [{"name": "*"}]}}
    settings = profile(args=random_pods.arguments(rng), **without_preemption)
    theirs, ours = KubeScheduler(cluster, settings), Mirror(api, settings)
    placed = []
    for pod in pods:
        outcome = theirs.outcome(pod, while_binding=partial(provision, api, pod))
        assert ours.answer(outcome) == theirs.answer(outcome), pod
        identity = outcome["metadata"]["name"], outcome["metadata"]["namespace"]
        if "nodeName" in outcome["spec"]:
            placed.append(identity)
        else:
            api.delete("Pod", *identity)
        if placed and rng.random() < 0.15:
            api.delete("Pod", *placed.pop(rng.randrange(len(placed))), grace=rng.choice((0, 600)))
        ours.sync(*changing)


def claims_settled(api):
    claims = api.items("PersistentVolumeClaim")
    phases = {claim["metadata"]["name"]: claim["status"]["phase"] for claim in claims}
    return phases["lost"] == "Lost" and all(phases[n] == "Bound" for n in random_storage.BOUND)


def provision(api, pod):
    """Act as the provisioner of the pod's claims."""
    for source in pod["spec"].get("volumes", ()):
        if source["name"] in random_storage.WAITING:
            claim = api.get("PersistentVolumeClaim", source["name"])
            if SELECTED_NODE in claim["metadata"].get("annotations", {}):
                volume = provisioned(claim)
                if not api.find("PersistentVolume", volume["metadata"]["name"]):
                    api.create(volume)
