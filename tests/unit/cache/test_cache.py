import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kscheduler.api.node import NODE, Node
from kscheduler.api.pod import Pod
from kscheduler.api.selectors import Requirement
from kscheduler.cache.cache import Cache
from kscheduler.cache.timers import Timers
from kscheduler.framework import Action, Grid, Tracker, pods_matching

CPUS = Grid(lambda info: [pod.requests["cpu"] for pod in info.pods])
RED = pods_matching((Requirement("colour", "In", ("red",)),), None)


def make_node(name, zone="a", version="1"):
    metadata = {"name": name, "labels": {"zone": zone}, "resourceVersion": version}
    return msgspec.convert({"metadata": metadata, "status": {"allocatable": {"cpu": 8}}}, Node)


def make_pod(uid, node, cpu=1, colour="red", phase="Running"):
    spec = {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpu}}}]}
    metadata = {"name": uid, "uid": uid, "labels": {"colour": colour}}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": {"phase": phase}}, Pod)


def make_cache(*names, clock=lambda: 0.0):
    changes = []
    timers = Timers(clock)
    cache = Cache(timers, changes.append)
    for name in names:
        cache.put_node(make_node(name))
    changes.clear()
    return cache, changes, timers


NAMES, UIDS = st.sampled_from("abcde"), st.sampled_from("pqrstuvw")
STEPS = st.one_of(
    st.tuples(st.just("node"), NAMES, st.sampled_from("xyz")),
    st.tuples(st.just("no node"), NAMES),
    st.tuples(st.just("pod"), UIDS, st.integers(1, 4), st.sampled_from(["red", "blue"])),
    st.tuples(st.just("no pod"), UIDS),
    st.tuples(st.just("look")),
)


@given(st.lists(STEPS, max_size=60))
def test_columns_follow_any_sequence_of_changes(steps):
    cache, _, _ = make_cache()
    zones, pods, nodes = {}, {}, cache.nodes
    for what, *rest in [*steps, ("look",)]:
        if what == "node":
            zones[rest[0]] = rest[1]
            cache.put_node(make_node(*rest))
        elif what == "no node":
            zones.pop(rest[0], None)
            cache.remove_node(rest[0])
        elif what == "pod":
            pods[rest[0]] = make_pod(rest[0], "abcde"[ord(rest[0]) % 5], *rest[1:])
            cache.put_pod(pods[rest[0]])
        elif what == "no pod":
            pods.pop(rest[0], None)
            cache.remove_pod(rest[0])
        else:
            assert sorted(info.name for info in nodes) == sorted(zones)
            own = [[p for p in pods.values() if p.node_name == info.name] for info in nodes]
            cpus = [sum(p.requests["cpu"] for p in here) for here in own]
            reds = [sum(p.labels["colour"] == "red" for p in here) for here in own]
            assert nodes.requested("cpu").tolist() == cpus == nodes.column(CPUS).sum(0).tolist()
            assert nodes.column(RED).tolist() == reds
            label = nodes.label("zone")
            assert [label.values[code] for code in label.codes] == [zones[i.name] for i in nodes]


def test_columns_grow_with_the_cluster_and_catch_up_after_many_changes():
    cache, _, _ = make_cache("first")
    assert cache.nodes.requested("cpu").tolist() == [0]
    for index in range(700):
        cache.put_node(make_node(f"n{index}"))
        cache.put_pod(make_pod(f"p{index}", f"n{index}", index + 1))
    assert cache.nodes.requested("cpu").tolist() == [1000 * cpus for cpus in range(701)]


def test_an_assumed_pod_counts_once_and_is_not_forgotten_once_confirmed():
    cache, changes, _ = make_cache("a")
    cache.assume(make_pod("p", "a", 2))
    cache.put_pod(make_pod("p", "a", 2))
    cache.forget("p")
    assert cache.nodes.requested("cpu").tolist() == [2000]
    assert [(c.action, c.confirmed) for c in changes] == [
        (Action.ADD, False),
        (Action.UPDATE, True),
    ]


def test_a_pod_bound_elsewhere_than_assumed_moves():
    cache, _, _ = make_cache("a", "b")
    cache.assume(make_pod("p", "a"))
    cache.put_pod(make_pod("p", "b"))
    assert cache.nodes.requested("cpu").tolist() == [0, 1000]


def test_a_finished_pod_holds_nothing():
    cache, changes, _ = make_cache("a")
    for phase in ("Running", "Failed", "Failed"):
        cache.put_pod(make_pod("p", "a", phase=phase))
    assert cache.nodes.requested("cpu").tolist() == [0]
    cache.remove_pod("p")
    assert [change.action for change in changes] == [Action.ADD, Action.DELETE, Action.PURGE]


def test_assumed_pods_stand_in_the_order_of_their_bind_calls():
    cache, _, _ = make_cache("a")
    for uid in "pqr":
        cache.assume(make_pod(uid, "a"))
    cache.sending("r")
    cache.sending("q")
    assert [pod.uid for pod in cache.nodes[0].pods] == ["r", "q", "p"]


def test_a_heartbeat_is_no_change():
    cache, changes, _ = make_cache("a")
    cache.put_node(make_node("a", version="2"))
    assert changes == []


def test_a_what_if_has_its_own_counts_and_leaves_the_cluster_alone():
    cache, _, _ = make_cache("a", "b")
    cache.put_pod(victim := make_pod("p", "a", 3))
    cache.put_pod(make_pod("q", "b"))
    view = cache.nodes.what_if(0, add=[make_pod("r", "a", 5, "blue")], remove=[victim])
    zone = cache.nodes.label("zone").code_of["a"]
    assert view.requested("cpu").tolist() == [5000]
    assert view[0].evicted == (victim,)
    assert (view.by_domain(RED, "zone")[zone], cache.nodes.by_domain(RED, "zone")[zone]) == (1, 2)
    assert cache.nodes.take(np.array([1, 0])).requested("cpu").tolist() == [1000, 3000]


def test_a_tracker_is_woken_at_its_deadline():
    class LastDeparture(Tracker):
        def observe(self, memory, change, node, now):
            return {Action.DELETE: now, Action.TIMER: None}.get(change.action, memory)

        def deadline(self, memory):
            return memory and memory + 10

    now = [5.0]
    cache, changes, timers = make_cache("a", clock=lambda: now[0])
    cache.trackers.append(tracker := LastDeparture(None))
    cache.put_pod(make_pod("p", "a"))
    cache.remove_pod("p")
    assert (cache.nodes[0].memory(tracker), timers.next_due()) == (5, 15)
    now[0] = 15
    timers.fire()
    assert (changes[-1].kind, changes[-1].action) == (NODE, Action.TIMER)
    assert (cache.nodes[0].memory(tracker), timers.next_due()) == (None, None)
