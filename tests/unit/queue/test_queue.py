import msgspec
import pytest

from kscheduler.api.node import NODE, Node
from kscheduler.api.pod import Pod
from kscheduler.framework import Action, Change, Hint, Plugin
from kscheduler.queue.queue import LONGEST_PARKED, Queue

NODE_ADDED = Change(NODE, Action.ADD, None, Node())
NODE_DELETED = Change(NODE, Action.DELETE, Node())


class WantsNodes(Plugin):
    asked = 0

    def hints(self):
        return [Hint(NODE, (Action.ADD,), lambda change: self.helps)]

    def helps(self, pod):
        self.asked += 1
        return pod.name != "hopeless"


class World:
    def __init__(self):
        self.now, self.plugin = 0, WantsNodes(None, None)
        self.queue = Queue(lambda pod: self, lambda: self.now, (1, 10))
        self.queue.pool.register(self.plugin)

    def gate(self, pod):
        return (self.plugin, "gated") if pod.spec.scheduling_gates else None

    def sort_key(self, pod, queued_at):
        return -pod.priority, queued_at

    def put(self, name, **spec):
        metadata = {"name": name, "uid": name}
        self.queue.put(msgspec.convert({"metadata": metadata, "spec": spec}, Pod))

    def refuse(self, name, group=None):
        self.put(name)
        self.queue.refused(self.queue.pop(), {self.plugin: group or name})

    def popped(self):
        return [entry.pod.name for entry in iter(self.queue.pop, None)]


@pytest.fixture
def world():
    return World()


def test_priority_comes_first_and_then_arrival(world):
    for name, priority in [("a", 0), ("b", 5), ("c", 0), ("d", 5)]:
        world.put(name, priority=priority)
    assert world.popped() == ["b", "d", "a", "c"]


def test_a_refused_pod_waits_for_a_change_that_helps_it(world):
    world.refuse("p")
    world.refuse("hopeless")
    world.queue.notice(NODE_DELETED)
    assert world.popped() == []
    world.queue.notice(NODE_ADDED)
    assert world.popped() == ["p"]


def test_like_pods_share_one_question(world):
    for name in "abc":
        world.refuse(name, group="alike")
    world.queue.notice(NODE_ADDED)
    assert (world.popped(), world.plugin.asked) == (["a", "b", "c"], 1)


def test_a_pod_in_backoff_goes_after_the_active_ones(world):
    world.refuse("p")
    world.queue.notice(NODE_ADDED)
    world.put("q", priority=-1)
    assert world.queue.sizes() == {"active": 1, "backoff": 1, "unschedulable": 0, "gated": 0}
    assert world.popped() == ["q", "p"]


def test_after_errors_a_pod_sits_out_a_backoff_that_doubles(world):
    world.put("p")
    waits = []
    for _ in range(6):
        world.queue.failed(world.queue.pop())
        assert world.popped() == []
        waits.append(world.queue.next_due() - world.now)
        world.now += waits[-1]
    assert waits == [1, 2, 4, 8, 10, 10]


def test_no_pod_is_parked_for_ever(world):
    world.refuse("hopeless")
    world.now += LONGEST_PARKED
    assert world.popped() == ["hopeless"]


def test_a_change_to_the_pod_brings_it_back_but_a_repeat_does_not(world):
    world.refuse("p")
    world.put("p")
    assert world.popped() == []
    world.put("p", tolerations=[{"operator": "Exists"}])
    assert world.popped() == ["p"]


def test_a_gated_pod_has_no_attempt_until_its_gate_is_lifted(world):
    world.put("p", schedulingGates=[{"name": "g"}])
    world.queue.notice(NODE_ADDED)
    assert (world.popped(), world.queue.sizes()["gated"]) == ([], 1)
    world.put("p")
    assert world.popped() == ["p"]


@pytest.mark.parametrize(("change", "again"), [(NODE_ADDED, ["p"]), (NODE_DELETED, [])])
def test_help_that_came_during_the_attempt_is_not_lost(world, change, again):
    world.put("p")
    entry = world.queue.pop()
    world.queue.notice(change)
    world.queue.refused(entry, {world.plugin: "p"}, may_be_stale=True)
    assert world.popped() == again


def test_a_pod_removed_during_its_attempt_does_not_come_back(world):
    world.put("p")
    entry = world.queue.pop()
    world.queue.remove("p")
    world.queue.failed(entry)
    world.now += 60
    assert world.popped() == []


def test_a_held_pod_waits_for_its_release(world):
    world.refuse("p")
    world.queue.hold(entry := world.queue.entries["p"])
    world.queue.notice(NODE_ADDED)
    world.queue.activate("p")
    assert world.popped() == []
    world.queue.release(entry, failed=False)
    assert world.popped() == ["p"]
