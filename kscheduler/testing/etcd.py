"""etcd, and what tests do to it behind the API server's back."""

import base64
import http.client
import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from kscheduler.testing.process import LOOPBACK, PATIENCE, Process


class Etcd(Process):
    def __init__(self, binary: Path, folder: Path, port: int, peer_port: int) -> None:
        self._port = port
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

    def stored_keys(self) -> set[str]:
        query = {
            "key": _encode("/registry/"),
            "range_end": _encode("/registry0"),
            "keys_only": True,
        }
        return {base64.b64decode(kv["key"]).decode() for kv in self._call("range", query)["kvs"]}

    def delete(self, keys: Iterable[str]) -> None:
        """No finalizer or grace period stands in the way, and watches see each deletion."""
        for key in keys:  # One revision each, as the API server's watches expect.
            self._call("deleterange", {"key": _encode(key)})

    def compact(self) -> None:
        """Forget all history."""
        revision = self._call("put", {"key": _encode("/compacted")})["header"]["revision"]
        self._call("compaction", {"revision": revision})

    def _call(self, method: str, request: object) -> Any:
        with closing(http.client.HTTPConnection(LOOPBACK, self._port, PATIENCE)) as connection:
            connection.request("POST", f"/v3/kv/{method}", json.dumps(request))
            answer = connection.getresponse()
            if answer.status != 200:
                raise RuntimeError(f"etcd refused {method}: {answer.read().decode()}")
            return json.load(answer)


def _encode(key: str) -> str:
    return base64.b64encode(key.encode()).decode()
