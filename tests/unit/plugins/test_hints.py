"""A refused pod is tried again on the change that makes room, and on no unrelated one."""

from typing import NamedTuple

import pytest

from tests.harness import Harness, node, pod, profile
from tests.storage import (
    DRIVER,
    HOST,
    NO_PROVISIONER,
    ZONE,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    manifest,
    on,
    storage_class,
    using,
    volume,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB, DB = {"app": "web"}, {"app": "db"}


class Gone(NamedTuple):
    kind: str
    name: str


def zoned(name, zone, **more):
    return node(name, labels={ZONE: zone}, **more)


def rule(kind, labels, key=HOST, **more):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **more}
    return {kind: {REQUIRED: [term]}}


def spread(**more):
    return [{"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}, **more}]


def with_port(manifest):
    manifest["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
    return manifest


def elsewhere(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "other"}}


def terminating(manifest):
    return manifest | {
        "metadata": manifest["metadata"] | {"deletionTimestamp": "2030-01-01T00:00Z"}
    }


A = zoned("a", "z1")
FULL_B = zoned("b", "z2", pods=0)
TAINTED = {"taints": [{"key": "special", "effect": "NoSchedule"}]}
WEB_ON_A = pod("web", labels=WEB, nodeName="a")
DB_ON_A = pod("db", labels=DB, nodeName="a")
SPREADER = pod("p", labels=WEB, topologySpreadConstraints=spread())
NEEDS_DB = pod("p", affinity=rule("podAffinity", DB))
SHUNS_DB = pod("p", affinity=rule("podAntiAffinity", DB, ZONE))
USES_DATA = pod("p", volumes=using("data"))
DISK = [{"name": "disk", "gcePersistentDisk": {"pdName": "disk"}}]
AT_LIMIT = [A, csi_node("a", {DRIVER: 1}), *bound("data"), *bound("held"), USES_DATA]
HOLDER = pod("holder", nodeName="a", volumes=using("held"))
LOCAL = [A, storage_class("local", NO_PROVISIONER), claim("data", "local", "5Gi"), USES_DATA]
TRACKED = [A, storage_class("csi"), csi_driver(), claim("data", "csi", "5Gi"), USES_DATA]
PAID = {"namespaceSelector": {"matchLabels": {"paid": "yes"}}}

# Each case: the cluster with its pending pod "p", changes that come close, and the one that helps.
CASES = {
    "uncordoned": (
        [zoned("a", "z1", spec={"unschedulable": True}), pod("p")],
        [node("b", spec={"unschedulable": True})],
        A,
    ),
    "taint lifted": ([zoned("a", "z1", spec=TAINTED), pod("p")], [node("b", spec=TAINTED)], A),
    "toleration added": (
        [zoned("a", "z1", spec=TAINTED), pod("p")],
        [],
        pod("p", tolerations=[{"operator": "Exists"}]),
    ),
    "node labelled": (
        [A, pod("p", nodeSelector={ZONE: "z3"})],
        [zoned("a", "z2"), node("b")],
        zoned("a", "z3"),
    ),
    "port freed": (
        [A, with_port(pod("holder", nodeName="a")), with_port(pod("p"))],
        [],
        Gone("Pod", "holder"),
    ),
    "room freed": (
        [A, pod("big", {"cpu": 8}, nodeName="a"), pod("p", {"cpu": 1})],
        [node("b", cpu=0)],
        Gone("Pod", "big"),
    ),
    "node grew": ([A, pod("p", {"cpu": 9})], [], zoned("a", "z1", cpu=9)),
    "spread: member left": ([A, FULL_B, WEB_ON_A, SPREADER], [DB_ON_A], Gone("Pod", "web")),
    "spread: member terminating": ([A, FULL_B, WEB_ON_A, SPREADER], [], terminating(WEB_ON_A)),
    "spread: member relabelled": (
        [A, FULL_B, WEB_ON_A, SPREADER],
        [pod("web", labels=WEB | {"more": "1"}, nodeName="a")],
        pod("web", labels=DB, nodeName="a"),
    ),
    "spread: other domain caught up": (
        [A, FULL_B, WEB_ON_A, SPREADER],
        [elsewhere(pod("stranger", labels=WEB, nodeName="b"))],
        pod("second", labels=WEB, nodeName="b"),
    ),
    "spread: empty domain left": ([A, FULL_B, WEB_ON_A, SPREADER], [], Gone("Node", "b")),
    "spread: node labelled": ([node("a"), SPREADER], [node("b")], A),
    "affinity: partner came": ([A, NEEDS_DB], [WEB_ON_A, elsewhere(DB_ON_A)], DB_ON_A),
    "affinity: namespace labelled": (
        [A, elsewhere(DB_ON_A), pod("p", affinity=rule("podAffinity", DB, **PAID))],
        [manifest("Namespace", "other")],
        manifest("Namespace", "other", metadata={"labels": {"paid": "yes"}}),
    ),
    "affinity: last of its kind left": (
        [
            A,
            FULL_B,
            pod("db", labels=DB, nodeName="b"),
            pod("p", labels=DB, affinity=rule("podAffinity", DB)),
        ],
        [],
        Gone("Pod", "db"),
    ),
    "anti-affinity: rival left": ([A, DB_ON_A, SHUNS_DB], [WEB_ON_A], Gone("Pod", "db")),
    "anti-affinity: node moved": (
        [A, zoned("b", "z1", pods=0), pod("db", labels=DB, nodeName="b"), SHUNS_DB],
        [],
        zoned("b", "z2", pods=0),
    ),
    "anti-affinity: objector left": (
        [A, pod("db", nodeName="a", affinity=rule("podAntiAffinity", WEB)), pod("p", labels=WEB)],
        [WEB_ON_A, Gone("Pod", "web")],
        Gone("Pod", "db"),
    ),
    "disk freed": (
        [A, pod("holder", nodeName="a", volumes=DISK), pod("p", volumes=DISK)],
        [],
        Gone("Pod", "holder"),
    ),
    "exclusive claim freed": (
        [A, *bound("held", "ReadWriteOncePod"), HOLDER, pod("p", volumes=using("held"))],
        [node("b")],
        Gone("Pod", "holder"),
    ),
    "claim created": (
        [A, bound("data")[0], USES_DATA],
        [elsewhere(claim("data"))],
        bound("data")[1],
    ),
    "claim bound": ([A, bound("data")[0], claim("data"), USES_DATA], [], bound("data")[1]),
    "limit: user left": ([*AT_LIMIT, HOLDER], [], Gone("Pod", "holder")),
    "limit: raised": (
        [*AT_LIMIT, HOLDER],
        [csi_node("a", {DRIVER: 1, "other": 5})],
        csi_node("a", {DRIVER: 2}),
    ),
    "limit: detached": (
        [*AT_LIMIT, attachment("held", "a")],
        [],
        Gone("VolumeAttachment", "held-a"),
    ),
    "zone: node came": (
        [A, *bound("data", labels={ZONE: "z2"}), USES_DATA],
        [],
        zoned("b", "z2"),
    ),
    "zone: volume relabelled": (
        [A, *bound("data", labels={ZONE: "z2"}), USES_DATA],
        [bound("data", labels={ZONE: "z2", "more": "1"})[0]],
        bound("data", labels={ZONE: "z1__z2"})[0],
    ),
    "zone: volume created": ([A, bound("data")[1], USES_DATA], [], bound("data")[0]),
    "binding: node came": (
        [A, *bound("data", nodeAffinity=on(ZONE, "z2")), USES_DATA],
        [],
        zoned("b", "z2"),
    ),
    "binding: volume came": (
        LOCAL,
        [volume("small", "local"), volume("foreign", "other", "9Gi")],
        volume("large", "local", "9Gi"),
    ),
    "binding: class came": ([A, claim("data", "csi"), USES_DATA], [], storage_class("csi")),
    "binding: capacity grew": (
        TRACKED,
        [capacity("pool", "csi", "4Gi", {}), capacity("foreign", "other", "9Gi", {})],
        capacity("pool", "csi", "5Gi", {}),
    ),
    "binding: capacity no longer tracked": (TRACKED, [], csi_driver(tracks_capacity=False)),
}

UNRELATED = [
    pod("bystander", labels={"app": "other"}, nodeName="a"),
    pod("bystander", labels={"app": "another"}, nodeName="a"),
    pod("pending-elsewhere", labels=WEB, schedulerName="other"),
    manifest("Service", "unrelated", spec={"selector": {"app": "other"}}),
    manifest("Namespace", "unrelated"),
    storage_class("unrelated"),
    claim("unrelated"),
    volume("unrelated", "unrelated"),
    csi_node("unrelated", {"other": 1}),
]


def happen(harness, change):
    if isinstance(change, Gone):
        harness.delete(*change)
    else:
        harness.apply(change)
    harness.advance(11)  # Past any backoff.


@pytest.mark.parametrize("case", CASES)
def test_only_the_change_that_makes_room_causes_an_attempt(case):
    objects, near_misses, helpful = CASES[case]
    harness = Harness(*objects, profile=profile()).settle()
    harness.patch("Node", "a", {"metadata": {"annotations": {"unrelated": "1"}}})
    for change in (*UNRELATED, *near_misses):
        happen(harness, change)
        assert [outcome.node for outcome in harness.outcomes("p")] == [None], change
    happen(harness, helpful)
    assert harness.node_of("p")
    assert len(harness.outcomes("p")) == 2


def test_a_pod_is_first_tried_when_its_gates_are_gone():
    harness = Harness(A, pod("p", schedulingGates=[{"name": "wait"}]), profile=profile()).settle()
    assert harness.node_of("p") is None
    assert harness.apply(pod("p")).settle().node_of("p") == "a"
