import json

import msgspec
import pytest

from kscheduler.agent.ownership import rival
from kscheduler.agent.publication import Publication, Stored, manifest, patch_for
from kscheduler.api.topology import Cost, Zone, ZoneResource

WANTED = Publication(
    policy="None",
    zones=tuple(
        Zone(name, "Node", (ZoneResource("memory", "1Gi", "1Gi", "1Gi"),), (Cost(name, 10),))
        for name in ("node-0", "node-1")
    ),
    annotations={"ours": '{"a":1,"b":2}'},
    labels={"copied": None},
    attributes={"policy": "none"},
    owner={"apiVersion": "v1", "kind": "Node", "name": "n1", "uid": "u1"},
)


@pytest.fixture
def obj():
    return json.loads(json.dumps(manifest("n1", WANTED)))


def patch(obj):
    return patch_for(msgspec.convert(obj, Stored), WANTED)


def test_spelling_order_and_other_writers_fields_are_no_change(obj):
    obj["metadata"]["annotations"] = {"ours": '{"b": 2, "a": 1}', "theirs": "x"}
    obj["attributes"].insert(0, {"name": "theirs", "value": "x"})
    obj["zones"].reverse()
    obj["zones"][0]["resources"][0]["available"] = 1 << 30
    obj["zones"][0]["resources"].append({"name": "kubernetes.io/batch-cpu", "allocatable": "9"})
    obj["zones"].append({"name": "socket-0", "type": "Socket"})
    assert patch(obj) == {}


def test_a_change_in_zones_alone_keeps_what_others_added(obj):
    theirs = {"name": "kubernetes.io/batch-cpu", "allocatable": "9"}
    ours = dict(obj["zones"][0]["resources"][0])
    obj["zones"][0] |= {"parent": "socket-0", "attributes": [{"name": "a", "value": "b"}]}
    obj["zones"][0]["resources"] = [{"name": "hugepages-1Gi"}, theirs, ours | {"available": "0"}]
    obj["zones"].append({"name": "node-2", "type": "Node"})
    assert patch(obj) == {
        "zones": [obj["zones"][0] | {"resources": [theirs, ours]}, obj["zones"][1]]
    }


def test_a_label_that_is_no_longer_ours_to_copy_is_removed(obj):
    obj["metadata"]["labels"] = {"copied": "true", "theirs": "x"}
    assert patch(obj) == {"metadata": {"labels": {"copied": None}}}


def test_a_node_made_again_becomes_the_owner(obj):
    obj["metadata"]["ownerReferences"][0]["uid"] = "old"
    assert patch(obj) == {"metadata": {"ownerReferences": [WANTED.owner]}}


@pytest.mark.parametrize(
    "junk", [None, 7, "x", [None], [{"name": 1}], [{"name": "node-0", "resources": 1}]]
)
def test_malformed_fields_are_replaced(obj, junk):
    repaired = patch(obj | {"zones": junk, "attributes": junk, "topologyPolicies": junk})
    assert (repaired["zones"], repaired["topologyPolicies"]) == (obj["zones"], ["None"])


KOORDLET = {"labels": {"app.kubernetes.io/managed-by": "Koordinator"}}
NFD = {"attributes": [{"name": "topologyManagerPolicy", "value": "none"}]}


@pytest.mark.parametrize(
    ("metadata", "fields", "foreign"),
    [
        ({"annotations": {"note": "x"}}, {}, False),
        ({}, NFD, True),
        ({"annotations": {"kscheduler.io/allocator": "kubelet"}}, NFD, False),
        ({"ownerReferences": [{"kind": "DaemonSet", "name": "nfd"}]}, {}, True),
        ({"annotations": {"k8stopoawareschedwg/rte-update": "periodic"}}, {}, True),
        (KOORDLET, {}, True),
        (KOORDLET | {"annotations": {"kscheduler.io/allocator": "scheduler"}}, {}, False),
        (KOORDLET | {"annotations": {"kscheduler.io/allocator": "kubelet"}}, {}, True),
    ],
)
def test_other_reporters_are_recognised(metadata, fields, foreign):
    stored = msgspec.convert({"metadata": metadata, **fields}, Stored)
    assert bool(rival(stored, was_ours=False)) == foreign
