"""Nodes with two zones of four GPUs, whose kubelet aligns, or of eight CPUs, which we pin."""

from itertools import permutations

import pytest

from kscheduler.api.pod_group import GROUP_LABEL
from kscheduler.framework import FilterPlugin, Status
from tests import koordlet
from tests.fleet import evicted, gpu_node, gpus, node, pod, pod_group, report, running, started
from tests.harness import Harness, profile

NRT = "NodeResourceTopologyMatch"


class Pinned:
    plugin = "NodeNUMAResource"

    def machine(self, name):
        return koordlet.machine(name, policy="SingleNUMANode")

    def pod(self, name, quarters, **more):
        return koordlet.pinned(name, 2 * quarters, "1Gi", **more)

    def report(self, harness, *free):
        """koordlet's report does not change with the pods."""


class Predicted:
    plugin = NRT

    def machine(self, name):
        return gpu_node(name, 4, 4)

    def pod(self, name, quarters, **more):
        return pod(name, 1, **gpus(quarters), **more)

    def report(self, harness, *free):
        pods = [name for name, on in harness.placements.items() if on == "a"]
        harness.advance(1).apply(report("a", (4, 4), free, pods)).settle()


@pytest.fixture(params=[Pinned(), Predicted()], ids=["pinned", "predicted"])
def kind(request):
    return request.param


def fill(kind, first, second, **args):
    """Each zone is given as names mapped to a size in quarters, a priority and an age."""
    packed = (
        {"numaScoringStrategy": {"type": "MostAllocated"}} if isinstance(kind, Pinned) else args
    )
    by_gang = {"disabled": [{"name": "PrioritySort"}]}
    own = profile(kind.plugin, "Coscheduling", args={kind.plugin: packed}, queueSort=by_gang)
    harness = Harness(*kind.machine("a"), profile=own)
    for zone, pods in enumerate((first, second)):
        for name, (quarters, priority, age) in pods.items():
            harness.apply(kind.pod(name, quarters, priority=priority)).settle()
            assert harness.outcomes(name)[-1].zones == (zone,)
            harness.patch("Pod", name, {"status": started(age)})
    kind.report(harness, *(4 - sum(each[0] for each in pods.values()) for pods in (first, second)))
    return harness


def test_the_two_cheapest_victims_are_not_taken_from_different_zones(kind):
    harness = fill(kind, {"a1": (2, 1, 0), "a4": (2, 4, 0)}, {"b2": (2, 2, 0), "b3": (2, 3, 0)})
    harness.apply(kind.pod("p", 4, priority=9)).settle()
    assert evicted(harness) == ["b2", "b3"]
    kind.report(harness, 0, 4)
    assert harness.outcomes("p")[-1].zones == (1,)
    assert evicted(harness.advance(600)) == ["b2", "b3"]


@pytest.mark.parametrize("ages", list(permutations(range(3))))
def test_the_zone_with_fewer_victims_is_emptied_wherever_the_oldest_pod_is(kind, ages):
    harness = fill(kind, {"a": (1, 0, ages[0]), "b": (3, 0, ages[1])}, {"whole": (4, 0, ages[2])})
    assert evicted(harness.apply(kind.pod("p", 4, priority=9)).settle()) == ["whole"]


def test_nobody_is_evicted_if_each_zone_has_a_pod_that_must_stay(kind):
    harness = fill(kind, {"a": (3, 0, 0), "x": (1, 9, 0)}, {"b": (3, 0, 0), "y": (1, 9, 0)})
    assert not evicted(harness.apply(kind.pod("p", 4, priority=9)).advance(600))
    assert "1 node(s) had no set of victims that would make room" in harness.message("p")


def test_it_preempts_as_soon_as_the_pod_that_had_to_stay_is_gone():
    zones = (4, 3, 3)
    pods = running("low", "a", 1, 0, **gpus(2)), running("high", "a", 1, 9, **gpus(2))
    objects = gpu_node("a", *zones)[0], report("a", zones, (0, 3, 3), ["low", "high"]), *pods
    harness = Harness(*objects, pod("p", 1, priority=9, **gpus(4))).settle()
    assert not evicted(harness)
    assert evicted(harness.delete("Pod", "high").advance(1)) == ["low"]


@pytest.mark.usefixtures("graceful")
def test_a_pod_whose_zone_was_refilled_learns_so_when_its_victim_is_gone():
    zones, theirs = (4, 3, 3), {"schedulerName": "other"}
    objects = gpu_node("a", *zones)[0], report("a", zones, (0, 3, 3), ["low"])
    harness = Harness(*objects, running("low", "a", 1, **gpus(4), **theirs))
    harness.apply(pod("p", 1, priority=9, **gpus(4))).settle()
    harness.apply(running("thief", "a", 1, **gpus(2), **theirs))
    harness.apply(report("a", zones, (2, 3, 3), ["thief"])).delete("Pod", "low").advance(1)
    assert "due to a backoff" in harness.message("p")
    assert evicted(harness.advance(15)) == ["low", "thief"]


@pytest.mark.usefixtures("graceful")
def test_the_zone_is_held_for_the_nominated_pod(kind):
    harness = fill(kind, {"a": (2, 0, 0), "b": (2, 0, 0)}, {"x": (2, 9, 0)})
    harness.apply(kind.pod("p", 4, priority=9)).settle().delete("Pod", "a")
    kind.report(harness, 2, 2)
    harness.apply(kind.pod("small", 2)).advance(10)
    assert all(outcome.zones != (0,) for outcome in harness.outcomes("small"))
    harness.delete("Pod", "b")
    kind.report(harness, 4, 0 if harness.node_of("small") else 2)
    assert harness.advance(10).outcomes("p")[-1].zones == (0,)
    assert evicted(harness) == ["a", "b"]


@pytest.mark.parametrize(("size", "victims"), [(2, ["a", "b", "c"]), (3, [])])
def test_a_gang_empties_a_zone_for_each_member_or_none(kind, size, victims):
    harness = fill(kind, {"a": (4, 0, 0)}, {"b": (2, 0, 0), "c": (2, 0, 0)})
    pods = [kind.pod(f"g-{i}", 3, priority=9) for i in range(size)]
    for member in pods:
        member["metadata"]["labels"][GROUP_LABEL] = "g"
    harness.apply(pod_group("g", size), *pods).settle()
    assert evicted(harness) == victims
    if victims:
        kind.report(harness, 4, 4)
        assert {harness.outcomes(f"g-{i}")[-1].zones for i in range(size)} == {(0,), (1,)}


def foreign(*pods):
    """Another scheduler has bound them, so nothing says where they are."""
    manifests = [
        running(name, "a", 1, priority, schedulerName="other", **gpus(count))
        for name, count, priority in pods
    ]
    full = report("a", (4, 4), (0, 0), [name for name, _, _ in pods])
    return gpu_node("a", 4, 4)[0], full, *manifests


def test_victims_in_unknown_zones_are_chosen_so_that_it_works_wherever_they_are():
    objects = foreign(("v1", 2, 1), ("v2", 2, 2), ("v3", 2, 3), ("v4", 2, 4))
    harness = Harness(*objects, pod("p", 1, priority=9, **gpus(4)), profile=profile(NRT)).settle()
    assert evicted(harness) == ["v1", "v2", "v3"]


def test_nobody_is_evicted_if_it_would_work_only_by_luck():
    objects = foreign(("v1", 2, 1), ("v2", 2, 2), ("x", 2, 9), ("y", 2, 9))
    harness = Harness(*objects, pod("p", 1, priority=9, **gpus(4)), profile=profile(NRT)).settle()
    assert not evicted(harness)


def test_an_explicit_preemption_mode_disabled_is_honoured():
    zones = {"a": (2, 0, 0), "b": (2, 0, 0)}, {"c": (2, 0, 0)}
    for quarters in (3, 4):
        harness = fill(Predicted(), *zones, preemptionMode="Disabled")
        assert not evicted(harness.apply(Predicted().pod("p", quarters, priority=9)).settle())


class Crowded(FilterPlugin):
    """Stands for a kubelet that refuses the pod once there is too much room."""

    def filter_node(self, state, pod, node):
        return Status.success() if node.pod("anchor") else Status.unschedulable("too much room")


def test_a_node_that_fails_with_all_pods_gone_may_work_with_some():
    anchor = running("anchor", "a", 2, 0, memory="1Gi")
    anchor["metadata"]["uid"] = "anchor"
    objects = *gpu_node("a", 4), anchor, running("other", "a", 13, 1, memory="1Gi")
    objects += (node("b"), running("dear", "b", 16, 5))
    own = profile(NRT, "Crowded")
    harness = Harness(*objects, pod("p", 2, "1Gi", priority=9), profile=own, plugins=[Crowded])
    assert evicted(harness.settle()) == ["other"]


class Lagging(FilterPlugin):
    """Stands for a NUMA filter whose node owes a report for as long as it has the label."""

    def filter_node(self, state, pod, node):
        late = self.departures_pending(node) and node.actual is node
        return Status.unschedulable("no report yet") if late else Status.success()

    def departures_pending(self, node):
        return "lagging" in node.node.labels


def lagging(harness, value):
    return harness.patch("Node", "a", {"metadata": {"labels": {"lagging": value}}})


def two_victims():
    victims = [running(name, "a", 8, priority) for priority, name in enumerate(("v0", "v1"))]
    return Harness(*gpu_node("a", 4), *victims, profile=profile(NRT, "Lagging"), plugins=[Lagging])


@pytest.mark.usefixtures("graceful")
def test_a_preemptor_evicts_no_more_while_the_report_is_due():
    harness = two_victims().apply(pod("p", 8, "1Gi", priority=9)).settle()
    lagging(harness, "yes").delete("Pod", "v0").advance(600)
    assert "due to a topology report" in harness.message("p")
    assert lagging(harness, None).settle().node_of("p") == "a"
    assert evicted(harness) == ["v0"]


def test_another_pod_waits_for_the_report_too_but_not_for_ever():
    harness = lagging(two_victims(), "yes").apply(pod("p", 8, "1Gi", priority=9)).settle()
    assert "1 node(s) have yet to report" in harness.message("p")
    assert not evicted(harness.advance(118))
    assert evicted(harness.advance(2)) == ["v0"]
