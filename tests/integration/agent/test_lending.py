from kscheduler.api.katalyst import QOS_CONFIGURATION, SERVICE_PROFILE
from kscheduler.testing import crds
from tests.made_up_host import EXCLUSIVE, pod_manifest

BEST_EFFORT = "be-cpu-shared-pools"
LENT, WITHHELD = ["0-3,8-11", "4-7,12-15"], ["0-3,8-11"]


def manifest(kind, name, **fields):
    return {
        "apiVersion": kind.api_version(),
        "kind": kind.name,
        "metadata": {"name": name},
        **fields,
    }


def latency(current):
    return {"status": {"businessStatus": [{"name": "RPCLatency", "current": current}]}}


def switch(on):
    return {"spec": {"config": {"reclaimedResourceConfig": {"enableReclaim": on}}}}


def test_an_exclusive_zone_is_lent_only_while_the_region_rule_allows(api, host, run_agent):
    for kind in (SERVICE_PROFILE, QOS_CONFIGURATION):
        crds.install(api, kind)
    bounds = {"name": "RPCLatency", "indicators": [{"indicatorLevel": "UpperBound", "value": 50}]}
    api.create(manifest(SERVICE_PROFILE, "db", spec={"businessIndicator": [bounds]}, **latency(42)))
    named = EXCLUSIVE | {"spd.katalyst.kubewharf.io/name": "db"}
    api.create(pod_manifest("db-0", cpuset="4-7,12-15", zones=[1], annotations=named))

    agent = run_agent(host)
    agent.wait_for_pools(WITHHELD, BEST_EFFORT)  # The switch is off by default.
    api.create(manifest(QOS_CONFIGURATION, "all", **switch(True)))
    agent.wait_for_pools(LENT, BEST_EFFORT)
    api.patch(SERVICE_PROFILE.name, "db", latency(51))
    agent.wait_for_pools(WITHHELD, BEST_EFFORT)
    api.patch(
        "Pod", "db-0", {"metadata": {"annotations": {"spd.katalyst.kubewharf.io/name": "x,y"}}}
    )
    agent.wait_for_pools(LENT, BEST_EFFORT)
    api.patch(QOS_CONFIGURATION.name, "all", switch(False))
    agent.wait_for_pools(WITHHELD, BEST_EFFORT)
    api.delete("Pod", "db-0")
    agent.wait_for_pools(LENT, BEST_EFFORT)
    assert "WARNING" not in agent.output


def test_the_flag_decides_where_katalyst_is_not_installed(api, host, run_agent):
    named = EXCLUSIVE | {"spd.katalyst.kubewharf.io/name": "db"}
    api.create(pod_manifest("db-0", cpuset="4-7,12-15", zones=[1], annotations=named))
    run_agent(host, "--enable-reclaim").wait_for_pools(LENT, BEST_EFFORT)
