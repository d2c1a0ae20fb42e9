"""Measures the agent on a full node: `PYTHONPATH=hack python -m tests.e2e.agent_figures`."""

import json
import os
import time
from pathlib import Path
from statistics import median

from kubelet_rig import exporter, sandbox
from kubelet_rig.control_plane import control_plane
from tests.e2e.agent_bench import bench, container, pod

PODS, TIMED_PODS, IDLE_SECONDS = 100, 20, 90


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def create(node, number):
    manifest = pod(f"p{number}", container("app", "2", "256Mi"))
    manifest["spec"]["nodeName"] = node.node.name
    created = node.api.request("POST", f"/api/v1/namespaces/{node.node.name}/pods", manifest)
    return created["metadata"]["uid"]


def seconds_until_reported(node, number):
    start, uid = time.monotonic(), create(node, number)
    while uid not in json.dumps(node.stored()):
        time.sleep(0.02)
    return round(time.monotonic() - start, 2)


def idle(node):
    time.sleep(10)
    before, used = node.stored(), cpu_seconds(node.process.pid)
    for _ in range(IDLE_SECONDS // 10):  # The API server closes a connection that is long idle.
        time.sleep(10)
        after = node.stored()
    return {
        "idle_percent": round(100 * (cpu_seconds(node.process.pid) - used) / IDLE_SECONDS, 2),
        "idle_writes": after != before,
        "peak_mib": round(node.peak_mib()),
    }


def make_cgroups(node):
    for uid in node.uids().values():
        for name in ("sandbox", "app"):
            (folder := node.home / f"sys/fs/cgroup/kubepods/pod{uid}/{name}").mkdir(parents=True)
            (folder / "cpuset.cpus").touch()


def main():
    sandbox.enter()
    with control_plane(Path(os.environ["KUBEBUILDER_ASSETS"])) as cluster:
        exporter.install_crd(cluster.api)
        with bench(cluster, "full", cores_per_zone=32) as node:
            with node.agent():
                for number in range(TIMED_PODS, PODS):
                    create(node, number)
                node.until("the pods", lambda: len(node.report().pods) == PODS - TIMED_PODS)
                time.sleep(20)
                delays = [seconds_until_reported(node, number) for number in range(TIMED_PODS)]
                print("seconds from a bind to its report:", median(delays), "at most", max(delays))
                print("kubelet:", idle(node), flush=True)
            make_cgroups(node)
            for name in node.uids():
                label = {"name": name, "labels": {"koordinator.sh/qosClass": "LS"}}
                path = f"/api/v1/namespaces/{node.node.name}/pods/{name}?fieldManager=figures"
                node.api.request(
                    "PATCH", path, {"apiVersion": "v1", "kind": "Pod", "metadata": label}
                )
            with node.agent("--allocator=scheduler", "--enforce"):
                print("scheduler, enforcing:", idle(node), node.log("WARNING"), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
