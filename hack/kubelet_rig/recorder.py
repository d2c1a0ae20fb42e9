"""Puts pods on a node one at a time and writes down what its kubelet does."""

from collections.abc import Callable
from functools import partial
from zlib import crc32

from . import evidence
from .api import Api
from .basics import Json
from .control_plane import Cluster
from .node import Node, start_node
from .zones import ZoneResources

# Events are of no interest here, and they are most of the API server's load.
_QUIET = {"eventRecordQPS": 1, "eventBurst": 1}


class Recorder:
    def __init__(self, api: Api, node: Node) -> None:
        self.node = node
        self.steps: list[Json] = []
        self.status: Json = api.get(f"/api/v1/nodes/{node.name}")["status"]
        self._api = api
        self._namespace = node.name
        self._pods = f"/api/v1/namespaces/{self._namespace}/pods"
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": self._namespace}})

    def zones(self) -> list[ZoneResources]:
        return self.node.zones(self.node.pods())

    def admit(self, pod: Json) -> bool:
        """Returns once the pod has started all its containers, or is rejected and removed."""
        name = pod["metadata"]["name"]
        step: Json = {"op": "admit", "pod": pod, "zones_before": self.zones()}
        if overhead := pod["spec"].get("overhead"):
            self._define_runtime_class(pod["spec"]["runtimeClassName"], overhead)
        bound = {**pod, "spec": {**pod["spec"], "nodeName": self.node.name}}
        created = self._api.request("POST", self._pods, bound)
        uid = created["metadata"]["uid"]
        step["qos"] = created["status"]["qosClass"]
        step |= self.node.kubelet.wait_for(
            f"a verdict on {name}", partial(self._verdict, name, uid)
        )
        step["hints"] = evidence.best_hints(self.node, self._namespace, name)
        if step["admitted"]:
            names = {container["name"] for container in pod["spec"]["containers"]}
            self.node.kubelet.wait_for(
                f"{name} to start", lambda: names <= set(self.node.runtime.started_containers(uid))
            )
            step["containers"] = evidence.assignments(self.node, uid)
            step["state_after"] = evidence.manager_state(self.node)
        else:
            self._remove(name)
        self.steps.append(step)
        return bool(step["admitted"])

    def delete(self, name: str) -> None:
        if self._api.get(f"{self._pods}/{name}"):
            self._remove(name)
            self.steps.append({"op": "delete", "name": name})

    def clean_up(self) -> None:
        self._api.request("DELETE", self._pods, {"gracePeriodSeconds": 0})
        self._api.request("DELETE", f"/api/v1/nodes/{self.node.name}")

    def _define_runtime_class(self, name: str, overhead: Json) -> None:
        """The API server accepts a pod's overhead only if its runtime class states the same."""
        head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}}
        path = f"/apis/node.k8s.io/v1/runtimeclasses/{name}?fieldManager=kubelet-rig"
        body = {**head, "handler": "stub", "overhead": {"podFixed": overhead}}
        self._api.request("PATCH", path, body)

    def _verdict(self, name: str, uid: str) -> Json | None:
        if self.node.runtime.has_sandbox(uid):
            return {"admitted": True, "reason": None}
        status = self._api.get(f"{self._pods}/{name}")["status"]
        if status["phase"] == "Failed":
            return {"admitted": False, "reason": status["reason"], "message": status["message"]}
        return None

    def _remove(self, name: str) -> None:
        pod = self._api.request("DELETE", f"{self._pods}/{name}", {"gracePeriodSeconds": 0})
        self.node.kubelet.wait_for(
            f"{name} to go",
            lambda: (
                not self.node.runtime.has_sandbox(pod["metadata"]["uid"])
                and (self._namespace, name) not in self.node.pods()
            ),
        )


def record(cluster: Cluster, scenario: Json, drive: Callable[[Recorder], None]) -> Json:
    """Start a fresh kubelet for the scenario, let `drive` act on it, and return the record."""
    config = {**_QUIET, **scenario["kubelet"]}
    name = f"n{crc32(scenario['id'].encode()):x}"  # A long id would overflow the sockets' paths.
    with start_node(cluster, name, scenario["machine"], config) as node:
        recorder = Recorder(cluster.api, node)
        drive(recorder)
        recorder.clean_up()
    return {
        **{key: scenario[key] for key in ("id", "note", "machine", "kubelet") if key in scenario},
        "kubelet_version": recorder.status["nodeInfo"]["kubeletVersion"],
        "node": {key: recorder.status[key] for key in ("capacity", "allocatable")},
        "steps": recorder.steps,
    }


def replay(steps: list[Json], recorder: Recorder) -> None:
    """Run given steps. Any results already in them are ignored."""
    for step in steps:
        if step["op"] == "admit":
            recorder.admit(step["pod"])
        else:
            recorder.delete(step["name"])
