"""Gangs on a real API server, under the default profile of scheduler-plugins' chart."""

import pytest
import yaml

from kscheduler.api.elastic_quota import ELASTIC_QUOTA
from kscheduler.api.pod_group import POD_GROUP
from kscheduler.testing import crds
from tests.fleet import gang, gpu_node, gpus, members, node, pod, pod_group
from tests.shared import shared_file

OURS = {"schedulerName": "scheduler-plugins-scheduler"}
ENABLED = "Coscheduling CapacityScheduling NodeResourceTopologyMatch NodeResourcesAllocatable"
CHART = {
    **OURS,
    "plugins": {
        "multiPoint": {
            "enabled": [{"name": name} for name in ENABLED.split()],
            "disabled": [{"name": "PrioritySort"}],
        }
    },
    "pluginConfig": [{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10}}],
}


@pytest.fixture
def with_groups(api):
    crds.install(api, POD_GROUP, status=True)


def bound(api):
    return sorted(p["metadata"]["name"] for p in api.items("Pod") if "nodeName" in p["spec"])


def test_the_profile_here_is_the_charts():
    text = shared_file("cases/configs/scheduler-plugins-chart-v1.yaml").read_text()
    assert yaml.safe_load(text)["profiles"] == [CHART]


def test_a_gang_with_room_by_totals_but_not_by_zones_waits_whole(api, with_groups, run_scheduler):
    api.create_all([*gpu_node("a", 4, 4), *gpu_node("b", 6, 2)])
    scheduler = run_scheduler(CHART)
    api.create_all(gang("g", 4, 1, **gpus(4), **OURS))
    for name in (f"g-{i}" for i in range(4)):
        scheduler.wait_until_refused(name, saying="only 3 of the 4 pods")
    assert not bound(api)
    version = api.get("PodGroup", "g")["metadata"]["resourceVersion"]

    api.create_all(gpu_node("c", 4))
    scheduler.wait_until(lambda: len(bound(api)) == 4, "the whole gang to be bound")
    assert api.get("PodGroup", "g")["metadata"]["resourceVersion"] == version


def test_members_that_were_bound_before_a_restart_count(api, with_groups, run_scheduler):
    api.create_all([node("a"), pod_group("g", 3), *members("g", 2, 1, nodeName="a", **OURS)])
    api.create_all(members("g", 1, 1, first=2, **OURS))
    run_scheduler(CHART).wait_until_bound("g-2")


def test_what_we_lack_is_held_and_says_why(api, run_scheduler):
    crds.install(api, ELASTIC_QUOTA)
    quota = {"apiVersion": ELASTIC_QUOTA.api_version(), "kind": "ElasticQuota"}
    api.create_all([node("a"), {**quota, "metadata": {"name": "team", "namespace": "default"}}])
    scheduler = run_scheduler(CHART)
    api.create_all([pod("p", 1, **OURS), *members("g", 1, 1, **OURS)])
    assert (
        scheduler.wait_until_refused("p", saying="ElasticQuota")["reason"] == "UnsupportedFeature"
    )
    refusal = scheduler.wait_until_refused("g-0", saying="PodGroup default/g cannot be read")
    assert refusal["reason"] == "UnsupportedFeature"
    api.delete("ElasticQuota", "team")
    scheduler.wait_until_bound("p")
