"""What the plugin believes a node to have, through late, partial and unmatched reports."""

import pytest

from kscheduler.api.node import NODE
from kscheduler.api.topology import TOPOLOGY
from kscheduler.numa.ledger import rte
from kscheduler.numa.ledger.fingerprint import EXCLUSIVE_PODS, METHOD_ATTRIBUTE
from kscheduler.numa.ledger.history import PATIENCE, History, read_ahead, report_seen
from kscheduler_plugins.node_resource_topology_match.tracking import HISTORY, ledger_of
from tests import harness
from tests.zoned import (
    GPU,
    PLUGIN,
    cluster,
    container,
    free,
    machine,
    manifest,
    pinned,
    report,
    running,
    zones_of,
)

EMPTY = [{"cpu": 8}, {"cpu": 8}]
RUNNING = {"status": {"phase": "Running"}}
STOPPING = {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


def left(*available):
    return [{"cpu": (8, cpus)} for cpus in available]


def restarted(h):
    stored = h.cluster.objects
    return cluster([manifest(k.name, o) for k in stored for o in reversed(stored[k].values())])


def accepts(h, pod, evicting=(), beside=()):
    """Whether the plugin would take the pod on node a, with those pods gone and these added."""
    h.apply(pod, *beside)
    pending, plugin = h.get("Pod", pod["metadata"]["name"]), h.plugin(PLUGIN)
    add = [h.get("Pod", other["metadata"]["name"]) for other in beside]
    node = h.info("a").what_if(add, [h.get("Pod", name) for name in evicting])
    return plugin.filter_node(plugin.handle.pre_filter(pending)[0], pending, node).ok


def test_a_burst_fills_every_zone_and_overfills_none():
    nodes = [machine(name, *EMPTY, scope=name) for name in ("pod", "container")]
    h = cluster(*nodes, [pinned(f"p{n}", 3) for n in range(10)]).settle()
    assert sum(map(bool, h.placements.values())) == 8
    assert free(h, "pod") == free(h, "container") == [2, 2]


@pytest.mark.parametrize("covers", [["p"], None, ["nobody"]], ids=["matching", "none", "unmatched"])
def test_a_pod_is_charged_once(covers):
    h = cluster(machine("a", *EMPTY), pinned("p", 6)).settle().patch("Pod", "p", RUNNING)
    assert free(h, "a") == [2, 8]
    assert free(h.apply(report("a", *left(2, 8), covers=covers)), "a") == [2, 8]
    assert free(h.delete("Pod", "p"), "a") == [8, 8]


@pytest.mark.parametrize("covers", [["p"], None])
def test_a_report_that_names_a_pod_before_it_counts_it_does_not_cover_it(covers):
    h = cluster(machine("a", *EMPTY), pinned("p", 6)).settle().patch("Pod", "p", RUNNING)
    assert free(h.apply(report("a", *EMPTY, covers=covers)), "a") == [2, 8]


def test_a_pod_caught_half_admitted_is_not_charged_twice():
    pod = pinned("p", 0, containers=[container("a", 2), container("b", 4)])
    h = cluster(machine("a", *EMPTY), pod).settle()
    assert free(h.apply(report("a", *left(6, 8), covers=["p"])), "a") == [2, 8]


@pytest.mark.parametrize("unexplained", [3, 7])
def test_use_that_no_pod_explains_does_not_pass_for_a_new_pods(unexplained):
    zones = left(8, 8 - unexplained)
    h = cluster(machine("a", *zones), pinned("p", 6)).settle()
    assert free(h.apply(report("a", *zones, covers=["p"])), "a") == [2, 8 - unexplained]


def test_departed_pods_are_forgotten_and_the_others_keep_their_zones():
    h = cluster(machine("a", *EMPTY), pinned("p0", 6)).settle()
    h.apply(pinned("stays", 5)).settle()
    for number in range(10):
        h.delete("Pod", f"p{number}").apply(pinned(f"p{number + 1}", 1)).advance(20)
    assert len(h.info("a").memory(HISTORY).tracked_pods) <= 4
    assert free(h, "a") == [7, 3]


def test_a_report_outranks_the_annotation():
    h = cluster(machine("a", *EMPTY), pinned("p", 6)).settle()
    assert free(h.apply(report("a", *left(8, 2), covers=["p"])), "a") == [8, 2]
    assert free(h.delete("Pod", "p"), "a") == [8, 8]


def test_a_pod_recreated_under_its_name_is_not_taken_for_the_old_one():
    h = cluster(machine("a", *left(2, 8), covers=["p"]), running("p", 6, on="a")).delete("Pod", "p")
    h.apply(pinned("p", 4)).settle()
    assert free(h.apply(report("a", *left(2, 8), covers=["p"])), "a") == [4, 8]


def test_what_an_init_container_leaves_held_survives_reports_and_a_restart():
    pod = pinned("p", 2, initContainers=[container("init", 6)])
    h = cluster(machine("a", *EMPTY), pod).settle().patch("Pod", "p", RUNNING)
    h.apply(report("a", *left(6, 8), covers=["p"]))
    assert free(h, "a") == free(restarted(h), "a") == [2, 8]


@pytest.mark.parametrize("covers", [["p", "q"], None])
@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize(("version", "shown"), [("v1.29.4-eks-036c24b", 4), ("v1.30.0", 6)])
def test_a_sidecar_is_charged_once_whether_or_not_the_kubelet_lists_it(
    version, shown, ours, covers
):
    def zones(used):
        return [{"cpu": (16, 16 - n), "memory": ("16Gi", f"{16 - n}Gi")} for n in (used, 0)]

    node, topology = machine("a", *zones(0), scope="pod")
    node["status"]["nodeInfo"] = {"kubeletVersion": version}
    sidecar = container("proxy", 2, "2Gi", restartPolicy="Always")
    bound = {} if ours else {"nodeName": "a", "schedulerName": "other"}
    pods = pinned("p", 2, "2Gi", initContainers=[sidecar], **bound), pinned("q", 2, "2Gi", **bound)
    h = cluster(node, topology, *pods).settle().patch("Pod", "p", RUNNING)
    h.patch("Pod", "q", RUNNING).apply(report("a", *zones(shown), scope="pod", covers=covers))
    for each in (h, restarted(h)):
        assert not ledger_of(each.info("a")).unconfirmed
        assert free(each, "a") == [10, 16]
        assert free(each, "a", "memory") == [10 << 30, 16 << 30]
    assert free(h.delete("Pod", "p"), "a") == [14, 16]


def test_a_pod_that_holds_only_unseen_cpus_keeps_its_zone_under_the_exclusive_method():
    unseen = pinned("unseen", "500m", initContainers=[container("init", 4)])
    h = cluster(machine("a", *EMPTY), unseen).settle().patch("Pod", "unseen", RUNNING)
    h.apply(pinned("first", 4), pinned("second", 3)).settle()
    later = report("a", *left(4, 5), covers=["first", "second"])
    later["attributes"].append({"name": METHOD_ATTRIBUTE, "value": EXCLUSIVE_PODS})
    assert not ledger_of(h.apply(later).info("a")).unconfirmed
    assert free(h, "a") == [0, 5]


def test_a_restart_with_pods_in_flight_keeps_their_zones():
    h = cluster(machine("a", *EMPTY))
    for name, cpus in (("z", 3), ("y", 6), ("x", 4)):
        h.apply(pinned(name, cpus)).settle()
    assert free(h, "a") == free(restarted(h), "a") == [1, 2]


def test_after_a_restart_a_departed_pods_use_does_not_pass_for_a_like_pods_in_another_zone():
    h = cluster(machine("a", *left(2, 8), covers=["old"]), running("old", 6, on="a"))
    h.apply(pinned("p", 6)).settle().patch("Pod", "p", RUNNING).delete("Pod", "old")
    states = ledger_of(restarted(h).info("a")).states
    assert ((8, 2),) in [state.free for state in states]


def test_a_restart_recovers_the_order_of_pods_bound_within_a_second():
    h = cluster(machine("a", *EMPTY), [pinned(name, 2) for name in "zyx"]).settle()
    assert [pod.name for pod in restarted(h).info("a").pods] == ["z", "y", "x"]


def test_a_copy_of_the_annotation_on_another_pod_is_ignored():
    h = cluster(machine("a", *left(2, 8)), pinned("p", 4)).settle()
    copy = running("copy", 2, on="a", annotations=h.get("Pod", "p").annotations) | {"status": {}}
    assert free(h.apply(copy), "a") == [0, 4]


def test_objects_that_appear_change_policy_and_vanish():
    node, fragmented = machine("a", *left(3, 3))
    h = cluster(node, fragmented, pinned("p1", 4)).settle()
    assert h.node_of("p1") is None
    assert h.apply(report("a", *left(3, 3), policy="best-effort")).advance(10).node_of("p1") == "a"
    assert h.apply(fragmented, pinned("p2", 4)).settle().node_of("p2") is None
    assert h.delete("NodeResourceTopology", "a").advance(10).node_of("p2") == "a"


def test_a_stopping_pod_still_holds_its_zone():
    h = cluster(machine("a", *left(2, 2), covers=["old"]), running("old", 6, on="a"))
    h.patch("Pod", "old", STOPPING).apply(pinned("p", 8)).settle()
    assert h.node_of("p") is None


def test_more_room_can_cause_a_refusal_so_a_stopping_pod_is_waited_for():
    """Once `old` is gone, the init container takes zone 0, which is too small for the app."""
    h = cluster(machine("a", {"cpu": 4}, {"cpu": 8}), pinned("old", 4)).settle()
    trapped = pinned("p", 6, initContainers=[container("init", 2)])
    assert accepts(h, trapped)
    assert not accepts(h.patch("Pod", "old", STOPPING), trapped)


def test_less_room_can_wake_a_pod_that_its_init_container_trapped():
    trapped = pinned("p", 6, initContainers=[container("init", 2)])
    h = cluster(machine("a", {"cpu": 4}, {"cpu": 8}), trapped).settle()
    assert "an init container ties it to node-0" in h.message("p")
    assert zones_of(h.apply(pinned("filler", 4)).settle().advance(10), "p") == [(1,)]


def test_an_init_containers_memory_is_held_until_the_app_starts():
    first = pinned("first", 2, "1Gi", initContainers=[container("init", "500m", "7Gi")])
    zones = {"cpu": 8, "memory": "8Gi"}, {"cpu": 8, "memory": "4Gi"}
    h = cluster(machine("a", *zones), first).settle().apply(pinned("p", 2, "5Gi")).settle()
    assert h.node_of("p") is None
    assert h.patch("Pod", "first", RUNNING).advance(10).node_of("p") == "a"


def test_every_random_pick_of_devices_is_kept():
    zones = [{"cpu": 8, GPU: 4}] * 2
    wide = harness.pod("wide", {GPU: 6})
    h = cluster(machine("a", *zones, policy="restricted"), wide).settle()
    assert not accepts(h, harness.pod("two", {GPU: 2}))
    assert accepts(h, harness.pod("one", {GPU: 1}))
    settled = {"cpu": 8, GPU: (4, 2)}, {"cpu": 8, GPU: (4, 0)}
    h.apply(report("a", *settled, policy="restricted", covers=["wide"]))
    assert accepts(h, harness.pod("two", {GPU: 2}))


def test_too_many_states_hold_back_only_risky_pods_and_only_until_the_node_settles():
    zones = {"cpu": 64, "memory": "64Gi"}, {"cpu": 64, "memory": "64Gi"}
    h = cluster(
        machine("a", *zones), [pinned(f"old{n}", 8, f"{2**n}Mi") for n in range(8)]
    ).settle()
    for number in range(8):
        h.patch("Pod", f"old{number}", STOPPING)
    h.apply(pinned("plain", 4), pinned("tied", 4, initContainers=[container("init", 2)])).settle()
    assert h.node_of("plain") == "a"
    assert "too many possible NUMA states" in h.message("tied")
    assert h.advance(PATIENCE + 1).node_of("tied") is None
    for number in range(8):
        h.delete("Pod", f"old{number}")
    h.apply(report("a", zones[0], {"cpu": (64, 60), "memory": ("64Gi", "63Gi")}, covers=["plain"]))
    assert h.advance(10).node_of("tied") == "a"


def test_a_sick_device_may_be_in_any_zone():
    node, topology = machine("a", {"cpu": 8, GPU: (4, 2)}, {"cpu": 8, GPU: (4, 1)})
    node["status"]["allocatable"] = node["status"]["capacity"] | {GPU: 7}
    h = cluster(node, topology)
    assert not accepts(h, harness.pod("two", {GPU: 2}))
    assert accepts(h, harness.pod("one", {GPU: 1}))


def full_of_strangers():
    node, topology = machine("a", *left(0, 0), covers=["v0", "v1", "v2", "v3"])
    return node, topology, [running(f"v{n}", 4, on="a") for n in range(4)]


def test_where_victims_are_unknown_the_pod_must_fit_wherever_they_are():
    h = cluster(*full_of_strangers())
    assert accepts(h, pinned("p", 4), evicting=["v0"])
    assert not accepts(h, pinned("p", 8), evicting=["v0", "v1"])
    assert accepts(h, pinned("p", 8), evicting=["v0", "v1", "v2"])


def test_a_departure_from_an_unknown_zone_is_pending_until_a_report_or_for_a_while():
    h = cluster(*full_of_strangers()).delete("Pod", "v0")
    assert h.plugin(PLUGIN).departures_pending(h.info("a"))
    assert not h.advance(PATIENCE + 1).plugin(PLUGIN).departures_pending(h.info("a"))
    assert h.delete("Pod", "v1").plugin(PLUGIN).departures_pending(h.info("a"))
    h.apply(report("a", *left(4, 4), covers=["v2", "v3"]))
    assert not h.plugin(PLUGIN).departures_pending(h.info("a"))


def test_rtes_placement_data_says_where_victims_are():
    """The containers sort as ns2/pod3, ns1/pod2, ns1/pod1, and the vector names the second."""
    node, topology = machine("a", *left(0, 4))
    topology["attributes"].append(
        {"name": rte.METADATA, "value": "npv0v001::ve=leb89::cc=3::nn=2::bn=0"}
    )
    topology["zones"][1]["attributes"] = [{"name": rte.VECTOR, "value": "#"}]
    pods = {}
    for namespace, name in (("ns1", "pod1"), ("ns1", "pod2"), ("ns2", "pod3")):
        pods[name] = running(name, 4, on="a", containers=[container("cnt1", 4)])
        pods[name]["metadata"]["namespace"] = namespace
    h = cluster(node, topology, list(pods.values()))
    assert free(h.delete("Pod", "pod2", "ns1"), "a") == [0, 8]
    assert not h.plugin(PLUGIN).departures_pending(h.info("a"))


def test_our_own_victims_give_back_their_zones_and_nominated_pods_take_theirs():
    h = cluster(machine("a", *EMPTY))
    for number in range(4):
        h.apply(pinned(f"v{number}", 4)).settle()
    assert accepts(h, pinned("p", 8), evicting=["v2", "v3"])
    assert not accepts(h, pinned("p", 8), evicting=["v1", "v2"])
    assert not accepts(h, pinned("p", 8), evicting=["v2", "v3"], beside=[pinned("nominee", 2)])


def test_a_report_that_is_no_news_wakes_nobody():
    h = cluster(machine("a", *EMPTY), pinned("p1", 6), pinned("p2", 6), pinned("p3", 4)).settle()
    h.apply(report("a", *left(2, 2), covers=["p1", "p2"])).advance(20)
    assert len(h.outcomes("p3")) == 1
    assert h.delete("Pod", "p1").advance(20).node_of("p3") == "a"


def test_many_nodes_share_one_message_that_names_the_best_zone():
    nodes = [machine(f"n{n}", *left(n % 6, 3)) for n in range(40)]
    h = cluster(*nodes, pinned("p", 7)).settle()
    assert (
        "40 node(s) cannot align the pod: container app wants 7 cpu in one NUMA zone, "
        "and the most that any zone has left is 5."
    ) in h.message("p")


def test_metrics_count_nodes_unconfirmed_pods_and_pods_that_fit_no_zone():
    h = cluster(
        machine("a", *EMPTY), harness.node("b", cpu=1), [pinned(f"p{n}", 5) for n in range(3)]
    )
    families = h.settle().advance(30).plugin(PLUGIN).collect()
    assert {
        (s.name.removeprefix("kscheduler_numa_"), *s.labels.values()): round(s.value)
        for f in families
        for s in f.samples
    } == {
        ("nodes", "single-numa-node", "exporter"): 1,
        ("nodes", "unknown", ""): 1,
        ("unconfirmed_pods",): 2,
        ("uncertain_nodes",): 0,
        ("unmodelled_nodes",): 0,
        ("quiet_nodes",): 0,
        ("report_age_seconds",): 30,
        ("unalignable_pods",): 1,
    }


def assumed_in_turn(h, *pods):
    """Each pod's state, with all of them chosen for node a and none sent yet."""
    plugin, states = h.apply(*pods).plugin(PLUGIN), {}
    for name in (pod["metadata"]["name"] for pod in pods):
        pod = h.get("Pod", name)
        states[name], _ = plugin.handle.pre_filter(pod)
        assert plugin.check_winner(states[name], pod, h.info("a")).ok
        assert states[name].bind_in_order
        h.scheduler.parts.cache.assume(pod.on_node("a", states[name].annotations))
    return states


def sent(h, states, name):
    pod = h.get("Pod", name)
    h.scheduler.parts.cache.sending(pod.uid)
    return h.plugin(PLUGIN).before_bind(states[name], pod, h.info("a"))


def test_a_pod_that_overtakes_another_is_not_bound_at_its_cost():
    h = cluster(machine("a", {"cpu": 8}, {"cpu": 4}))
    states = assumed_in_turn(h, pinned("big", 8), pinned("small", 4))
    assert "would take the NUMA zone of a pod placed before it" in sent(h, states, "small").reason


def test_a_pod_whose_zone_was_taken_meanwhile_is_moved_or_held_back():
    h = cluster(machine("a", *EMPTY))
    states = assumed_in_turn(h, pinned("p", 6))
    h.apply(pinned("foreign1", 4, nodeName="a"))
    assert sent(h, states, "p").ok
    assert '"zones":[1]' in states["p"].annotations["kscheduler.io/placement"]
    h.apply(pinned("foreign2", 5, nodeName="a"))
    assert not sent(h, states, "p").ok


def test_pods_assumed_behind_a_pod_leave_its_placement_alone():
    h = cluster(machine("a", *EMPTY))
    states = assumed_in_turn(h, pinned("first", 6), pinned("second", 6))
    before = {name: dict(state.annotations) for name, state in states.items()}
    assert sent(h, states, "first").ok and sent(h, states, "second").ok
    assert {name: state.annotations for name, state in states.items()} == before


def test_a_pod_is_held_back_for_one_behind_it_that_was_placed_without_regard_to_zones():
    h = cluster(machine("a", {"cpu": 8}, {"cpu": 4}))
    states = assumed_in_turn(h, pinned("first", 6))
    h.scheduler.parts.cache.assume(h.apply(pinned("blind", 6)).get("Pod", "blind").on_node("a"))
    assert "would take the NUMA zone" in sent(h, states, "first").reason


def test_a_later_pod_does_not_hide_an_earlier_change_from_the_last_check():
    h = cluster(machine("a", *EMPTY))
    states = assumed_in_turn(h, pinned("p", 6))
    h.apply(pinned("foreign", 4, nodeName="a"))
    assumed_in_turn(h, pinned("behind", 1))
    assert sent(h, states, "p").ok
    assert '"zones":[1]' in states["p"].annotations["kscheduler.io/placement"]


def test_a_report_that_was_read_ahead_is_read_again_if_its_node_has_changed():
    plain, topology = machine("a", *EMPTY)
    labelled, _ = machine("a", *EMPTY, labels={"kscheduler.io/full-pcpus-only": "2"})
    before, after = (harness._decode(NODE, each) for each in (plain, labelled))
    found = []
    for node in (before, after):
        decoded = harness._decode(TOPOLOGY, topology)
        ahead = read_ahead(decoded, before)
        seen = report_seen(History(), node, decoded, 0).report
        found.append((seen is ahead, seen.kubelet.options.whole_cores))
    assert found == [(True, False), (False, True)]


def test_memory_that_a_pod_frees_on_several_zones_comes_back_in_the_lowest():
    """The report shows it in the last. Zone 0 having 4Gi makes the kubelet refuse a pod of 3Gi."""

    def zones(*gibs):
        sizes = zip((15, 16, 32), gibs, strict=True)
        memory = [{"memory": (f"{size}Gi", f"{left}Gi")} for size, left in sizes]
        return memory[0] | {"cpu": (8, 6 if gibs[0] == 0 else 8)}, memory[1] | {"cpu": 8}, memory[2]

    later = report("a", *zones(0, 0, 13), policy="best-effort", covers=["large"])
    h = cluster(machine("a", *zones(15, 16, 32), policy="best-effort"), pinned("large", 2, "50Gi"))
    h.settle().patch("Pod", "large", RUNNING).apply(later, pinned("brief", 2, "4Gi")).settle()
    h.patch("Pod", "brief", RUNNING).delete("Pod", "brief")
    for _ in range(3):
        state = ledger_of(h.info("a")).states[0]
        assert [n >> 30 for n in state.free[1]] == [4, 0, 9]
        h.advance(60).apply(later)
    h.apply(pinned("refused", 2, "3Gi"), pinned("admitted", 2, "8Gi")).settle()
    assert [bool(h.outcomes(name)[0].node) for name in ("refused", "admitted")] == [False, True]


def test_in_pod_scope_containers_with_memory_alone_may_go_to_different_zones():
    zones = [{"memory": ("16Gi", "12Gi")}, {"memory": "16Gi"}]
    split = pinned("split", 1, "10Gi")
    split["spec"]["containers"].append({**split["spec"]["containers"][0], "name": "second"})
    h = cluster(machine("a", *zones, scope="pod"), split).settle()
    assert (h.node_of("split"), zones_of(h, "split")) == ("a", [(0, 1)])


def test_the_example_in_the_manual():
    h = cluster(machine("a", *EMPTY, covers=[]), pinned("first", 6)).settle()
    assert free(h, "a") == [2, 8]
    h.apply(pinned("second", 5), pinned("third", 4)).settle()
    assert (free(h, "a"), h.node_of("third")) == ([2, 3], None)
    assert free(h.apply(report("a", *left(2, 8), covers=["first"])), "a") == [2, 3]
    assert free(h.delete("Pod", "first"), "a") == [8, 3]
    assert free(h.apply(report("a", *left(8, 3), covers=["second"])), "a") == [8, 3]
    assert h.advance(10).node_of("third") == "a"
