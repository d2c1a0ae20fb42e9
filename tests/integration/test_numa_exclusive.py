from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from kscheduler.api import katalyst as keys
from kscheduler.kube.tls import client_context
from kscheduler.testing import crds
from kscheduler.testing.api import Api
from kscheduler.testing.process import LOOPBACK, free_ports
from tests import katalyst, koordlet

PROFILE = {
    "schedulerName": "kscheduler",
    "plugins": {
        "multiPoint": {"enabled": [{"name": "NodeNUMAResource"}, {"name": "NUMAExclusive"}]}
    },
    "pluginConfig": [{"name": "NUMAExclusive", "args": {"enableReclaim": True}}],
}


@pytest.fixture
def port():
    return free_ports(1)[0]


@pytest.fixture
def exported(cluster, port):
    def states():
        server, context = f"https://{LOOPBACK}:{port}", client_context(b"", verify=False)
        with closing(Api(server, context, cluster.token)) as endpoint:
            families = text_string_to_metric_families(endpoint.request("GET", "/metrics"))
        return {
            (sample.labels["node"], sample.labels["zone"]): sample.labels["state"]
            for family in families
            for sample in family.samples
            if sample.name == "kscheduler_numa_region_status"
        }

    return states


def test_exclusive_pods_fill_idle_zones_and_their_regions_follow_the_service(
    api, run_scheduler, port, exported
):
    for kind in (keys.CUSTOM_NODE_RESOURCE, keys.SERVICE_PROFILE, keys.QOS_CONFIGURATION):
        crds.install(api, kind)
    busy = katalyst.zone(("small", {"cpu": "1"}))
    api.create_all(katalyst.machine("katalyst", [busy, *[katalyst.zone()] * 4], sockets=1))
    api.create_all([*koordlet.machine("koordlet"), koordlet.node("plain")])
    api.create_all(
        [katalyst.binding("small", 1, nodeName="katalyst"), katalyst.service_profile("db")]
    )
    names = [f"db-{i}" for i in range(8)]

    def start():
        return run_scheduler(PROFILE, flags=[f"--secure-port={port}"])

    def settled():
        pods = [api.get("Pod", name) for name in names]
        judged = all(pod["spec"].get("nodeName") or pod["status"].get("conditions") for pod in pods)
        return judged and {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}

    def wait_for_state(state):
        zones = [("koordlet", "0"), ("koordlet", "1"), *[("katalyst", zone) for zone in "1234"]]
        scheduler.wait_until(lambda: exported() == dict.fromkeys(zones, state), state)

    def set_latency(value):
        status = {"status": katalyst.service_profile("db", value)["status"]}
        api.patch(keys.SERVICE_PROFILE.name, "db", status)

    scheduler = start()
    api.create_all(katalyst.exclusive(n, 2, annotations={keys.PROFILE_NAME: "db"}) for n in names)
    placements = scheduler.wait_until(settled, "a decision on every pod")
    assert sorted(filter(None, placements.values())) == ["katalyst"] * 4 + ["koordlet"] * 2

    held = [katalyst.zone((n, katalyst.ZONE)) for n in names if placements[n] == "katalyst"]
    listing = katalyst.report("katalyst", [busy, *held], sockets=1)
    api.patch(keys.CUSTOM_NODE_RESOURCE.name, "katalyst", {"status": listing["status"]})
    wait_for_state("reclaimable")
    set_latency(80)
    wait_for_state("non-reclaim")

    scheduler.kill()
    scheduler = start()
    wait_for_state("non-reclaim")
    api.create(katalyst.exclusive("late", 2))
    scheduler.wait_until_refused("late", saying="cannot align container")
    assert settled() == placements

    set_latency(20)
    wait_for_state("reclaimable")
    api.create(katalyst.qos_configuration("everywhere", False))
    wait_for_state("non-reclaim")
