"""etcd, and what tests do to it behind the API server's back."""

import base64
import http.client
import json
from contextlib import closing
from pathlib import Path
from typing import Any

from kscheduler.testing.process import LOOPBACK, PATIENCE, Process

# What the API server writes for itself, at times of its own choosing.
_SERVERS_OWN = (
    "/registry/apiregistration.k8s.io/",
    "/registry/flowschemas/",
    "/registry/prioritylevelconfigurations/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/masterleases/",
    "/registry/ranges/",
)


class Etcd(Process):
    def __init__(self, binary: Path, folder: Path, port: int, peer_port: int) -> None:
        self._port = port
        self._remembered: dict[str, dict[str, str]] = {}
        self.url, peer = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{peer_port}"
        flags = [
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--log-level=warn",
        ]
        super().__init__([binary, *flags], folder / "etcd.log")

    def remember(self) -> None:
        """Make the present contents those that `restore` returns to."""
        self._remembered = self._entries(keys_only=False)

    def restore(self) -> list[str]:
        """Returns the keys that had changed or gone.

        No finalizer or grace period stands in the way. Each key takes a revision of its own, as
        the API server's watches expect.
        """
        present, restored = self._entries(keys_only=True), []
        for key in sorted(present.keys() - self._remembered.keys()):
            self._call("deleterange", {"key": _encode(key)})
        for key, entry in self._remembered.items():
            if present.get(key, {}).get("mod_revision") != entry["mod_revision"]:
                answer = self._call("put", {"key": entry["key"], "value": entry["value"]})
                entry["mod_revision"] = answer["header"]["revision"]
                restored.append(key)
        return restored

    def put(self, key: str, value: bytes) -> None:
        """Store an object at a fraction of the API server's cost, with no check or default."""
        self._call("put", {"key": _encode(key), "value": base64.b64encode(value).decode()})

    def compact(self) -> None:
        """Forget all history."""
        revision = self._call("put", {"key": _encode("/compacted")})["header"]["revision"]
        self._call("compaction", {"revision": revision})

    def _entries(self, *, keys_only: bool) -> dict[str, dict[str, str]]:
        """In pages, since etcd's HTTP gateway passes 4 MiB at most."""
        query = {"range_end": _encode("/registry0"), "keys_only": keys_only}
        entries, start = {}, "/registry/"
        while True:
            page = {"key": _encode(start), "limit": 10000 if keys_only else 300}
            answer = self._call("range", query | page)
            for entry in answer["kvs"]:
                entries[key := base64.b64decode(entry["key"]).decode()] = entry
            if not answer.get("more"):
                return {k: entry for k, entry in entries.items() if not k.startswith(_SERVERS_OWN)}
            start = key + "\0"

    def _call(self, method: str, request: object) -> Any:
        with closing(http.client.HTTPConnection(LOOPBACK, self._port, PATIENCE)) as connection:
            connection.request("POST", f"/v3/kv/{method}", json.dumps(request))
            answer = connection.getresponse()
            if answer.status != 200:
                raise RuntimeError(f"etcd refused {method}: {answer.read().decode()}")
            return json.load(answer)


def _encode(key: str) -> str:
    return base64.b64encode(key.encode()).decode()
