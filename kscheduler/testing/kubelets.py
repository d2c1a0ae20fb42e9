"""Stands in for the kubelets and the exporter that a bare control plane lacks."""

import copy
import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Self

import msgspec

from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.api.topology import TOPOLOGY, Topology
from kscheduler.framework.client import ApiError
from kscheduler.numa.ledger import fingerprint
from kscheduler.numa.ledger.report import EXPORTER
from kscheduler.scheduler.conditions import timestamp
from kscheduler.testing.api import Api, Json
from kscheduler.testing.model_kubelet import ModelKubelet
from kscheduler.testing.process import wait_until

_PAUSE = 0.05
_REPLACED = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


class Kubelets:
    """Within `with`, a thread admits or refuses bound pods, ends deleted ones and reports zones.

    It touches only the nodes that `add` has made. While `reporting` is false, reports go stale.
    """

    def __init__(self, api: Api) -> None:
        self.reporting = True
        self.refused: dict[str, str] = {}  # The reason, by the pod's namespace/name.
        self._api = api
        self._models: dict[str, ModelKubelet] = {}
        self._reports: dict[str, Json] = {}
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="kubelets", daemon=True)
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._check()

    def add(self, node: Mapping[str, Any], topology: Mapping[str, Any] | None = None) -> None:
        """Creates a ready Node and its topology object, from which the kubelet's settings come."""
        typed = msgspec.convert(node, Node)
        model = ModelKubelet(typed, msgspec.convert(topology, Topology) if topology else None)
        with self._lock:
            self._models[typed.name] = model
            if topology and model.report and model.report.reporter == EXPORTER:
                topology = self._reports[typed.name] = _reported(dict(topology), model)
            if topology:
                self._api.create(topology)
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp(time.time())}
            self._api.create({**node, "status": {"conditions": [ready], **node["status"]}})
            # A real cluster's admission taints a new node as not ready.
            self._api.patch(
                "Node", typed.name, {"spec": {"taints": node.get("spec", {}).get("taints")}}
            )

    def wait_until_running(self, name: str, namespace: str = "default") -> tuple[int, ...]:
        """The ids of the zones that the pod got. Raises AssertionError if it is refused."""

        def admitted() -> list[tuple[int, ...]]:
            self._check()
            with self._lock:
                pod = msgspec.convert(self._api.get("Pod", name, namespace), Pod)
                if pod.status.phase == "Failed":
                    why = f"{pod.status.reason}: {pod.status.message}"
                    raise AssertionError(f"{pod.node_name} refused the pod {name} with {why}")
                model = self._models.get(pod.node_name)
                return [model.zones(pod.uid)] if model and pod.uid in model.pods else []

        return wait_until(admitted, f"pod {name} to run")[0]

    def sync(self) -> None:
        """Catches up with the API server now, as the thread does by itself."""
        with self._lock:
            if not self._models:
                return
            listed = msgspec.convert(self._api.items("Pod", fields="spec.nodeName!="), list[Pod])
            pods = [pod for pod in listed if pod.node_name in self._models]
            self._end_departed(pods)
            for pod in sorted(pods, key=lambda each: int(each.metadata.resource_version)):
                if not (
                    pod.finished or pod.terminating or pod.uid in self._models[pod.node_name].pods
                ):
                    self._admit(pod)
            if self.reporting:
                self._report()

    def _run(self) -> None:
        try:
            while not self._stop.wait(_PAUSE):
                self.sync()
        except Exception as error:
            self._failure = error

    def _check(self) -> None:
        if self._failure:
            raise RuntimeError("the stand-in kubelets have stopped") from self._failure

    def _end_departed(self, pods: list[Pod]) -> None:
        alive = {pod.uid for pod in pods if not (pod.finished or pod.terminating)}
        for model in self._models.values():
            for uid in model.pods.keys() - alive:
                model.remove(uid)
        for pod in pods:
            if pod.terminating:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
                self._write("DELETE", self._api.path("Pod", pod.name, pod.namespace), options)

    def _admit(self, pod: Pod) -> None:
        now = timestamp(time.time())
        status: Json = {"phase": "Running", **_container_statuses(pod, now)}
        if rejection := self._models[pod.node_name].admit(pod):
            self.refused[pod.key] = rejection.reason
            message = f"Pod was rejected: {rejection.message}"
            status = {"phase": "Failed", "reason": rejection.reason, "message": message}
        changes = {"metadata": {"uid": pod.uid}, "status": {"startTime": now, **status}}
        self._write("PATCH", f"{self._api.path('Pod', pod.name, pod.namespace)}/status", changes)

    def _report(self) -> None:
        for name, last in self._reports.items():
            if (fresh := _reported(last, self._models[name])) != last:
                self._reports[name] = fresh
                changes = {key: fresh[key] for key in ("zones", "attributes")}
                self._write("PATCH", self._api.path(TOPOLOGY.name, name), changes)

    def _write(self, method: str, path: str, body: Json) -> None:
        """The test may have deleted or replaced the object meanwhile."""
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            self._api.request(method, path, body, form)
        except ApiError as error:
            replaced = "uid" in str(error).lower() and error.code in _REPLACED
            if not (replaced or error.code == HTTPStatus.NOT_FOUND):
                raise


def _reported(topology: Json, model: ModelKubelet) -> Json:
    fresh, available = copy.deepcopy(topology), model.available()
    for zone, typed in zip(
        fresh["zones"], msgspec.convert(fresh, Topology).zones or (), strict=True
    ):
        for resource in zone.get("resources", ()):
            if typed.id is not None and (key := (typed.id, resource["name"])) in available:
                resource["available"] = str(available[key])
    covered = fingerprint.fingerprint((pod.namespace, pod.name) for pod in model.pods.values())
    own = {fingerprint.ATTRIBUTE: covered, fingerprint.METHOD_ATTRIBUTE: fingerprint.ALL_PODS}
    others = [each for each in fresh.get("attributes", ()) if each["name"] not in own]
    return fresh | {"attributes": others + [{"name": k, "value": v} for k, v in own.items()]}


def _container_statuses(pod: Pod, now: str) -> Json:
    def status(name: str, image: str, running: bool) -> Json:
        state = {"running": {"startedAt": now}} if running else {"terminated": {"exitCode": 0}}
        return {"name": name, "image": image, "ready": True, "started": running, "state": state}

    spec = pod.spec
    return {
        "initContainerStatuses": [
            status(c.name, c.image, c.is_sidecar) for c in spec.init_containers
        ],
        "containerStatuses": [status(c.name, c.image, True) for c in spec.containers],
    }
