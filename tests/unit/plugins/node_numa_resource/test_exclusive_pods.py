"""Katalyst's annotations on the nodes where we pick zones."""

import pytest

from kscheduler.api import koordinator as keys
from tests import katalyst, koordlet
from tests.harness import Harness, profile
from tests.katalyst import binding, exclusive
from tests.koordlet import holder, machine, pinned, pod

FOUR_ZONES = koordlet.cpu_detail(sockets=2, zones=2)


def harness(*objects):
    return Harness(*objects, profile=profile("NodeNUMAResource", "NUMAExclusive")).settle()


def status(cluster, name):
    return koordlet.status(cluster.get("Pod", name).annotations)


def test_it_gets_an_idle_zone_whole():
    reserved = {keys.RESERVATION.key: {"reservedCPUs": "8"}}
    objects = machine("n", reported=reserved)
    cluster = harness(*objects, holder("a", "n", "0"), exclusive("p", "1500m", "1Gi"))
    assert status(cluster, "p") == {
        "cpuset": "9-15",
        "numaNodeResources": [{"node": 1, "resources": {"cpu": "7", "memory": "16Gi"}}],
    }


def test_a_burst_fills_every_idle_zone_and_no_more():
    cluster = harness(*machine("n", FOUR_ZONES), *[exclusive(f"p{i}", 2) for i in range(5)])
    cpusets = [status(cluster, f"p{i}").get("cpuset") for i in range(5)]
    assert cpusets == ["0-7", "8-15", "16-23", "24-31", None]
    assert "too few idle NUMA zones" in cluster.message("p4")


@pytest.mark.parametrize(("cpu", "memory"), [(9, None), (1, "17Gi")])
def test_a_large_one_gets_the_zones_of_one_socket(cpu, memory):
    cluster = harness(*machine("n", FOUR_ZONES), holder("a", "n", "0"), exclusive("p", cpu, memory))
    assert status(cluster, "p")["cpuset"] == "16-31"


def test_a_single_zone_policy_still_holds():
    cluster = harness(*machine("n", policy="SingleNUMANode"), exclusive("p", 9))
    assert "no NUMA zones large enough" in cluster.message("p")


def test_amounts_and_the_kubelets_own_pods_make_a_zone_busy():
    allocs = {keys.POD_CPU_ALLOCS.key: [{"uid": "u", "cpuset": "0", "managedByKubelet": True}]}
    objects = machine("n", FOUR_ZONES, reported=allocs)
    cluster = harness(*objects, holder("a", "n", "", {1: {"memory": "1"}}), exclusive("p", 1))
    assert status(cluster, "p")["cpuset"] == "16-23"


def test_no_later_pod_gets_cpus_or_amounts_there_even_if_the_zone_grows():
    cluster = harness(*machine("n", reported={keys.RESERVATION.key: {"reservedCPUs": "0-1"}}))
    assert status(cluster.apply(exclusive("p", 1)).settle(), "p")["cpuset"] == "2-7"
    policy = {keys.NUMA_TOPOLOGY_SPEC.key: {"numaTopologyPolicy": "BestEffort"}}
    later = pinned("a", 8), pinned("b", 1), pod("c", 0, "1Gi", annotations=policy)

    cluster.apply(*machine("n", gib=32), *later).settle()

    assert (status(cluster, "a"), cluster.node_of("b")) == ({"cpuset": "8-15"}, None)
    assert status(cluster, "c") == {
        "numaNodeResources": [{"node": 1, "resources": {"memory": "1Gi"}}]
    }


def test_shared_pods_must_fit_outside_its_zones():
    cluster = harness(*machine("n"), exclusive("p", 1), pod("large", 9), pod("small", 8))
    assert cluster.placements == {"p": "n", "large": None, "small": "n"}
    assert "Insufficient cpu outside exclusive NUMA zones" in cluster.message("large")


def test_it_is_refused_where_nothing_could_keep_a_zone_exclusive():
    exporter = koordlet.node("e"), koordlet.topology("e", {0: {"cpu": 8}})
    cluster = harness(koordlet.node("plain"), *exporter, exclusive("p", 1))
    assert "2 node(s) had nothing that could keep a NUMA zone exclusive" in cluster.message("p")

    cluster.apply(katalyst.report("plain", [katalyst.zone()])).advance(11)

    assert (cluster.node_of("p"), status(cluster, "p")) == ("plain", {})


def test_a_binding_pod_gets_cpus_of_its_own_in_one_zone():
    cluster = harness(*machine("n"), binding("wide", 9), binding("p", 2))
    assert cluster.node_of("wide") is None
    assert status(cluster, "p") == {
        "cpuset": "0-1",
        "numaNodeResources": [{"node": 0, "resources": {"cpu": "2"}}],
    }


def test_a_binding_pod_with_no_cpus_of_its_own_keeps_a_machines_only_zone_busy():
    one_zone = koordlet.machine("n", koordlet.cpu_detail(sockets=1))
    cluster = Harness(*one_zone, binding("first", "500m", "1Gi")).settle()

    cluster.apply(exclusive("db", 2, "1Gi")).settle()

    assert cluster.placements == {"first": "n", "db": None}
