import asyncio
from itertools import count

from kscheduler.api.meta import Metadata, Object
from kscheduler.api.node import NODE
from kscheduler.api.pod import POD
from kscheduler.api.topology import TOPOLOGY
from kscheduler.scheduler.startup import Startup


class Log:
    def __init__(self, kind, lines):
        self.kind, self.lines = kind, lines

    def replace(self, objects):
        self.lines.append((self.kind, [obj.name for obj in objects]))
        for _ in objects:
            yield

    def put(self, obj):
        self.lines.append((self.kind, obj.name))

    def read_ahead(self, obj):
        self.lines.append(("ahead", self.kind, obj.name))

    def unavailable(self, why, forbidden):
        self.lines.append((self.kind, why))


def named(name):
    return Object(Metadata(name))


def starting():
    lines = []
    sinks = {kind: Log(kind, lines) for kind in (TOPOLOGY, POD, NODE)}
    return Startup(sinks, lambda: lines.append("synced")), lines


def test_reports_come_in_after_nodes_and_pods_and_before_their_list_is_whole():
    startup, lines = starting()
    startup.gates[TOPOLOGY].put(named("a"))
    startup.gates[POD].replace([named("p")])
    assert not lines
    startup.gates[NODE].replace([named("a")])
    startup.gates[TOPOLOGY].put(named("b"))
    assert lines == [(NODE, ["a"]), (POD, ["p"]), (TOPOLOGY, ["a"]), (TOPOLOGY, "b")]
    assert not startup.synced.is_set()
    startup.gates[TOPOLOGY].replace([named("b")])
    startup.gates[TOPOLOGY].replace([])
    assert lines[4:] == [(TOPOLOGY, ["b"]), "synced", (TOPOLOGY, [])]


def test_pods_and_reports_are_read_ahead_once_only_the_pods_are_awaited():
    startup, lines = starting()
    startup.gates[TOPOLOGY].put(named("a"))
    startup.gates[POD].put(named("p"))
    startup.gates[NODE].replace([named("a")])
    startup.gates[TOPOLOGY].replace([named("a")])
    startup.gates[POD].put(named("q"))
    ahead = [("ahead", POD, "p"), ("ahead", TOPOLOGY, "a"), ("ahead", POD, "q")]
    assert lines == [(NODE, ["a"]), *ahead]
    startup.gates[POD].replace([named("q")])
    startup.gates[POD].put(named("r"))
    assert lines[4:] == [(POD, ["q"]), (TOPOLOGY, ["a"]), "synced", (POD, "r")]


def test_absent_reports_let_it_start_and_absent_pods_do_not():
    startup, lines = starting()
    startup.gates[POD].unavailable("forbidden", True)
    startup.gates[NODE].replace([])
    assert lines == [(NODE, [])]  # They need not wait for the pods.
    startup.gates[POD].replace([])
    startup.gates[TOPOLOGY].unavailable("no such kind", False)
    assert lines[-2:] == [(TOPOLOGY, "no such kind"), "synced"]


def test_the_event_loop_runs_during_a_list_and_later_news_waits_for_its_end(monkeypatch):
    ticks = count()
    monkeypatch.setattr("kscheduler.scheduler.backlog.monotonic", lambda: next(ticks) / 1000)
    startup, lines = starting()

    async def main():
        running = asyncio.create_task(startup.backlog.run())
        await asyncio.sleep(0)
        for kind in (TOPOLOGY, POD, NODE):
            startup.gates[kind].replace([named("a")] if kind is not POD else pods)
        startup.gates[POD].put(named("late"))
        turns = 0
        while startup.backlog:
            await asyncio.sleep(0)
            turns += 1
        running.cancel()
        return turns

    pods = [named(f"p{index}") for index in range(1000)]
    assert asyncio.run(main()) >= 50
    assert lines[2:] == [(TOPOLOGY, ["a"]), "synced", (POD, "late")]
