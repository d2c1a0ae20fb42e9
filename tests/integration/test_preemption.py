"""Preemption on a real API server, alone and beside the real kube-scheduler."""

from tests import koordlet
from tests.fleet import gpu_node, gpus, node, pod, report, running, started

THEIRS = {"schedulerName": "default-scheduler"}


def terminating(api):
    pods = api.items("Pod")
    return sorted(p["metadata"]["name"] for p in pods if "deletionTimestamp" in p["metadata"])


def test_one_zone_is_emptied_and_held_until_its_pods_are_gone(api, run_scheduler):
    holders = [
        koordlet.holder(
            name, "a", f"{4 * i}-{4 * i + 3}", {i // 2: {"cpu": "4"}}, priority=priority
        )
        for i, (name, priority) in enumerate({"a1": 1, "a4": 4, "b2": 2, "b3": 3}.items())
    ]
    api.create_all([*koordlet.machine("a", policy="SingleNUMANode"), *holders])
    scheduler = run_scheduler()
    api.create(koordlet.pinned("p", 8, priority=9))
    scheduler.wait_until_refused("p", saying="due to a terminating pod on the nominated node")
    assert terminating(api) == ["b2", "b3"]
    assert api.get("Pod", "p")["status"]["nominatedNodeName"] == "a"
    [target] = api.get("Pod", "b2")["status"]["conditions"]
    assert (target["type"], target["reason"]) == ("DisruptionTarget", "PreemptionByScheduler")
    scheduler.wait_until(lambda: api.events("b2", "Preempted"), "the victim's event")

    api.delete("Pod", "b2")
    scheduler.kill()
    scheduler = run_scheduler()
    api.create(koordlet.pinned("low", 4))
    scheduler.wait_until_refused("low")
    api.delete("Pod", "b3")
    bound = scheduler.wait_until_bound("p")
    assert koordlet.status(bound["metadata"]["annotations"])["cpuset"] == "8-15"
    assert not terminating(api)


def test_kube_schedulers_pods_count_and_its_pending_ones_are_left_alone(
    cluster, api, run_scheduler
):
    api.create(node("a", 4))
    scheduler = run_scheduler()
    cluster.start_kube_scheduler()
    api.create(pod("theirs", 4, **THEIRS))
    scheduler.wait_until_bound("theirs")
    api.create(pod("equal", 1))
    scheduler.wait_until_refused("equal", saying="Insufficient cpu")

    api.create(pod("p", 4, priority=9))
    scheduler.wait_until_refused("p", saying="due to a terminating pod")
    api.create(pod("waiting", 5, **THEIRS))
    scheduler.wait_until_refused("waiting")
    api.delete("Pod", "theirs")
    scheduler.wait_until_bound("p")
    waiting = api.get("Pod", "waiting")
    assert "nodeName" not in waiting["spec"]
    writers = {field["manager"] for field in waiting["metadata"]["managedFields"]}
    assert "kube-scheduler" in writers and not any("kscheduler" in name for name in writers)
    reporters = {event["reportingComponent"] for event in api.events("waiting")}
    assert reporters <= {"default-scheduler"}
    assert not terminating(api)


def test_no_loop_of_evictions_when_kube_scheduler_refills_the_zone(cluster, api, run_scheduler):
    zones = (4, 3, 3)
    low = running("low", "a", 1, **gpus(4), **THEIRS)
    api.create_all([gpu_node("a", *zones)[0], report("a", zones, (0, 3, 3), ["low"]), low])
    scheduler = run_scheduler()
    cluster.start_kube_scheduler()
    api.create(pod("p", 1, priority=9, **gpus(4)))
    scheduler.wait_until_refused("p", saying="due to a terminating pod")

    # A terminating pod frees its zone before it is gone, and the kubelet picks the lowest zone.
    api.create(pod("thief", 1, **gpus(2), **THEIRS))
    scheduler.wait_until_bound("thief")
    api.patch("Pod", "thief", {"status": started()}, subresource="status")
    api.patch("NodeResourceTopology", "a", report("a", zones, (2, 3, 3), ["thief"]))
    api.delete("Pod", "low")
    scheduler.wait_until_refused("p", saying="due to a backoff")
    assert not terminating(api)
