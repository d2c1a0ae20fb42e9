from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from kscheduler.testing.process import free_ports
from tests.made_up_host import CPUS, ZONES, pod_manifest, put

KIND = "NodeResourceTopology"
WHOLE = ["0-3,8-11", "4-7,12-15"]


def fetch(port, path):
    return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}").read().decode()


def amount(obj, zone, resource):
    return next(r["allocatable"] for r in obj["zones"][zone]["resources"] if r["name"] == resource)


def test_it_writes_for_each_change_and_for_nothing_else(api, host, node, run_agent):
    [port] = free_ports(1)
    agent = run_agent(host, f"--port={port}", "--bind-address=127.0.0.1")
    first = agent.stored()
    assert first["metadata"]["ownerReferences"][0]["uid"] == node["metadata"]["uid"]

    theirs = {"name": "kubernetes.io/batch-cpu", "capacity": 9, "allocatable": 9, "available": 9}
    first["zones"][0]["resources"].append(theirs)
    first["zones"][0]["costs"] = [{"name": "node-1", "value": 21}]
    additions = {"zones": first["zones"], "attributes": [{"name": "rack", "value": "7"}]}
    api.patch(KIND, "n1", additions | {"metadata": {"annotations": {"note": "theirs"}}})
    api.create(pod_manifest("shared", qos="LS"))
    api.patch("Node", "n1", {"metadata": {"labels": {"irrelevant": "yes"}}})

    put(host / ZONES / "node0/meminfo", f"Node 0 MemTotal: {8 << 20} kB")
    agent.wait_until(lambda: amount(agent.stored(), 0, "memory") == "8Gi", "the smaller zone")
    put(host / CPUS / "online", "0-14")
    agent.wait_for_pools(["0-3,8-11", "4-7,12-14"])

    last = agent.stored()
    assert theirs in last["zones"][0]["resources"]
    assert last["zones"][0]["costs"] == first["zones"][0]["costs"]
    assert last["attributes"] == additions["attributes"]
    assert last["metadata"]["annotations"]["note"] == "theirs"
    agent.wait_until(lambda: "agent_report_writes_total 3.0" in fetch(port, "/metrics"), "3 writes")
    assert fetch(port, "/healthz") == fetch(port, "/readyz") == "ok\n"
    assert agent.stop() == 0

    assert run_agent(host, "--once").wait() == 0
    assert api.get(KIND, "n1") == last


def test_a_deleted_or_damaged_object_is_restored(api, host, run_agent):
    agent = run_agent(host)
    first = agent.stored()
    api.delete(KIND, "n1")
    assert agent.stored()["metadata"]["uid"] != first["metadata"]["uid"]
    api.patch(KIND, "n1", {"zones": "junk", "metadata": {"annotations": None}})
    agent.wait_for_pools(WHOLE)
    assert agent.stored()["zones"] == first["zones"]
    assert "WARNING" not in agent.output


def test_a_fault_leaves_the_last_report_and_costs_one_line(api, host, run_agent):
    [port] = free_ports(1)
    agent = run_agent(host, f"--port={port}", "--bind-address=127.0.0.1")
    good = agent.stored()
    put(host / CPUS / "online", "junk")
    agent.wait_for_output("online is malformed")
    api.create(pod_manifest("pinned", cpuset="0-1"))
    with pytest.raises(HTTPError, match="503"):
        fetch(port, "/readyz")
    assert api.get(KIND, "n1") == good
    put(host / CPUS / "online", "0-15")
    agent.wait_for_pools(["2-3,8-11", "4-7,12-15"])
    assert agent.output.count("WARNING") == 1


def test_another_reporters_object_is_left_alone_until_it_is_deleted(api, host, run_agent):
    metadata = {"name": "n1", "labels": {"app.kubernetes.io/managed-by": "Koordinator"}}
    version = "topology.node.k8s.io/v1alpha2"
    theirs = api.create({"apiVersion": version, "kind": KIND, "metadata": metadata, "zones": []})
    uid = api.create(pod_manifest("pinned", cpuset="0"))["metadata"]["uid"]
    put(cpuset := host / f"sys/fs/cgroup/kubepods/pod{uid}/abc/cpuset.cpus", "0-15")
    agent = run_agent(host, "--enforce")
    agent.wait_for_output("another reporter owns the topology object n1 (it is managed by Koord")
    agent.wait_for_output("Cannot enforce")
    assert (api.get(KIND, "n1"), cpuset.read_text()) == (theirs, "0-15")
    api.delete(KIND, "n1")
    agent.wait_until(lambda: cpuset.read_text() == "0", "enforcement")
    agent.wait_for_pools(["1-3,8-11", "4-7,12-15"])


def test_it_gives_way_to_a_writer_that_keeps_undoing_its_report(api, host, run_agent):
    agent = run_agent(host)
    for _ in range(6):
        agent.wait_until(lambda: agent.stored()["zones"], "a repair")
        api.patch(KIND, "n1", {"zones": []})
    agent.wait_for_output("kept undoing our report")
    left = agent.stored()
    assert left["zones"] == [] and "kscheduler.io/allocator" not in left["metadata"]["annotations"]
