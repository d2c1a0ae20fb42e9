"""Preemption and gangs on real kubelets. This runs under `kubelet_rig up`; see test_fleet.py.

Its argument is a seed. It ends with a traceback if a trial fails.
"""

import json
import os
import ssl
import sys
from pathlib import Path
from random import Random

from kscheduler.api.pod_group import GROUP_LABEL, POD_GROUP
from kscheduler.testing import crds
from kscheduler.testing.api import Api
from kscheduler.testing.scheduler import SchedulerProcess
from kubelet_rig.control_plane import CERTIFICATE
from kubelet_rig.sandbox import STATE_DIR
from tests.fleet import GPU, gang, gpus, pod

NODES = [
    {
        "id": name,
        "shape": {"zones": 2, "sockets": 2, "devices": {GPU: [0] * 4 + [1] * 4}},
        "kubelet": {
            "topologyManagerPolicy": "single-numa-node",
            "topologyManagerScope": scope,
            "cpuManagerPolicy": "static",
            "reservedSystemCPUs": "0,4",
        },
    }
    for name, scope in {"a": "pod", "b": "container"}.items()
]


class Fleet:
    def __init__(self, api, scheduler):
        self.api, self.scheduler = api, scheduler

    def pods(self):
        """By name. It fails as soon as a kubelet has refused one."""
        pods = {each["metadata"]["name"]: each for each in self.api.items("Pod")}
        for name, each in pods.items():
            assert each["status"].get("reason", "") == "", (name, each["status"])
        return pods

    def running(self):
        return {name for name, each in self.pods().items() if each["status"]["phase"] == "Running"}

    def until(self, what, condition):
        return self.scheduler.wait_until(condition, what)

    def delete(self, names):
        for name in names:
            self.api.delete("Pod", name, grace=1)
        self.until("pods to be gone", lambda: self.pods().keys().isdisjoint(names))

    def free_gpus(self, node):
        zones = self.api.get("NodeResourceTopology", node)["zones"]
        return [int(r["available"]) for z in zones for r in z["resources"] if r["name"] == GPU]


def only_the_cheapest_zone_is_emptied(fleet):
    def on_a(name, cpu, count, priority):
        here = {"kubernetes.io/hostname": "a"}
        fleet.api.create(
            pod(name, cpu, **gpus(count), priorityClassName=f"p{priority}", nodeSelector=here)
        )
        fleet.until(f"{name} to run", lambda: name in fleet.running())

    for value in (1, 2, 3, 4, 9):
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        fleet.api.create({**kind, "metadata": {"name": f"p{value}"}, "value": value})
    on_a("first-1", 3, 2, 1)
    on_a("first-4", 3, 2, 4)
    fleet.until("the first zone to be full", lambda: fleet.free_gpus("a") == [0, 4])
    on_a("second-2", 3, 2, 2)
    on_a("second-3", 3, 2, 3)
    on_a("whole", 7, 4, 9)
    assert fleet.pods().keys() == {"first-1", "first-4", "whole"}
    fleet.delete(fleet.running())


def gangs_are_whole_among_rivals(fleet, rng):
    """Each fits the empty cluster, and together they ask for it about three times."""
    shapes = [(rng.randint(2, 4), rng.choice((3, 4))) for _ in range(3)]
    shapes += [(rng.randint(3, 7), 2) for _ in range(2)]
    jobs = [gang(f"g{i}", size, each, **gpus(each)) for i, (size, each) in enumerate(shapes)]
    jobs += [[pod(f"single-{i}", 1, **gpus(rng.randint(1, 3)))] for i in range(5)]
    manifests = [manifest for job in jobs for manifest in job]
    fleet.api.create_all(rng.sample(manifests, len(manifests)))

    def ready():
        """The jobs that run, once none is partly bound. Nothing is deleted meanwhile."""
        states = {}
        for name, each in fleet.pods().items():
            job = states.setdefault(each["metadata"].get("labels", {}).get(GROUP_LABEL, name), {})
            job[name] = each["status"]["phase"] if "nodeName" in each["spec"] else None
        bound = [job for job in states.values() if any(job.values())]
        return all(set(job.values()) == {"Running"} for job in bound) and bound

    while fleet.pods():
        running = fleet.until("whole jobs to run", ready)
        done = rng.sample(running, rng.randint(1, len(running)))
        fleet.delete([name for job in done for name in job])


def main(seed):
    kubeconfig = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    server, user = kubeconfig["clusters"][0]["cluster"]["server"], kubeconfig["users"][0]["user"]
    api = Api(server, ssl.create_default_context(cafile=CERTIFICATE), user["token"])
    crds.install(api, POD_GROUP)
    flags = [f"--kubeconfig={os.environ['KUBECONFIG']}", "--leader-elect=false", "--v=2"]
    with SchedulerProcess(api, STATE_DIR / "scheduler.log", flags) as scheduler:
        fleet = Fleet(api, scheduler)
        only_the_cheapest_zone_is_emptied(fleet)
        gangs_are_whole_among_rivals(fleet, Random(seed))


if __name__ == "__main__":
    main(int(sys.argv[1]))
