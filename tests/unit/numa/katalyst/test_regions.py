import msgspec
import pytest

from kscheduler.api.katalyst import (
    PROFILE_NAME,
    CustomNodeResource,
    QoSConfiguration,
    ServiceProfile,
)
from kscheduler.api.meta import Malformed, Metadata
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.numa.katalyst.regions import Region, reclaim_state, regions
from kscheduler.numa.katalyst.report import read_report
from kscheduler.numa.katalyst.switch import configuration_fault, node_switch
from tests import katalyst, koordlet

CREATED = "2024-01-01T00:00:00Z"


def pod(name="db-1", annotations=None):
    manifest = katalyst.exclusive(name, 4, annotations=annotations)
    manifest["metadata"]["creationTimestamp"] = CREATED
    return msgspec.convert(manifest, Pod)


def profile(*args, change=lambda manifest: None, **more):
    change(manifest := katalyst.service_profile("db", *args, **more))
    return msgspec.convert(manifest, ServiceProfile)


def baseline(time, name):
    return profile(percent=20, sentinel={"timeStamp": time, "podName": name})


def twice(part, field):
    return lambda manifest: manifest[part].update({field: manifest[part][field] * 2})


REGION = Region(0, "default/db-1", pod(annotations={PROFILE_NAME: "db"}))


@pytest.mark.parametrize(
    ("region", "switch", "reclaimable", "cause"),
    [
        (REGION._replace(contested=True), True, False, "more than one"),
        (REGION._replace(contested=True), False, False, "more than one"),
        (REGION, False, False, "is off"),
        (REGION._replace(pod=None), False, False, "is off"),
        (REGION._replace(pod=None), True, False, "looked up"),
        (REGION._replace(pod=pod()), False, False, "is off"),
        (REGION._replace(pod=pod()), True, True, "no service profile"),
    ],
)
def test_rows_that_come_before_the_profile(region, switch, reclaimable, cause):
    state = reclaim_state(region, switch, {"default/db": profile(99)}.get)
    assert state.reclaimable == reclaimable
    assert cause in state.cause


PROFILES = {
    "4 no such profile": (None, True, "no service profile"),
    "5 unreadable": (Malformed(error="bad"), False, "cannot be read"),
    "5 no current": (profile(None), False, "no current"),
    "5 no status": (profile(change=lambda m: m.pop("status")), False, "no current"),
    "5 twice in spec": (profile(change=twice("spec", "businessIndicator")), False, "twice"),
    "5 twice in status": (profile(change=twice("status", "businessStatus")), False, "twice"),
    "5 repeated bound": (profile(bounds=[("UpperBound", 50)] * 2), False, "repeated"),
    "5 unknown bound": (profile(bounds=[("Middle", 50)]), False, "'Middle'"),
    "5 crossed": (profile(bounds=[("LowerBound", 60), ("UpperBound", 50)]), False, "above"),
    "6 poor": (profile(50.5), False, "poorly: latency"),
    "6 comes before 7": (profile(51, sentinel="{"), False, "poorly"),
    "7 malformed sentinel, unused": (profile(sentinel="{"), False, "baselineSentinel"),
    "7 malformed time": (baseline("yesterday", "a"), False, "baselineSentinel"),
    "7 no sentinel": (profile(percent=20), False, "missing"),
    "8 all are baseline": (profile(percent=100), False, "baseline"),
    "8 it is the sentinel": (baseline(CREATED, "db-1"), False, "service's baseline"),
    "8 earlier by name": (baseline(CREATED, "db-2"), False, "service's baseline"),
    "8 earlier by time": (baseline("2024-01-01T00:00:01Z", "a"), False, "service's baseline"),
    "9 later by name": (baseline(CREATED, "db-0"), True, ""),
    "9 later by time": (baseline("2024-01-01T00:59:59+01:00", "z"), True, ""),
    "9 none is baseline": (profile(percent=0), True, ""),
    "9 good": (profile(42), True, ""),
    "9 on the bound": (profile(50), True, ""),
    "9 perfect": (profile(1), True, ""),
    "9 no upper bound": (profile(99, bounds=[("LowerBound", 10)]), True, ""),
    "9 no indicators": (ServiceProfile(), True, ""),
}


@pytest.mark.parametrize(("found", "reclaimable", "cause"), PROFILES.values(), ids=PROFILES)
def test_rows_that_read_the_profile(found, reclaimable, cause):
    state = reclaim_state(REGION, True, {"default/db": found}.get)
    assert state.name == ("reclaimable" if reclaimable else "non-reclaim")
    assert cause in state.cause


def test_regions_come_from_the_report_or_from_resource_status():
    both, shared = katalyst.zone(("a", {}), ("b", {})), katalyst.zone(("small", {}), ("gone", {}))
    manifest = katalyst.report("n", [katalyst.zone(("a", {})), both, shared])
    recorded = pod("c", {koordlet.STATUS: {"numaNodeResources": [{"node": 7}]}})
    small = msgspec.convert(katalyst.binding("small", 1), Pod)
    pods = [pod("b"), pod("a"), recorded, small, pod("broken", {koordlet.STATUS: "{"})]

    found = regions(pods, read_report(msgspec.convert(manifest, CustomNodeResource)))

    assert [(region.zone, region.pod.name, region.contested) for region in found] == [
        (0, "a", False),
        (1, "a", True),
        (7, "c", False),
    ]


def configuration(enable, name="c", **spec):
    return msgspec.convert(katalyst.qos_configuration(name, enable, **spec), QoSConfiguration)


NODE = Node(Metadata("n", labels={"pool": "db", "rack": "7"}))
ON_FOR_POOL = configuration(True, nodeLabelSelector="pool=db")


@pytest.mark.parametrize(
    ("configurations", "default", "expected"),
    [
        ([], False, False),
        ([], True, True),
        ([configuration(True)], False, True),
        ([configuration(False)], True, False),
        ([configuration(None)], True, True),
        ([configuration(False, "a"), ON_FOR_POOL], False, True),
        (
            [ON_FOR_POOL, configuration(False, "z", nodeLabelSelector="rack", priority=1)],
            True,
            False,
        ),
        ([ON_FOR_POOL, configuration(False, ephemeralSelector={"nodeNames": ["n"]})], True, False),
        ([ON_FOR_POOL, configuration(False, ephemeralSelector={"nodeNames": ["m"]})], False, True),
    ],
)
def test_the_closest_configuration_overrides_the_flag(configurations, default, expected):
    assert node_switch(NODE, configurations, default) == expected


@pytest.mark.parametrize(
    ("selector", "selects"),
    [
        ("pool == db, rack>3", True),
        ("pool in (web, db),!spot", True),
        ("pool notin (web,db)", False),
        ("pool!=web,rack", True),
        ("pool=", False),
        ("pool=db,rack<3", False),
    ],
)
def test_node_label_selectors(selector, selects):
    candidate = configuration(True, nodeLabelSelector=selector)
    assert (node_switch(NODE, [candidate], False), configuration_fault(candidate)) == (
        selects,
        None,
    )


def test_a_malformed_selector_selects_nothing():
    broken = configuration(True, nodeLabelSelector="pool in db")
    assert not node_switch(NODE, [broken], False)
    assert "'pool in db' is not a selector" in configuration_fault(broken)
