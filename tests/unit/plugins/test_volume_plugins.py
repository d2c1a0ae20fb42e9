"""What the comparison with kube-scheduler does not reach: size, missing kinds and bad objects."""

from functools import partial

import pytest

from kscheduler.api import storage
from kscheduler.api.errors import UserError
from tests.harness import Harness, node, pod, profile
from tests.storage import (
    DRIVER,
    HOST,
    NO_PROVISIONER,
    SELECTED_NODE,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    on,
    storage_class,
    using,
    volume,
)

LOCAL = storage_class("local", NO_PROVISIONER)
NO_WAIT = profile(args={"VolumeBinding": {"bindTimeoutSeconds": 0}})

defaults = partial(Harness, profile=profile())


def volume_of(harness, name):
    return harness.get("PersistentVolumeClaim", name).spec.volume_name


def test_the_smaller_claim_chooses_first_and_takes_the_smallest_volume():
    volumes = [volume(f"v{size}", "local", f"{size}Gi") for size in (9, 2, 5, 1)]
    claims = [claim("large", "local", "2Gi"), claim("small", "local", "1500Mi")]
    harness = defaults(
        node("a"), LOCAL, *volumes, *claims, pod("p", volumes=using("large", "small"))
    )
    assert harness.settle().node_of("p") == "a"
    assert (volume_of(harness, "small"), volume_of(harness, "large")) == ("v2", "v5")


@pytest.mark.parametrize("with_disks", [20, 150])
def test_the_one_local_disk_that_is_large_enough_is_found_among_many(with_disks):
    nodes = [node(f"n{i}") for i in range(150)]
    disks = [volume(f"v{i}", "local", nodeAffinity=on(HOST, f"n{i}")) for i in range(with_disks)]
    large = volume("large", "local", "9Gi", nodeAffinity=on(HOST, "n141"))
    pods = [pod(name, volumes=using(name)) for name in ("p", "q")]
    claims = [claim(name, "local", "5Gi") for name in ("p", "q")]
    harness = defaults(*nodes, LOCAL, *disks, large, *claims, *pods).settle()
    assert harness.placements == {"p": "n141", "q": None}
    assert "150 node(s) didn't find available persistent volumes to bind" in harness.message("q")


def test_a_volume_that_names_the_claim_beats_a_smaller_one():
    reference = {"namespace": "default", "name": "data"}
    promised = volume("promised", "local", "9Gi", claimRef=reference, nodeAffinity=on(HOST, "b"))
    objects = [LOCAL, volume("small", "local"), promised, claim("data", "local")]
    harness = defaults(node("a"), node("b"), *objects, pod("p", volumes=using("data")))
    assert list(harness.scores("p")) == ["b"]
    assert volume_of(harness.settle(), "data") == "promised"


def test_what_is_reserved_counts_before_the_server_shows_it():
    claims = [claim("first", "local"), claim("second", "local"), claim("new", "csi")]
    pods = [pod("p", volumes=using("first", "new")), pod("rival", volumes=using("second"))]
    objects = [LOCAL, storage_class("csi"), volume("only", "local"), *claims, *pods]
    harness = defaults(node("a"), node("b"), *objects, pod("sharer", volumes=using("new")))
    plugin, placed = harness.plugin("VolumeBinding"), harness.get("Pod", "p")
    state, _ = plugin.handle.pre_filter(placed)
    assert plugin.reserve(state, placed, harness.info("b")).ok
    assert (list(harness.scores("rival")), list(harness.scores("sharer"))) == ([], ["b"])
    plugin.unreserve(state, placed, harness.info("b"))
    assert sorted(harness.scores("rival")) == sorted(harness.scores("sharer")) == ["a", "b"]


def test_a_timeout_of_zero_asks_for_the_volume_and_binds_at_once():
    objects = [storage_class("csi"), claim("data", "csi"), pod("p", volumes=using("data"))]
    harness = Harness(node("a"), *objects, profile=NO_WAIT).settle()
    assert harness.node_of("p") == "a"
    assert harness.get("PersistentVolumeClaim", "data").annotations[SELECTED_NODE] == "a"


@pytest.mark.parametrize(
    ("owner", "outcome"),
    [("p-uid", None), ("other", "PVC default/p-tmp was not created for pod default/p")],
)
def test_an_ephemeral_volumes_claim_must_be_the_pods_own(owner, outcome):
    user = pod("p", volumes=[{"name": "tmp", "ephemeral": {}}])
    user["metadata"]["uid"] = "p-uid"
    owned = {"ownerReferences": [{"kind": "Pod", "uid": owner, "controller": True}]}
    harness = defaults(node("a"), storage_class("csi"), user).settle()
    assert "waiting for ephemeral volume controller" in harness.message("p")
    harness.apply(claim("p-tmp", "csi", metadata=owned)).settle()
    assert outcome in harness.message("p") if outcome else harness.node_of("p") == "a"


def test_a_volume_that_the_node_has_already_takes_no_place_under_the_limit():
    holders = [pod(name, nodeName=name, volumes=using(name)) for name in ("a", "b")]
    limits = [csi_node(name, {DRIVER: 1}) for name in ("a", "b")]
    objects = [*bound("a"), *bound("b"), *limits, *holders]
    harness = defaults(node("a"), node("b"), *objects, pod("p", volumes=using("b")))
    assert list(harness.scores("p")) == ["b"]


@pytest.mark.parametrize(
    ("kind", "held"),
    [
        (storage.CLAIM, {"old", "new"}),
        (storage.PERSISTENT_VOLUME, {"old", "new"}),
        (storage.CSI_NODE, {"old", "new"}),
        (storage.STORAGE_CLASS, {"new"}),
        (storage.CSI_DRIVER, {"new"}),
        (storage.STORAGE_CAPACITY, {"new"}),
        (storage.ATTACHMENT, set()),
    ],
    ids=lambda value: getattr(value, "plural", ""),
)
def test_a_kind_that_cannot_be_read_holds_only_the_pods_that_need_it(kind, held):
    objects = [*bound("old"), claim("new", "csi"), storage_class("csi"), csi_driver()]
    pods = [pod("plain"), pod("old", volumes=using("old")), pod("new", volumes=using("new"))]
    pool = capacity("pool", "csi", "9Gi", {})
    harness = defaults(node("a"), *objects, pool, *pods, unavailable=[kind]).settle()
    assert {name for name, place in harness.placements.items() if not place} == held
    for name in held:
        assert f"cannot read {kind.plural}" in harness.message(name)
        assert harness.get("Pod", name).condition("PodScheduled").reason == "UnsupportedFeature"


def test_a_malformed_claim_holds_its_own_pod_and_says_why():
    objects = [storage_class("csi"), claim("data", "csi", "plenty"), volume("bad", size="much")]
    harness = defaults(node("a"), *objects, pod("p", volumes=using("data")), pod("q")).settle()
    assert harness.placements == {"p": None, "q": "a"}
    assert "is malformed: 'plenty' is not a quantity" in harness.message("p")


def test_a_shape_is_accepted_with_a_notice(caplog):
    shape = [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]
    own = profile(
        args={"VolumeBinding": {"shape": shape}}, score={"enabled": [{"name": "VolumeBinding"}]}
    )
    harness = Harness(node("a"), *bound("data"), pod("p", volumes=using("data")), profile=own)
    assert harness.settle().node_of("p") == "a"
    assert "VolumeBinding ignores shape" in caplog.text


@pytest.mark.parametrize(
    "args",
    [
        {"bindTimeoutSeconds": -1},
        {"shape": [{"utilization": 0, "score": 11}]},
        {"shape": [{"utilization": 50}, {"utilization": 50}]},
    ],
)
def test_bad_arguments_stop_the_start(args):
    with pytest.raises(UserError, match=next(iter(args))):
        Harness(profile=profile(args={"VolumeBinding": args}))
