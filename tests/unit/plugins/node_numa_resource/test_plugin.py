import json

import pytest

from kscheduler.api import koordinator as keys
from kscheduler.api.alignment import ALIGNMENT
from kscheduler.config import ConfigError
from kscheduler.framework import ApiError
from tests import koordlet
from tests.harness import Harness, profile
from tests.koordlet import SPEC, STATUS, holder, machine, pinned, pod

NAME = "NodeNUMAResource"
NUMA_SPEC = keys.NUMA_TOPOLOGY_SPEC.key


def harness(*objects, **args):
    return Harness(*objects, profile=profile(NAME, args={NAME: args})).settle()


def status(cluster, name):
    return koordlet.status(cluster.get("Pod", name).annotations)


def events(cluster, reason):
    return [(event.key, event.message) for event in cluster.events if event.reason == reason]


def overlapping(cluster):
    (metric,) = cluster.plugin(NAME).collect()
    return metric.samples[0].value


def test_the_status_is_written_in_koordinators_form():
    cluster = harness(*machine("n", policy="Restricted"), pinned("p", 10, "1Gi"))
    assert cluster.get("Pod", "p").annotations[STATUS] == (
        '{"cpuset":"0-4,8-12","numaNodeResources":['
        '{"node":0,"resources":{"cpu":"5","memory":"512Mi"}},'
        '{"node":1,"resources":{"cpu":"5","memory":"512Mi"}}]}'
    )


def test_a_policy_with_nothing_to_record_writes_an_empty_status():
    one_zone = machine("n", koordlet.cpu_detail(sockets=1), policy="SingleNUMANode")
    assert harness(*one_zone, pod("p", 1)).get("Pod", "p").annotations == {STATUS: "{}"}


def test_the_spec_keeps_fields_that_we_do_not_know():
    cluster = harness(*machine("n"), pinned("p", 2, annotations={SPEC: {"later": [1, {"a": 2}]}}))
    written = json.loads(cluster.get("Pod", "p").annotations[SPEC])
    assert written == {"later": [1, {"a": 2}], "preferredCPUBindPolicy": "FullPCPUs"}


def test_a_status_copied_from_another_pod_is_replaced():
    copy = {STATUS: {"cpuset": "0-3"}}
    pods = pinned("a", 2, annotations=copy), pod("b", 1, annotations=copy)
    cluster = harness(*machine("n"), holder("original", "n", "0-3"), *pods)
    assert (status(cluster, "a"), status(cluster, "b")) == ({"cpuset": "8-9"}, {})


@pytest.mark.parametrize(
    ("labels", "priority", "pins"),
    [
        ({}, 9500, True),
        ({}, 7000, False),
        ({}, 8000, True),
        ({}, 3999, False),
        ({keys.PRIORITY_CLASS: "koord-prod"}, 5000, True),
        ({keys.PRIORITY_CLASS: "koord-mid"}, 9500, False),
        ({keys.PRIORITY_CLASS: "other"}, 5000, True),
    ],
)
def test_only_prod_pods_are_pinned(labels, priority, pins):
    manifest = pod("p", 2, labels={keys.QOS_CLASS: "LSE", **labels}, priority=priority)
    assert ("cpuset" in status(harness(*machine("n"), manifest), "p")) == pins


def test_a_failed_bind_leaves_nothing_that_counts(monkeypatch):
    async def refuse(*_):
        raise ApiError(403, "refused")

    cluster = harness(*machine("n"))
    with monkeypatch.context() as patch:
        patch.setattr(cluster.cluster, "bind", refuse)
        cluster.apply(pinned("first", 16)).settle()
    assert STATUS not in cluster.get("Pod", "first").annotations

    cluster.delete("Pod", "first").apply(pinned("second", 16)).settle()

    assert status(cluster, "second") == {"cpuset": "0-15"}


def test_cpus_that_another_allocator_took_since_reserve_are_not_bound():
    cluster = harness(*machine("n")).apply(pinned("p", 2))
    plugin, ours = cluster.plugin(NAME), cluster.get("Pod", "p")
    state, _ = plugin.handle.pre_filter(ours)
    assert plugin.reserve(state, ours, cluster.info("n")).ok
    cluster.scheduler.parts.cache.assume(ours.on_node("n", state.annotations))
    assert cluster.run(plugin.pre_bind(state, ours, cluster.info("n"))).ok

    cluster.apply(holder("theirs", "n", "1-2"))

    assert "CPUs 1 of node n" in cluster.run(plugin.pre_bind(state, ours, cluster.info("n"))).reason


def test_a_terminating_pod_keeps_its_cpus_and_the_ledger_outlives_the_topology():
    node, topology = machine("n")
    leaving = holder("a", "n", "0-7", annotations={SPEC: "{"})
    leaving["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z"
    cluster = harness(node, leaving, pinned("p", 8))
    assert "invalid CPU Topology" in cluster.message("p")

    assert status(cluster.apply(topology).advance(11), "p") == {"cpuset": "8-15"}


def test_overlapping_cpusets_raise_an_event_and_a_metric():
    cluster = harness(*machine("n"), holder("a", "n", "0-3"), holder("apart", "n", "8"))
    assert (events(cluster, "CPUSetOverlap"), overlapping(cluster)) == ([], 0)

    cluster.apply(holder("b", "n", "2-5"))
    warnings = dict(events(cluster, "CPUSetOverlap"))
    assert warnings.keys() == {"default/a", "default/b"}
    assert "CPUs 2-3 of node n are also in the cpuset of default/a" in warnings["default/b"]
    assert overlapping(cluster) == 2

    assert overlapping(cluster.delete("Pod", "a")) == 0


@pytest.mark.parametrize(
    ("key", "text"),
    [(SPEC, "{"), (SPEC, '{"requiredCPUBindPolicy":1}'), (NUMA_SPEC, ""), (NUMA_SPEC, "[]")],
)
def test_a_malformed_pod_annotation_fails_that_pod_alone(key, text):
    cluster = harness(*machine("n"), pinned("bad", 2, annotations={key: text}), pinned("good", 2))
    assert cluster.placements == {"bad": None, "good": "n"}
    ((name, message),) = events(cluster, "Malformed")
    assert name == "default/bad" and key in message and key in cluster.message("bad")


def test_unknown_numa_policies_are_named():
    odd = pod("odd", 1, annotations={NUMA_SPEC: {"numaTopologyPolicy": "Tight"}})
    cluster = harness(*machine("n", policy="single"), odd, pod("p", 1))
    assert "'Tight' is not one of BestEffort" in cluster.message("odd")
    assert "numa-topology-policy label that is not BestEffort" in cluster.message("p")
    assert "'single'" in dict(events(cluster, "Malformed"))["n"]


@pytest.mark.parametrize(
    "text",
    ["{", '{"cpuset":"3-0"}', '{"cpuset":"0","numaNodeResources":[{"resources":{"cpu":"x"}}]}'],
)
def test_an_unreadable_status_holds_nothing(text):
    cluster = harness(
        *machine("n"), pod("a", annotations={STATUS: text}, nodeName="n"), pinned("p", 2)
    )
    assert status(cluster, "p") == {"cpuset": "0-1"}
    assert STATUS in dict(events(cluster, "Malformed"))["default/a"]


@pytest.mark.parametrize(
    ("where", "annotation", "text", "refusal"),
    [
        ("reported", keys.CPU_TOPOLOGY, "{", "invalid CPU Topology"),
        ("reported", keys.CPU_TOPOLOGY, '{"detail":[{"id":1},{"id":1}]}', "invalid CPU Topology"),
        ("reported", keys.CPU_TOPOLOGY, '{"detail":[{"id":-1}]}', "invalid CPU Topology"),
        ("reported", keys.CPU_MANAGER_POLICY, '{"reservedCPUs":"0-"}', None),
        ("reported", keys.POD_CPU_ALLOCS, "{}", None),
        ("reported", keys.RESERVATION, "[]", None),
        ("reported", keys.SYSTEM_QOS, '{"cpuset":7}', None),
        ("reported", keys.AMPLIFICATION, "2", None),
        ("annotations", keys.RESERVATION, '{"resources":{"cpu":"lots"}}', None),
        ("annotations", keys.AMPLIFICATION, '{"cpu":"x"}', "invalid CPU amplification ratio"),
    ],
)
def test_a_malformed_node_annotation_counts_as_missing(where, annotation, text, refusal):
    cluster = harness(*machine("n", **{where: {annotation.key: text}}), pinned("p", 2))
    ((name, message),) = events(cluster, "Malformed")
    assert name == "n" and annotation.key in message
    assert refusal in cluster.message("p") if refusal else status(cluster, "p") == {"cpuset": "0-1"}


def test_a_ratio_on_the_topology_object_means_that_its_zones_are_amplified_already():
    ratio = {keys.AMPLIFICATION.key: {"cpu": 2}}
    on_node = machine("n", policy="SingleNUMANode", annotations=ratio)
    on_both = machine("n", policy="SingleNUMANode", annotations=ratio, reported=ratio)
    assert harness(*on_node, pod("p", 12)).node_of("p") == "n"
    assert harness(*on_both, pod("p", 12)).node_of("p") is None


@pytest.mark.parametrize(
    ("alignment", "cpu", "cpuset"),
    [
        ("Preferred", 8, "2-7,10-11"),
        ("Required", 8, None),
        ("Required", 10, "2-6,10-14"),
        ("SingleZone", 10, None),
        ("SingleZone", 6, "2-7"),
    ],
)
def test_a_pods_numa_alignment_holds_where_we_pick(alignment, cpu, cpuset):
    taken = [holder(f"h{i}", "n", cpus, {i: {"cpu": "2"}}) for i, cpus in enumerate(("0-1", "8-9"))]
    manifest = pinned("p", cpu, annotations={ALIGNMENT: alignment})
    cluster = Harness(*machine("n"), *taken, manifest).settle()
    assert status(cluster, "p").get("cpuset") == cpuset


def test_an_exporters_policy_is_not_ours():
    zones = {0: {"cpu": 8}, 1: {"cpu": 8}}
    exporter = koordlet.topology("n", zones, policy="SingleNUMANodePodLevel")
    cluster = harness(koordlet.node("n"), exporter, pod("p", 12))
    assert (cluster.node_of("p"), cluster.get("Pod", "p").annotations) == ("n", {})


def test_a_machine_of_64_zones_is_searched_within_bounds():
    detail = koordlet.cpu_detail(sockets=8, zones=8, cores=2)
    cluster = harness(*machine("n", detail, policy="Restricted"), pinned("p", 128))
    assert len(status(cluster, "p")["numaNodeResources"]) == 32


def test_only_what_makes_room_causes_another_attempt():
    others = koordlet.node("m"), koordlet.topology("m", {0: {"cpu": 8}}), pod("x", 1, nodeName="m")
    taken = holder("a", "n", "0-11")
    taken["spec"]["containers"][0]["resources"] = {}
    cluster = harness(*machine("n"), taken, *others, pinned("p", 6))
    busier = koordlet.topology("m", {0: {"cpu": 8}})
    busier["zones"][0]["resources"][0]["available"] = "1"
    cluster.apply(busier).delete("Pod", "x").advance(11)
    assert len(cluster.outcomes("p")) == 1

    assert cluster.delete("Pod", "a").advance(11).node_of("p") == "n"


def full_zones(**priorities):
    cpusets = ("0-3", "4-7", "8-11", "12-15")
    return [
        holder(name, "n", cpusets[i], {i // 2: {"cpu": "4"}}, priority=priority)
        for i, (name, priority) in enumerate(priorities.items())
    ]


def test_preemption_clears_one_zone():
    victims = full_zones(a=1, b=9, c=2, d=3)
    cluster = harness(
        *machine("n", policy="SingleNUMANode"), *victims, pinned("p", 8, priority=100)
    )
    assert cluster.advance(11).placements == {"a": "n", "b": "n", "p": "n"}
    assert status(cluster, "p")["cpuset"] == "8-15"


def test_a_nominated_pod_holds_its_zone_while_its_victim_terminates():
    victim = holder("victim", "n", "8-9", {1: {"cpu": "2"}})
    victim["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z"
    staying = holder("stays", "n", "0-3", {0: {"cpu": "4"}})
    nominee = pinned("nominee", 8, priority=100, schedulerName="other")
    nominee["status"] = {"nominatedNodeName": "n"}
    node, topology = machine("n", policy="SingleNUMANode")
    node["status"]["allocatable"]["cpu"] = "64"

    cluster = harness(node, topology, victim, staying, nominee, pinned("p", 6), pinned("q", 4))

    assert cluster.node_of("p") is None
    assert status(cluster, "q")["cpuset"] == "4-7"


def test_on_a_cluster_without_koordinator_plain_pods_are_left_alone():
    cluster = harness(koordlet.node("a"), koordlet.node("b")).apply(pod("p", 1))
    decision = cluster.scheduler.explain(cluster.get("Pod", "p"))
    assert NAME in decision.state.skipped and NAME not in decision.scores.by_plugin


def test_nodes_and_explain():
    reserved = {keys.RESERVATION.key: {"reservedCPUs": "0"}}
    objects = machine("n", policy="SingleNUMANode", reported=reserved)
    cluster = harness(*objects, holder("a", "n", "8-9", {1: {"cpu": "2"}}), pinned("p", 8))
    cluster.apply(holder("without-amounts", "n", "1"))
    plugin, node, pending = cluster.plugin(NAME), cluster.info("n"), cluster.get("Pod", "p")

    first, second = plugin.describe_node(node).zones
    assert (first.resources["cpu"], second.resources["cpu"]) == ((7000, 0, 6000), (8000, 0, 6000))
    assert second.notes == ("pinned CPUs 8-9", "free CPUs 10-15")
    text = plugin.explain_node(plugin.handle.pre_filter(pending)[0], pending, node)
    assert "wants 8 cpu; left: 7 in zone 0, 6 in zone 1" in text


@pytest.mark.parametrize(
    "args",
    [
        {"defaultCPUBindPolicy": "ConstrainedBurst"},
        {"scoringStrategy": {"type": "BalancedAllocation"}},
        {"numaScoringStrategy": {"resources": [{"name": "cpu", "weight": 101}]}},
    ],
)
def test_bad_arguments_are_refused(args):
    with pytest.raises(ConfigError, match=next(iter(args))):
        harness(**args)


def test_a_profile_without_reserve_is_a_mistake():
    with pytest.raises(ConfigError, match="also needs reserve"):
        Harness(profile=profile(NAME, reserve={"disabled": [{"name": NAME}]}))
