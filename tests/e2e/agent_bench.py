"""A real kubelet with an agent beside it. Only for use inside the rig's namespaces."""

import json
import shlex
import ssl
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

from kscheduler.api.agent_report import AGENT_REPORT
from kscheduler.api.cpulist import parse_cpulist
from kubelet_rig import evidence, exporter, sandbox
from kubelet_rig.control_plane import CERTIFICATE, KUBECONFIG
from kubelet_rig.machine import build_machine
from kubelet_rig.node import start_node
from kubelet_rig.process import Process
from kubelet_rig.recorder import Recorder
from tests.e2e.rig import KSCHEDULER

GPU = "example.com/gpu"
OBJECTS = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
SETTINGS = {
    "topologyManagerPolicy": "best-effort",
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": "0,16",
    "memoryManagerPolicy": "Static",
    "systemReserved": {"memory": "1Gi"},
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
}


def container(name, cpu, memory="1Gi", **more):
    return {
        "name": name,
        "image": "stub",
        "resources": {"limits": {"cpu": cpu, "memory": memory}},
        **more,
    }


def pod(name, *containers, init=()):
    spec = {"containers": list(containers), "initContainers": list(init)}
    return {"metadata": {"name": name}, "spec": spec}


class Bench:
    """A kubelet, and the agent on its node."""

    def __init__(self, cluster, node):
        self.cluster, self.api, self.node = cluster, cluster.api, node
        self.recorder = Recorder(cluster.api, node)
        self.home = sandbox.STATE_DIR / "nodes" / node.name

    def command(self, *flags, configz=False):
        command = [*shlex.split(KSCHEDULER), "agent", "--node-name", self.node.name]
        command += ["--host-root", self.home, *flags]
        return command + ([] if configz else ["--kubelet-config", self.home / "config.json"])

    @contextmanager
    def agent(self, *flags, kubeconfig=KUBECONFIG, configz=False):
        command = self.command("--kubeconfig", kubeconfig, *flags, configz=configz)
        with Process(command, self.home / "agent.log") as self.process:
            self.process.wait_for("a first report", self.stored)
            yield self

    def stored(self):
        return exporter.read(self.api, self.node)

    def report(self):
        return AGENT_REPORT.read(self.stored()["metadata"]["annotations"])

    def until(self, what, condition):
        return self.process.wait_for(what, condition)

    def log(self, saying):
        return [line for line in self.process.log.read_text().splitlines() if saying in line]

    def peak_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def uids(self):
        pods = self.api.get(f"/api/v1/namespaces/{self.node.name}/pods")["items"]
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in pods}

    def matches_the_kubelet(self):
        """Only right after an admission: the checkpoints have then been swept."""
        report, truth = self.report(), evidence.manager_state(self.node)
        books = [
            ({kind: book.free for kind, book in zone.memory.items()}, zone.blocks, zone.group)
            for zone in report.zones
        ]
        true_books = [
            (zone["free"], zone["assignments"], tuple(zone["group"] if zone["assignments"] else ()))
            for zone in truth["memory"]
        ]
        return (
            {each.uid for each in report.pods} == set(self.uids().values())
            and parse_cpulist(report.free_cpus) == parse_cpulist(truth["shared_cpus"]) - {0, 16}
            and books == true_books
            and self.matches_a_stock_exporter()
        )

    def matches_a_stock_exporter(self):
        stored = self.stored()
        zones = [
            {r.pop("name"): {key: int(n) for key, n in r.items()} for r in zone["resources"]}
            for zone in stored["zones"]
        ]
        stamp = {
            "name": "nodeTopologyPodsFingerprint",
            "value": exporter.fingerprint(self.node.pods()),
        }
        return zones == self.recorder.zones() and stamp in stored["attributes"]

    def history(self, since):
        """Every report that was written after this resource version."""
        token = json.loads(KUBECONFIG.read_text())["users"][0]["user"]["token"]
        query = f"watch=1&timeoutSeconds=2&resourceVersion={since}"
        url = (
            f"https://127.0.0.1:6443{OBJECTS}?{query}&fieldSelector=metadata.name={self.node.name}"
        )
        request = Request(url, headers={"Authorization": f"Bearer {token}"})
        with urlopen(request, context=ssl.create_default_context(cafile=CERTIFICATE)) as answer:
            changes = [json.loads(line) for line in answer]
        return [AGENT_REPORT.read(c["object"]["metadata"]["annotations"]) for c in changes]


@contextmanager
def bench(cluster, name, devices=None, cores_per_zone=4, **settings):
    pages = {"hugepages-1Gi": [2, 2, 2, 2]}
    machine = build_machine(4, 2, cores_per_zone, hugepages=pages, devices=devices)
    with start_node(cluster, name, machine, SETTINGS | settings) as node:
        yield Bench(cluster, node)
