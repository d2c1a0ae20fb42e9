"""The scheduler binds claims with the real volume controller. The tests act as the provisioner."""

import pytest

from tests.harness import PROFILE, node, pod, profile
from tests.storage import (
    DRIVER,
    EAGER,
    HOST,
    NO_PROVISIONER,
    SELECTED_NODE,
    attachment,
    claim,
    csi_node,
    on,
    paired,
    provisioned,
    storage_class,
    using,
    volume,
)

CLAIM = "PersistentVolumeClaim"


@pytest.fixture
def start(cluster, api, run_scheduler):
    def start(*objects, **args):
        cluster.start_controller_manager("persistentvolume-binder,ephemeral-volume", EAGER)
        for manifest in (node("a"), node("b"), *objects):
            api.create(manifest)
        return run_scheduler({"schedulerName": PROFILE, **profile(args=args)})

    return start


def user(name, *claims, **spec):
    return pod(name, schedulerName=PROFILE, **{"volumes": using(*claims), **spec})


def selected_node(api, scheduler, name):
    def selection():
        found = api.find(CLAIM, name)
        return found and found["metadata"].get("annotations", {}).get(SELECTED_NODE)

    return scheduler.wait_until(selection, f"a node to be selected for {name}")


def place(scheduler, name):
    return scheduler.wait_until_bound(name)["spec"]["nodeName"]


def test_local_disks_go_to_one_claim_each_and_a_new_one_frees_the_pod_that_waits(api, start):
    disks = [volume(f"disk-{name}", "local", nodeAffinity=on(HOST, name)) for name in "ab"]
    claims = [claim(name, "local") for name in "pqr"]
    scheduler = start(storage_class("local", NO_PROVISIONER), *disks, *claims)
    api.create_all([user("p", "p"), user("q", "q"), user("sharer", "q")])
    for name in "pq":
        host = place(scheduler, name)
        stored = api.get(CLAIM, name)
        assert stored["spec"]["volumeName"] == f"disk-{host}"
        disk = api.get("PersistentVolume", f"disk-{host}")
        assert disk["spec"]["claimRef"]["uid"] == stored["metadata"]["uid"]
    assert place(scheduler, "sharer") == place(scheduler, "q") != place(scheduler, "p")
    api.create(user("r", "r"))
    scheduler.wait_until_refused("r", saying="2 node(s) didn't find available persistent volumes")
    api.create(volume("late", "local", nodeAffinity=on(HOST, "b")))
    assert place(scheduler, "r") == "b"


def test_a_pod_waits_for_its_provisioner_which_may_ask_for_another_try(api, start):
    scheduler = start(storage_class("csi"), claim("data", "csi"))
    api.create(user("p", "data"))
    first = selected_node(api, scheduler, "data")
    api.patch("Node", first, {"spec": {"unschedulable": True}})
    assert "nodeName" not in api.get("Pod", "p")["spec"]
    api.patch(CLAIM, "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    second = selected_node(api, scheduler, "data")
    api.create(provisioned(api.get(CLAIM, "data")))
    assert place(scheduler, "p") == second != first


def test_an_ephemeral_volume_is_claimed_and_provisioned(api, start):
    scheduler = start(storage_class("csi"))
    template = {"volumeClaimTemplate": {"spec": claim("any", "csi")["spec"]}}
    api.create(user("p", volumes=[{"name": "tmp", "ephemeral": template}]))
    host = selected_node(api, scheduler, "p-tmp")
    api.create(provisioned(api.get(CLAIM, "p-tmp")))
    assert place(scheduler, "p") == host


def test_a_slow_provisioner_costs_an_attempt_and_not_the_pod(api, start):
    objects = [storage_class("csi"), claim("data", "csi")]
    scheduler = start(*objects, VolumeBinding={"bindTimeoutSeconds": 1})
    api.create(user("p", "data"))
    scheduler.wait_until_refused("p", saying="binding volumes: not bound after 1 s")
    api.create(provisioned(api.get(CLAIM, "data")))
    assert place(scheduler, "p") == selected_node(api, scheduler, "data")


def test_a_volume_out_of_the_nodes_reach_sends_the_pod_where_it_is(api, start):
    scheduler = start(storage_class("csi"), claim("data", "csi"))
    api.create(user("p", "data"))
    [other] = {"a", "b"} - {selected_node(api, scheduler, "data")}
    api.create(provisioned(api.get(CLAIM, "data"), on(HOST, other)))
    assert place(scheduler, "p") == other


def test_refused_pods_are_bound_on_the_change_that_makes_room(api, start):
    web = {"app": "web"}
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": web}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    limits = [csi_node("a", {DRIVER: 1}), csi_node("b", {DRIVER: 0})]
    scheduler = start(*limits, *paired("old"), *paired("new"), attachment("old", "a"))
    api.create_all([user("follower", affinity=near), user("mounter", "new")])
    scheduler.wait_until_refused("follower", saying="2 node(s) didn't match pod affinity rules")
    scheduler.wait_until_refused("mounter", saying="2 node(s) exceed max volume count")
    api.create(pod("leader", labels=web, nodeName="b"))
    api.delete("VolumeAttachment", "old-a")
    assert (place(scheduler, "follower"), place(scheduler, "mounter")) == ("b", "a")
