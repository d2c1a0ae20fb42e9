import pytest

from kscheduler.api import katalyst as keys
from kscheduler.config import ConfigError
from tests import katalyst, koordlet
from tests.harness import Harness, profile
from tests.katalyst import NUMERIC, ZONE, binding, dedicated, exclusive, machine, report, zone

NAME = "NUMAExclusive"
NAMES_PROFILE = {keys.PROFILE_NAME: "db"}


def harness(*objects, unavailable=(), **args):
    settings = profile(NAME, "NodeNUMAResource", args={NAME: args})
    return Harness(*objects, profile=settings, unavailable=unavailable).settle()


def exported(cluster):
    (metric,) = cluster.plugin(NAME).collect()
    return {(s.labels["node"], s.labels["zone"]): s.labels["state"] for s in metric.samples}


def faults(cluster):
    return [(event.key, event.message) for event in cluster.events if event.reason == "Malformed"]


def reclaiming(name, millicpu=0, memory=0):
    more = {keys.RECLAIMED_MILLICPU: millicpu, keys.RECLAIMED_MEMORY: memory}
    return koordlet.pod(name, more=more, annotations={keys.QOS_LEVEL: "reclaimed_cores"})


def test_reclaimed_pods_fit_in_what_the_report_lends():
    lent = {keys.RECLAIMED_MILLICPU: "6k"}
    pods = (
        reclaiming("a", 4000),
        reclaiming("b", 2001),
        reclaiming("c", 2000),
        reclaiming("d", 0, 1),
    )
    cluster = harness(*machine("n", [zone()], reclaimed=lent), koordlet.node("plain"), *pods)
    assert cluster.placements == {"a": "n", "b": None, "c": "n", "d": None}
    assert f"2 Insufficient {keys.RECLAIMED_MILLICPU}" in cluster.message("b")
    assert f"2 Insufficient {keys.RECLAIMED_MEMORY}" in cluster.message("d")

    cluster.apply(report("n", [zone()], reclaimed={keys.RECLAIMED_MILLICPU: "9k"})).advance(11)
    assert cluster.node_of("b") == "n"


@pytest.mark.parametrize(
    ("strategy", "winner"),
    [("LeastAllocated", "empty"), ("MostAllocated", "used"), ("BalancedAllocation", "used")],
)
def test_scores(strategy, winner):
    used = machine("used", [zone(("a", {"cpu": "1", "memory": "32Gi"})), zone()])
    objects = *machine("empty", [zone()] * 2), *used, binding("a", 1, nodeName="used")
    cluster = harness(*objects, koordlet.node("plain"), scoringStrategy={"type": strategy})

    scores = cluster.apply(binding("p", 8, "4Gi")).scores("p", NAME)

    assert max(scores, key=scores.get) == winner
    assert scores["plain"] == 0


def test_the_export_follows_the_profile_the_switch_and_the_pod():
    pod = exclusive("db-0", 4, annotations=NAMES_PROFILE, nodeName="n")
    objects = *machine("n", [zone(), zone(("db-0", ZONE))]), pod, katalyst.service_profile("db")
    assert exported(harness(*objects)) == {("n", "1"): "non-reclaim"}
    cluster = harness(*objects, enableReclaim=True)
    assert exported(cluster) == {("n", "1"): "reclaimable"}

    for change, state in [
        (katalyst.service_profile("db", 51), "non-reclaim"),
        (katalyst.service_profile("db", 50), "reclaimable"),
        (katalyst.qos_configuration("all", False), "non-reclaim"),
        (katalyst.qos_configuration("all", True), "reclaimable"),
        (katalyst.service_profile("db", "high"), "non-reclaim"),
        (exclusive("db-0", 4, nodeName="n"), "reclaimable"),
    ]:
        assert exported(cluster.apply(change)) == {("n", "1"): state}
    assert exported(cluster.delete("Pod", "db-0")) == {}


def test_profiles_that_we_may_not_read_are_not_taken_for_absent():
    pod = exclusive("db-0", 4, annotations=NAMES_PROFILE)
    absent = [keys.SERVICE_PROFILE]
    cluster = harness(*koordlet.machine("n"), pod, unavailable=absent, enableReclaim=True)
    assert exported(cluster) == {("n", "0"): "reclaimable"}

    cluster.scheduler.sinks[keys.SERVICE_PROFILE].unavailable("the list is forbidden", True)

    assert exported(cluster) == {("n", "0"): "non-reclaim"}


def test_nodes_and_explain_show_the_same_state_as_the_metric():
    objects = machine("n", [zone(("a", ZONE)), zone()])
    cluster = harness(*objects, exclusive("a", 1, nodeName="n"), binding("b", 4), exclusive("c", 1))
    plugin, node, note = (
        cluster.plugin(NAME),
        cluster.info("n"),
        "exclusive to default/a: non-reclaim",
    )

    assert cluster.outcomes("b")[0].zones == (1,)
    held, other = plugin.describe_node(node).zones
    assert held.notes[0].startswith(note)
    assert (held.resources["cpu"], other.resources["cpu"]) == ((16000, 0, 0), (16000, 4000, 12000))

    pod = cluster.get("Pod", "c")
    text = plugin.explain_node(plugin.handle.pre_filter(pod)[0], pod, node)
    assert "wants 1 cpu from idle zones; left: 0 in zone 0, 12 in zone 1" in text
    assert note in text


@pytest.mark.parametrize("flags", ["{", '{"numa_binding":"true","numa_exclusive":true}', "[]"])
def test_malformed_flags_switch_both_off(flags):
    cluster = harness(*machine("n", [zone()]), dedicated("p", 99, None, flags))
    assert cluster.node_of("p") == "n"
    ((key, message),) = faults(cluster)
    assert key == "default/p" and keys.MEMORY_ENHANCEMENT.key in message


@pytest.mark.parametrize(
    ("zones", "fits", "fault"),
    [
        ([], False, "no Socket zone has a Numa child"),
        ([{"type": "Numa", "resources": {"capacity": ZONE}}], False, "has no allocatable"),
        ([{"type": "Numa"}, zone()], True, "zone 0 has no allocatable"),
        ([zone(("a", None))], True, "has no requests"),
        ([zone() | {"allocations": [None, {"consumer": "x"}]}], True, "does not name its pod"),
        ([zone() | {"name": "64"}], False, "from 0 to 63"),
        ([zone(capacity={"cpu": "many"})], False, "'many' is not a quantity"),
        ([zone() | {"resources": 7}], False, "resources"),
    ],
)
def test_an_incomplete_report_counts_as_empty(zones, fits, fault):
    others = dedicated("a", 1, nodeName="n"), koordlet.pod("plain", 1)
    cluster = harness(*machine("n", zones, NUMERIC), *others, exclusive("p", 4))
    assert cluster.placements == {"a": "n", "plain": "n", "p": "n" if fits else None}
    assert any(key == "n" and fault in message for key, message in faults(cluster))
    assert cluster.plugin(NAME).describe_node(cluster.info("n")).reporter == "Katalyst"


def test_faulty_profiles_and_configurations_get_an_event():
    broken = katalyst.qos_configuration("c", True, nodeLabelSelector="a b")
    found = dict(faults(harness(katalyst.service_profile("db", sentinel="{"), broken)))
    assert keys.BASELINE_SENTINEL.key in found["default/db"]
    assert "nodeLabelSelector" in found["default/c"]


def test_only_what_makes_room_causes_another_attempt():
    objects = *machine("n", [zone(("a", ZONE))]), exclusive("a", 1, nodeName="n")
    cluster = harness(*objects, koordlet.pod("other", 1), exclusive("p", 1))
    lending = report("n", [zone(("a", ZONE))], reclaimed={keys.RECLAIMED_MILLICPU: "1"})
    cluster.apply(lending, katalyst.service_profile("db")).delete("Pod", "other").advance(11)
    assert len(cluster.outcomes("p")) == 1

    assert cluster.delete("Pod", "a").advance(11).node_of("p") == "n"


def test_preemption_clears_one_zone():
    uses = [[("a", {"cpu": "1"}), ("b", {"cpu": "1"})], [("c", {"cpu": "1"}), ("d", {"cpu": "1"})]]
    priorities = {"a": 1, "b": 9, "c": 2, "d": 3}
    pods = [binding(name, 1, nodeName="n", priority=rank) for name, rank in priorities.items()]
    objects = machine("n", [zone(*each) for each in uses])

    cluster = harness(*objects, *pods, exclusive("p", 1, priority=100)).advance(11)

    assert cluster.placements == {"a": "n", "b": "n", "p": "n"}


def test_katalysts_name_for_the_plugin_takes_its_arguments_and_warns_without_the_crds(caplog):
    alias, args = (
        "NodeResourceTopology",
        {"alignedResources": ["cpu"], "resourcePluginPolicy": "dynamic"},
    )
    settings = profile(alias, args={alias: args})
    assert Harness(profile=settings).settle().plugin(NAME).args.aligned_resources == ("cpu",)
    assert alias not in caplog.text

    objects = koordlet.node("n"), exclusive("p", 1)
    cluster = Harness(*objects, profile=settings, unavailable=[keys.CUSTOM_NODE_RESOURCE]).settle()

    assert cluster.node_of("p") == "n"
    assert f"names Katalyst's plugin {alias}" in caplog.text


def test_the_native_policy_is_refused():
    with pytest.raises(ConfigError, match="native is not supported"):
        harness(resourcePluginPolicy="native")


@pytest.mark.parametrize(("order", "held_back"), [("db web", []), ("web db", ["db"])])
def test_binds_go_in_order_and_an_overtaken_pod_is_checked_again(order, held_back):
    """The node may give `web` the only idle zone, if that pod comes first."""
    zones = [zone(), zone(("old", {"cpu": "2"}))]
    cluster = harness(*machine("n", zones), binding("old", 2, nodeName="n"))
    cluster.apply(exclusive("db", 8), binding("web", 2))
    plugin, node, cache = cluster.plugin(NAME), cluster.info("n"), cluster.scheduler.parts.cache
    pods, states = {name: cluster.get("Pod", name) for name in ("db", "web")}, {}
    for name, pod in pods.items():
        states[name], _ = plugin.handle.pre_filter(pod)
        assert plugin.filter_node(states[name], pod, node).ok
        assert plugin.check_winner(states[name], pod, node).ok
        assert states[name].bind_in_order
        cache.assume(pod.on_node("n", {}))

    refused = []
    for name in order.split():
        cache.sending(pods[name].uid)
        refused += [] if plugin.before_bind(states[name], pods[name], node).ok else [name]

    assert refused == held_back
