"""kscheduler as a child process."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kscheduler.testing.api import Api, Json
from kscheduler.testing.process import LOOPBACK, Process

COMMAND = (sys.executable, "-m", "kscheduler")


def configuration(kubeconfig: Path, *profiles: Mapping[str, Any], **settings: Any) -> Json:
    """A KubeSchedulerConfiguration with no leader election and no rate limit to speak of."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 10_000, "burst": 10_000},
        "profiles": list(profiles),
        **settings,
    }


class SchedulerProcess(Process):
    """Serves nothing unless `flags` name a port, and then only on loopback."""

    def __init__(
        self,
        api: Api,
        log: Path,
        flags: Sequence[str],
        config: Mapping[str, Any] | None = None,
        *,
        command: Sequence[str] = COMMAND,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._api = api
        argv = [*command, "--secure-port=0", f"--bind-address={LOOPBACK}"]
        if config is not None:
            file = log.with_suffix(".json")
            file.write_text(json.dumps(config))
            argv.append(f"--config={file}")
        super().__init__([*argv, *flags], log, env)

    def wait_until_ready(self) -> None:
        """Until its caches are filled."""
        self.wait_for_output("Caches are synced")

    def wait_until_bound(self, name: str, namespace: str = "default") -> Json:
        """The pod, once it has a node."""

        def bound() -> Json | None:
            pod = self._api.get("Pod", name, namespace)
            return pod if pod["spec"].get("nodeName") else None

        return self.wait_until(bound, f"pod {name} to be bound")

    def wait_until_refused(self, name: str, namespace: str = "default", saying: str = "") -> Json:
        """The pod's PodScheduled condition, once it is False and its message has this text."""

        def refusal() -> Json | None:
            pod = self._api.get("Pod", name, namespace)
            if node := pod["spec"].get("nodeName"):
                raise AssertionError(f"pod {name} was bound to {node}")
            for each in pod["status"].get("conditions", ()):
                if each["type"] == "PodScheduled" and saying in each.get("message", ""):
                    return dict(each)
            return None

        return self.wait_until(refusal, f"pod {name} to be refused, saying {saying!r}")
