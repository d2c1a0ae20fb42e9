from collections import Counter

from kscheduler.api.cpulist import parse_cpulist
from tests import koordlet
from tests.integration.proxy import Drop, LoseAnswer, Refuse

POLICIES = (None, "SingleNUMANode", "Restricted", "BestEffort")
PLUGINS = [{"name": "NodeResourceTopologyMatch"}, {"name": "NodeNUMAResource"}]
PROFILE = {"schedulerName": "kscheduler", "plugins": {"multiPoint": {"enabled": PLUGINS}}}
MACHINES, CPUS = 8, 128
FITTING = MACHINES * CPUS // 2


def status(pod):
    return koordlet.status(pod["metadata"].get("annotations", {}))


def bound(api):
    return api.items("Pod", fields="spec.nodeName!=")


def assert_every_cpu_has_one_pod(pods):
    given = Counter(
        (pod["spec"]["nodeName"], cpu)
        for pod in pods
        for cpu in parse_cpulist(status(pod)["cpuset"])
    )
    assert given == {(f"n{i}", cpu): 1 for i in range(MACHINES) for cpu in range(CPUS)}


def test_a_burst_with_failing_binds_and_a_kill_gives_each_cpu_once(api, proxy, run_scheduler):
    """The pods need every CPU there is, so one that leaked would leave a pod pending."""
    detail = koordlet.cpu_detail(sockets=2, zones=2, cores=16, interleaved=True)
    for i in range(MACHINES):
        node, topology = koordlet.machine(f"n{i}", detail, policy=POLICIES[i % len(POLICIES)])
        node["status"]["allocatable"]["cpu"] = str(2 * CPUS)  # Only the cpusets set a limit.
        api.create_all([node, topology])
    api.create_all(koordlet.pinned(f"p{i}", 2) for i in range(FITTING + 8))
    stuck = proxy.on("POST", "0/binding", Refuse(403))  # So that the kill cannot come too late.
    faults = [
        proxy.on("POST", "/binding", fault, every=every)
        for fault, every in ((Refuse(500), 11), (Refuse(403), 13), (LoseAnswer(), 17), (Drop(), 19))
    ]

    def start():
        return run_scheduler(PROFILE, kubeconfig=proxy.kubeconfig, podMaxBackoffSeconds=1)

    first = start()
    first.wait_until(lambda: len(proxy.seen("POST", "/binding")) > 200, "200 binds")
    first.kill()
    stuck.end()
    assert 0 < len(bound(api)) < FITTING

    second = start()
    second.wait_until(lambda: len(proxy.seen("POST", "/binding")) > FITTING, "the other binds")
    second.wait_until(lambda: len(bound(api)) >= FITTING, "every CPU to be given out")
    assert_every_cpu_has_one_pod(pods := bound(api))
    assert all(len(rule.hits) > 10 for rule in faults)
    assert not any(map(status, api.items("Pod", fields="spec.nodeName=")))

    for pod in pods[:8]:
        api.delete("Pod", pod["metadata"]["name"])
    second.wait_until(lambda: not api.items("Pod", fields="spec.nodeName="), "the last pods")
    assert_every_cpu_has_one_pod(bound(api))


def test_one_profile_serves_koordlet_exporter_and_plain_nodes(api, run_scheduler):
    zones = {zone: {"cpu": 8, "memory": "16Gi"} for zone in (0, 1)}
    exporter = koordlet.topology("exporter", zones, policy="SingleNUMANodePodLevel")
    api.create_all([*koordlet.machine("koordlet"), exporter])
    api.create_all([koordlet.node("exporter"), koordlet.node("plain")])
    scheduler = run_scheduler()

    def place(manifest, on=None):
        if on:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
            required = {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}
            }
            manifest["spec"]["affinity"] = {"nodeAffinity": required}
        return api.create(manifest)["metadata"]["name"]

    def outcome(name):
        pod = scheduler.wait_until_bound(name)
        return pod["spec"]["nodeName"], status(pod)

    assert outcome(place(koordlet.pinned("lsr", 4, "1Gi"))) == ("koordlet", {"cpuset": "0-3"})
    assert outcome(place(koordlet.pod("guaranteed", 4, "1Gi"))) == ("exporter", {})
    assert outcome(place(koordlet.pod("wide", 14, "1Gi"))) == ("plain", {})
    assert outcome(place(koordlet.pod("shared", "500m"), "koordlet")) == ("koordlet", {})
    scheduler.wait_until_refused(
        place(koordlet.pod("split", 10, "1Gi"), "exporter"), saying="align"
    )
    elsewhere = place(koordlet.pinned("unenforced", 2, "1Gi"), "exporter")
    scheduler.wait_until_refused(elsewhere, saying="invalid CPU Topology")


def test_faults_reach_the_objects_as_events(api, run_scheduler):
    reservation = "node.koordinator.sh/reservation"
    api.create_all(koordlet.machine("n", annotations={reservation: "{"}))
    api.create_all([koordlet.holder("a", "n", "0-3"), koordlet.holder("b", "n", "3-4")])
    api.create_all(
        [koordlet.pinned("bad", 2, annotations={koordlet.SPEC: "["}), koordlet.pinned("p", 2)]
    )
    scheduler = run_scheduler()

    def message(name, reason):
        return scheduler.wait_until(lambda: api.events(name, reason), reason)[0]["message"]

    assert status(scheduler.wait_until_bound("p")) == {"cpuset": "8-9"}
    assert reservation in message("n", "Malformed")
    assert koordlet.SPEC in message("bad", "Malformed")
    assert "CPUs 3 of node n" in message("b", "CPUSetOverlap")
