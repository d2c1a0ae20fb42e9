"""The scheduler picks CPUs, and the agent writes them to the pods' cgroups."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from kscheduler.api.cpulist import format_cpulist, parse_cpulist
from kubelet_rig.machine import build_machine
from tests.made_up_host import STATUS, make_host, pod_manifest, put


def bind_lsr_pod(api, scheduler, cpu):
    manifest = pod_manifest("pinned", qos="LSR", cpu=cpu, node="")
    manifest["metadata"]["labels"]["koordinator.sh/priority-class"] = "koord-prod"
    manifest["spec"]["schedulerName"] = "kscheduler"
    api.create(manifest)
    metadata = scheduler.wait_until_bound("pinned")["metadata"]
    return metadata["uid"], parse_cpulist(json.loads(metadata["annotations"][STATUS])["cpuset"])


def test_on_a_made_up_v2_tree(api, host, run_agent, run_scheduler):
    def container(uid):
        pod = f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"
        put(path := host / "sys/fs/cgroup" / pod / "cri-containerd-1.scope/cpuset.cpus", "\n")
        return lambda: parse_cpulist(path.read_text())

    everywhere = container(api.create(pod_manifest("ls", qos="LS"))["metadata"]["uid"])
    agent = run_agent(host, "--enforce")
    agent.stored()
    uid, cpus = bind_lsr_pod(api, run_scheduler(), "4")
    pinned, machine = container(uid), set(range(16))
    assert len(cpus) == 4
    agent.wait_until(lambda: (pinned(), everywhere()) == (cpus, machine - cpus), "the cpusets")
    api.delete("Pod", "pinned")
    agent.wait_until(lambda: everywhere() == machine, "the pool to grow")


@pytest.fixture
def private_cpusets():
    """A new cgroup v1 below our own. Nothing is written to any cgroup that was there before."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = next((line.split(":", 2)[2] for line in lines if ":cpuset:" in line), None)
    if own is None or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs and a cgroup v1 cpuset hierarchy")
    try:
        root = Path(tempfile.mkdtemp(prefix="kscheduler-test-", dir=f"/sys/fs/cgroup/cpuset{own}"))
    except OSError as error:
        pytest.skip(f"cannot make a private cgroup: {error}")
    try:
        inherit(root)
        yield root
    finally:
        for folder, _, _ in os.walk(root, topdown=False):
            os.rmdir(folder)


def inherit(cgroup):
    for name in ("cpuset.cpus", "cpuset.mems"):
        (cgroup / name).write_text((cgroup.parent / name).read_text())


def make_cgroup(root, path):
    for name in Path(path).parts:
        if not (root := root / name).exists():
            root.mkdir()
            inherit(root)
    return root


def test_on_a_real_v1_hierarchy(api, tmp_path, private_cpusets, run_agent, run_scheduler):
    both = sorted(os.sched_getaffinity(0))[:2]
    machine = build_machine(zones=1, cores_per_zone=2, threads_per_core=1)
    for cpu, id_ in zip(machine["cpus"], both, strict=True):
        cpu["id"] = id_
    host = make_host(tmp_path, machine)
    (host / "sys/fs/cgroup/cpuset").symlink_to(private_cpusets)

    shared_uid = api.create(pod_manifest("ls", qos="LS"))["metadata"]["uid"]
    # The kernel refuses to narrow a container whose own child is still wider.
    nested = make_cgroup(private_cpusets, f"kubepods/burstable/pod{shared_uid}/abc/inner")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        (nested / "cgroup.procs").write_text(str(neighbour.pid))
        agent = run_agent(host, "--enforce")
        agent.stored()
        uid, cpus = bind_lsr_pod(api, run_scheduler(), "1")
        pinned = make_cgroup(private_cpusets, f"kubepods/pod{uid}/abc") / "cpuset.cpus"
        agent.wait_until(lambda: pinned.read_text().strip() == format_cpulist(cpus), "the cpuset")
        agent.wait_until(lambda: os.sched_getaffinity(neighbour.pid) == set(both) - cpus, "a move")
        api.delete("Pod", "pinned")
        agent.wait_until(
            lambda: os.sched_getaffinity(neighbour.pid) == set(both), "the pool to grow"
        )
