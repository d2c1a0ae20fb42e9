"""A long search goes on in slices, while the cluster changes around it."""

import numpy as np
from prometheus_client import REGISTRY

from kscheduler.api.node import NODE
from kscheduler.framework import (
    Action,
    ClusterTracker,
    Column,
    FilterPlugin,
    Hint,
    PreEnqueuePlugin,
    PreFilterPlugin,
    Status,
    Verdict,
    finish,
)
from kscheduler.scheduler import guard
from kscheduler.scheduler.explanation import explain_named
from tests.harness import Harness, node, pod, profile


class Costly(FilterPlugin):
    """Pods whose names begin with `hard` are judged node by node."""

    def filter(self, state, pod, nodes):
        return Verdict.undecided(np.full(len(nodes), pod.name.startswith("hard")))

    def filter_node(self, state, pod, node):
        return Status.success() if node.name[0] == "y" else Status.unschedulable("no")


def sliced(*objects, plugin=Costly):
    others = [node(f"n{index}", 2) for index in range(10)]
    return Harness(*others, *objects, profile=profile(plugin.__name__), plugins=[plugin]).sliced()


def order(h):
    return [outcome.pod.name for outcome in h.cluster.outcomes]


def test_other_pods_go_by_and_the_hard_one_gets_its_answer():
    h = sliced(node("y"), pod("hard"), pod("p"), pod("q")).settle()
    assert (order(h)[2:], h.node_of("hard")) == (["hard"], "y")


def test_a_pod_that_needs_few_slices_is_not_overtaken():
    h = sliced(node("y"), pod("hard"), pod("p")).sliced(head_start=20).settle()
    assert order(h) == ["hard", "p"]


def test_hard_pods_take_turns_by_priority():
    h = sliced(node("y"), pod("reads-the-columns")).settle()
    h.apply(pod("hard-1"), pod("hard-2")).turn(2)
    h.apply(pod("hard-3", priority=1)).settle()
    assert order(h)[1:] == ["hard-1", "hard-3", "hard-2"]


def test_a_node_that_filled_up_meanwhile_is_not_taken():
    h = sliced(node("y1", 8), node("y2", 2), pod("hard", {"cpu": 2})).turn(2)
    h.apply(pod("rival", {"cpu": 8})).settle()
    assert (h.node_of("rival"), h.node_of("hard")) == ("y1", "y2")


def test_room_that_came_free_meanwhile_is_not_missed():
    h = sliced(node("y", 1), pod("old", {"cpu": 1}, nodeName="y"), pod("hard", {"cpu": 1})).turn(2)
    assert h.delete("Pod", "old").settle().node_of("hard") == "y"


def test_nodes_come_and_go_between_searches_and_a_deleted_one_takes_no_pod():
    h = sliced(node("y1", 4), pod("hard")).turn(2)
    h.delete("Node", "y1").delete("Node", "n0").apply(node("y2", 4), pod("p", {"cpu": 3})).settle()
    assert h.placements == {"hard": "y2", "p": "y2"}
    assert (h.info("y1"), h.info("n0")) == (None, None)


def test_the_search_for_a_deleted_pod_ends():
    h = sliced(node("y"), pod("hard-1"), pod("hard-2")).turn(3)
    h.delete("Pod", "hard-1").delete("Pod", "hard-2").apply(node("new"))
    assert not h.scheduler.parts.slicer
    assert h.info("new")


def test_a_plugins_search_is_sliced_and_its_exception_fails_one_attempt():
    class Plans(PreFilterPlugin):
        def pre_filter(self, state, pod, nodes):
            yield from [None] * (5 if pod.name == "hard" else 0)
            return Status.success() if pod.name == "p" else 1 / 0

    h = sliced(pod("hard"), pod("p"), plugin=Plans).settle()
    assert order(h) == ["p", "hard"]
    assert 'pre_filter of plugin "Plans": ZeroDivisionError' in h.message("hard")


def test_an_exception_in_pre_enqueue_keeps_the_gate_shut_until_it_ends():
    class Quota(PreEnqueuePlugin):
        broken = True

        def pre_enqueue(self, pod):
            return 1 / 0 if self.broken else Status.success()

    h = sliced(pod("p"), plugin=Quota).settle().advance(60)
    assert h.node_of("p") is None
    h.plugin("Quota").broken = False
    assert h.advance(10).node_of("p")


def test_plugins_keep_their_own_wake_ups():
    h = Harness(node("a", 1), pod("p", {"cpu": 2})).settle()
    for plugin, delay in (("DefaultPreemption", 20), ("Coscheduling", 40), ("Coscheduling", 60)):
        h.plugin(plugin).handle.activate([h.get("Pod", "p")], at=h.cluster.now + delay)
    assert [len(h.advance(20).outcomes("p")) for _ in range(3)] == [2, 2, 3]


def test_a_cluster_tracker_is_one_for_all_plugins():
    class Names(ClusterTracker):
        observes = (NODE,)

        def __init__(self):
            self.seen = []

        def observe(self, change):
            self.seen.append(change.subject.name)

    h = Harness()
    trackers = {h.plugin(name).handle.tracker(Names) for name in ("Coscheduling", "NodePorts")}
    h.apply(node("a"))
    assert [tracker.seen for tracker in trackers] == [["a"]]


def test_an_explanation_begins_anew_when_a_node_goes_during_a_pause():
    h = sliced(node("y1"), node("y2"), pod("hard"))
    search = explain_named(h.scheduler, "default", "hard")
    next(search)
    h.delete("Node", "n0").delete("Node", "y1")
    assert finish(search).node == "y2"


def test_a_slow_plugin_is_named_in_the_log_once_and_counted_always(monkeypatch, caplog):
    class Dawdles(FilterPlugin):
        def filter(self, state, pod, nodes):
            clock[0] += 2
            return Verdict.all_pass()

    clock = [0.0]
    monkeypatch.setattr(guard, "monotonic", lambda: clock[0])
    monkeypatch.setattr(guard, "_slow_after", guard.SLOW_SECONDS)
    Harness(node("a"), pod("p"), pod("q"), profile=profile("Dawdles"), plugins=[Dawdles]).settle()
    assert caplog.messages == ['plugin "Dawdles" held up all scheduling for 2.00 s in filter']
    labels = {"plugin": "Dawdles", "method": "filter"}
    assert REGISTRY.get_sample_value("kscheduler_plugin_slow_calls_total", labels) == 2


def test_a_column_is_read_in_slices_and_each_row_once():
    read = []
    sizes = Column(lambda info: read.append(info.name) or len(info.name))

    class ReadsAll(FilterPlugin):
        def filter(self, state, pod, nodes):
            return Verdict.reject(nodes.column(sizes) != 1, "too long a name")

    h = sliced(node("y"), pod("p"), plugin=ReadsAll)
    while not read:
        h.turn()
    assert 0 < len(read) < 11
    assert (h.settle().node_of("p"), len(read), len(h.outcomes("p"))) == ("y", 11, 1)


def test_hints_about_many_unlike_pods_are_asked_over_several_turns():
    asked = []

    class Picky(FilterPlugin):
        def filter(self, state, pod, nodes):
            return Verdict.reject(nodes.label(pod.name).codes == 0, "no label")

        def hints(self):
            return [Hint(NODE, (Action.ADD,), lambda change: lambda pod: helps(change, pod))]

    def helps(change, pod):
        asked.append(pod.name)
        return pod.name in change.new.labels

    pods = [pod(f"p{index}") for index in range(6)]
    h = Harness(node("a"), *pods, profile=profile("Picky"), plugins=[Picky]).settle().sliced()
    h.apply(node("b", labels={"p5": "yes"}))
    assert len(asked) < 6
    assert (h.advance(1).node_of("p5"), len(asked), len(h.outcomes("p0"))) == ("b", 6, 1)
