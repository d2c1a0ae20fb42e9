"""Back ends that we do not start from binaries: a cluster that exists, or k3s in Docker."""

import asyncio
import itertools
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec

from kscheduler.api.meta import Kind
from kscheduler.framework.client import ApiError
from kscheduler.kube.credentials import Credentials
from kscheduler.kube.kubeconfig import Target, locate
from kscheduler.testing import crds
from kscheduler.testing.api import Api, Json
from kscheduler.testing.process import wait_until


class Unavailable(Exception):
    """The back end cannot run on this machine."""


class _RememberingApi(Api):
    """Notes the objects that it creates, which are all that may be deleted afterwards."""

    def __init__(self, target: Target) -> None:
        identity = asyncio.run(Credentials(target).current())
        super().__init__(target.cluster.server, identity.tls)
        self._headers = dict(line.split(": ", 1) for line in identity.headers.splitlines())
        self.created: list[tuple[str, str]] = []  # Paths and UIDs.

    def request(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Any:
        bare = path.partition("?")[0]
        applies_anew = "apply-patch" in content_type and not self.serves(bare)
        answer = super().request(method, path, body, content_type)
        metadata = answer.get("metadata", {}) if isinstance(answer, dict) else {}
        if (method == "POST" or applies_anew) and metadata.get("resourceVersion"):
            own = bare if applies_anew else f"{bare}/{metadata['name']}"
            self.created.append((own, metadata["uid"]))
        return answer


class ExistingCluster:
    """Has what the fixtures need of a ControlPlane. `wipe` deletes only what `api` has created."""

    token = ""  # The kubeconfig's user may have none.

    def __init__(self, kubeconfig: Path, folder: Path) -> None:
        self.kubeconfig, self._folder = kubeconfig, folder
        self._target = locate(kubeconfig)
        self.api = _RememberingApi(self._target)
        self._numbers = itertools.count(1)
        self._kept = 0

    def new_file(self, name: str) -> Path:
        return self._folder / f"{next(self._numbers)}-{name}"

    def write_kubeconfig(self, user: Mapping[str, Any] | None = None) -> Path:
        if not user:
            return self.kubeconfig
        config: Json = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": msgspec.to_builtins(self._target.cluster)}],
            "users": [{"name": "test", "user": user}],
        }
        path = self.new_file("kubeconfig")
        path.write_text(json.dumps(config))
        return path

    def keep(self) -> None:
        self._kept = len(self.api.created)

    def wipe(self) -> None:
        while len(self.api.created) > self._kept:
            path, uid = self.api.created.pop()
            try:
                self.api.request(
                    "DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
                )
            except ApiError as error:
                if error.code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                    raise

    def _open(self, custom_kinds: Sequence[Kind[Any]]) -> None:
        for kind in custom_kinds:
            if not self.api.find("CustomResourceDefinition", f"{kind.plural}.{kind.group}"):
                crds.install(self.api, kind)
        self.keep()

    def _close(self) -> None:
        self._kept = 0
        self.wipe()
        self.api.close()


@contextmanager
def existing_cluster(
    kubeconfig: Path, custom_kinds: Sequence[Kind[Any]]
) -> Iterator[ExistingCluster]:
    """Kinds that the cluster lacks are defined meanwhile."""
    with tempfile.TemporaryDirectory(prefix="kscheduler-") as folder:
        cluster = ExistingCluster(kubeconfig.absolute(), Path(folder))
        try:
            cluster._open(custom_kinds)
            yield cluster
        finally:
            cluster._close()


@contextmanager
def k3s(custom_kinds: Sequence[Kind[Any]]) -> Iterator[ExistingCluster]:
    """Raises Unavailable without testcontainers, or without Docker."""
    with ExitStack() as stack:
        try:
            from testcontainers.k3s import K3SContainer

            container = stack.enter_context(K3SContainer())
        except Exception as error:
            raise Unavailable(f"k3s needs testcontainers[k3s] and Docker: {error}") from error
        kubeconfig = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "kubeconfig"
        kubeconfig.write_text(container.config_yaml())
        cluster = stack.enter_context(existing_cluster(kubeconfig, custom_kinds))
        wait_until(lambda: cluster.api.find("ServiceAccount", "default"), "k3s's controllers")
        yield cluster
