"""The real kube-scheduler and ours, asked the same questions about the same cluster.

kube-scheduler really schedules. Ours runs in memory, on what the API server stores.
"""

import json
import re
from typing import NamedTuple

from kscheduler.testing.scheduler import configuration
from tests.harness import PROFILE, Harness

_SCORE = re.compile(r'final score for pod".* pod="(\S+)" node="(\S+)" score=(\d+)')


class Answer(NamedTuple):
    scores: dict  # The total of each feasible node. None for one that had no rival.
    message: str  # Why no node is feasible.


class KubeScheduler:
    """Create every object but pods first: only a fresh list is sure to have been taken in."""

    def __init__(self, cluster, profile):
        self._api = cluster.api
        file = cluster.new_file("kube-scheduler.json")
        profile = {"schedulerName": PROFILE, **profile}
        settings = configuration(cluster.kubeconfig, profile, percentageOfNodesToScore=100)
        file.write_text(json.dumps(settings))
        verbosity = "--vmodule=schedule_one=10,volume_binding=5"
        self.process = cluster.start_kube_scheduler(f"--config={file}", verbosity)

    def outcome(self, pod, while_binding=lambda: None):
        """Create the pod. Returns it as it is once it has been bound or refused.

        `while_binding` is called again and again while the pod waits for its volumes.
        """
        metadata = self._api.create(ours(pod))["metadata"]
        binding = 'Trying to bind volumes for pod" pod="{namespace}/{name}"'

        def tried():
            if binding.format(**metadata) in self.process.output:
                while_binding()
            now = self._api.get("Pod", metadata["name"], metadata["namespace"])
            return now if condition(now) else None

        return self.process.wait_until(tried, f"kube-scheduler to try {metadata['name']}")

    def answer(self, outcome):
        if not (node := outcome["spec"].get("nodeName")):
            return Answer({}, condition(outcome)["message"])
        key = "{namespace}/{name}".format(**outcome["metadata"])
        logged = _SCORE.findall(self.process.output)
        return Answer({n: int(score) for pod, n, score in logged if pod == key} or {node: None}, "")


class Mirror:
    """Our scheduler. It schedules only if `harness.settle` is called."""

    def __init__(self, api, profile):
        self._api = api
        self._versions = {}
        self.harness = Harness(profile=profile)
        self.sync(*(kind.name for kind in self.harness.scheduler.sinks if not_custom(kind)))

    def sync(self, *kinds):
        """Pass on what has changed among these kinds, one change at a time."""
        for kind in kinds:
            known = self._versions.get(kind, {})
            listed = {_identity(item): item for item in self._api.items(kind)}
            self._versions[kind] = {k: o["metadata"]["resourceVersion"] for k, o in listed.items()}
            for name, namespace in known.keys() - listed.keys():
                self.harness.delete(kind, name, namespace)
            for key, item in listed.items():
                if known.get(key) != self._versions[kind][key]:
                    self.harness.apply({**item, "kind": kind})

    def answer(self, stored):
        """For a pod as the API server stores it, whether or not it has been bound since."""
        name, namespace = _identity(stored)
        self.harness.apply({**stored, "spec": {**stored["spec"], "nodeName": ""}, "status": {}})
        scores = self.harness.scores(name, namespace=namespace)
        decision = self.harness.scheduler.explain(self.harness.get("Pod", name, namespace))
        self.harness.delete("Pod", name, namespace)
        if not scores:
            return Answer({}, decision.diagnosis.message())
        return Answer(scores if len(scores) > 1 else dict.fromkeys(scores), "")


def ours(pod):
    return {**pod, "spec": {**pod["spec"], "schedulerName": PROFILE}}


def condition(pod):
    return next(
        (c for c in pod["status"].get("conditions", ()) if c["type"] == "PodScheduled"), None
    )


def not_custom(kind):
    return kind.group in ("", "apps", "policy", "storage.k8s.io")


def _identity(manifest):
    return manifest["metadata"]["name"], manifest["metadata"].get("namespace", "")
