"""The agent runs as the chart's ServiceAccount, so a permission that it lacks fails a test."""

import json
import sys

import pytest

from kscheduler.testing.process import Process
from tests.chart import render
from tests.made_up_host import make_host

KIND = "NodeResourceTopology"


class Agent(Process):
    """With the scheduler as allocator, on the node n1."""

    def __init__(self, cluster, kubeconfig, root, flags):
        self.api = cluster.api
        command = [sys.executable, "-m", "kscheduler", "agent", "--node-name=n1"]
        command += ["--allocator=scheduler", f"--host-root={root}"]
        command += [f"--kubelet-config={root}/kubelet.json", f"--kubeconfig={kubeconfig}"]
        super().__init__([*command, *flags], cluster.new_file("agent.log"))

    def stored(self):
        return self.wait_until(lambda: self.api.find(KIND, "n1"), "the topology object")

    def wait_for_pools(self, wanted, name="cpu-shared-pools"):
        def pools():
            text = (
                self.stored()["metadata"]
                .get("annotations", {})
                .get(f"node.koordinator.sh/{name}", "null")
            )
            return [pool.get("cpuset") for pool in json.loads(text) or ()]

        self.wait_until(lambda: pools() == wanted, f"{name} to be {wanted}")


@pytest.fixture
def node(api):
    amounts = {"cpu": "16", "memory": "32Gi", "pods": "110"}
    status = {"capacity": amounts, "allocatable": amounts}
    manifest = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": status}
    return api.create(manifest)


@pytest.fixture
def host(tmp_path):
    return make_host(tmp_path)


@pytest.fixture(scope="session")
def agent_token(control_plane):
    values = "agent.enabled=true,agent.allocator=scheduler,agent.kubelet.settingsFrom=file"
    for (kind, name), manifest in render("--namespace=kube-system", f"--set={values}").items():
        if name == "kscheduler-agent" and kind != "DaemonSet":
            control_plane.api.apply(manifest)
    token = control_plane.service_account_token("kscheduler-agent", "kube-system")
    control_plane.keep()
    return token


@pytest.fixture
def run_agent(cluster, agent_token, node):
    kubeconfig, started = cluster.write_kubeconfig({"token": agent_token}), []

    def run(root, *flags):
        started.append(Agent(cluster, kubeconfig, root, flags))
        return started[-1]

    yield run
    for agent in started:
        agent.kill()
        print(agent.output)
