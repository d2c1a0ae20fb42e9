"""A small synchronous client that speaks in plain manifests."""

import http.client
import json
import ssl
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from kscheduler.framework.client import ApiError
from kscheduler.testing.process import PATIENCE, wait_until

Json = dict[str, Any]

_IDLE_SECONDS = 30.0  # The server closes a connection that has been idle for 90 s.


@dataclass(frozen=True)
class _Resource:
    root: str
    plural: str
    namespaced: bool


class Api:
    """Kinds go by name, such as "Pod". Every method raises ApiError. Threads may share one."""

    def __init__(self, server: str, context: ssl.SSLContext, token: str = "") -> None:
        self._address, self._context = urlsplit(server).netloc, context
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._idle: list[tuple[http.client.HTTPSConnection, float]] = []
        self._lock = threading.Lock()
        self._resources: dict[tuple[str, str], _Resource] = {}

    def close(self) -> None:
        """Drop the open connections. The client can still be used."""
        with self._lock:
            while self._idle:
                self._idle.pop()[0].close()

    def request(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Any:
        """The answer: decoded if it is JSON, else as text."""
        data = None if body is None else json.dumps(body).encode()
        connection = self._connection()
        try:
            connection.request(method, path, data, {**self._headers, "Content-Type": content_type})
            answer = connection.getresponse()
            text = answer.read().decode()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise ApiError(0, f"{method} {path}: {error!r}") from error
        self._idle.append((connection, time.monotonic()))
        if answer.status >= 300:
            raise ApiError(answer.status, f"{method} {path}: {answer.status} {text}")
        return json.loads(text) if "json" in answer.getheader("Content-Type", "") else text

    def serves(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except ApiError:
            return False
        return True

    def path(
        self, kind: str, name: str = "", namespace: str = "default", api_version: str = ""
    ) -> str:
        """An empty namespace means all of them."""
        key = (api_version, kind)
        resource = self._resources.get(key) or wait_until(
            lambda: self._discover(api_version).get(key), f"the kind {api_version} {kind}", 15
        )
        scope = f"/namespaces/{namespace}" if resource.namespaced and namespace else ""
        return f"{resource.root}{scope}/{resource.plural}/{name}".rstrip("/")

    def create(self, manifest: Mapping[str, Any]) -> Json:
        """Create an object, with its `status` if it has one."""
        path = self._collection(manifest)
        created: Json = self.request("POST", path, manifest)
        if manifest.get("status") and manifest["kind"] != "Node":  # A Node's is taken as it comes.
            return self._restore_status(path, created, manifest["status"])
        return created

    def create_all(self, manifests: Iterable[Mapping[str, Any]]) -> list[Json]:
        """Create many objects, several at a time and so in no fixed order."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.create, manifests))

    def apply(self, manifest: Mapping[str, Any]) -> Json:
        """Create or change an object, by server-side apply."""
        path = f"{self._collection(manifest)}/{manifest['metadata']['name']}"
        query = "?fieldManager=kscheduler-testing&force=true&fieldValidation=Strict"
        return dict(self.request("PATCH", path + query, manifest, "application/apply-patch+yaml"))

    def get(self, kind: str, name: str, namespace: str = "default") -> Json:
        return dict(self.request("GET", self.path(kind, name, namespace)))

    def find(self, kind: str, name: str, namespace: str = "default") -> Json | None:
        """As `get`, but None if there is no such object."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def items(
        self, kind: str, namespace: str = "", *, fields: str = "", labels: str = ""
    ) -> list[Json]:
        query = urlencode({"fieldSelector": fields, "labelSelector": labels})
        return self.request("GET", f"{self.path(kind, '', namespace)}?{query}")["items"] or []

    def patch(
        self,
        kind: str,
        name: str,
        changes: Mapping[str, Any],
        namespace: str = "default",
        *,
        subresource: str = "",
    ) -> Json:
        """A JSON merge patch: lists are replaced whole, and None removes a key."""
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        return dict(self.request("PATCH", path, changes, "application/merge-patch+json"))

    def delete(self, kind: str, name: str, namespace: str = "default", *, grace: int = 0) -> None:
        """With a grace period, a bound pod stays terminating: no kubelet is there to end it."""
        self.request("DELETE", self.path(kind, name, namespace), {"gracePeriodSeconds": grace})

    def events(self, name: str, reason: str = "") -> list[Json]:
        """The events of the objects with this name."""
        fields = f"involvedObject.name={name}" + (f",reason={reason}" if reason else "")
        return self.items("Event", fields=fields)

    def _connection(self) -> http.client.HTTPSConnection:
        with self._lock:
            while self._idle:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS:
                    return connection
                connection.close()
        return http.client.HTTPSConnection(self._address, context=self._context, timeout=PATIENCE)

    def _collection(self, manifest: Mapping[str, Any]) -> str:
        namespace = manifest["metadata"].get("namespace") or "default"
        return self.path(manifest["kind"], "", namespace, manifest.get("apiVersion", ""))

    def _restore_status(self, collection: str, created: Json, status: Json) -> Json:
        """Most kinds drop the status on creation, and take it through a subresource."""
        if status.items() <= created.get("status", {}).items():
            return created
        path = f"{collection}/{created['metadata']['name']}/status"
        return dict(self.request("PATCH", path, {"status": status}, "application/merge-patch+json"))

    def _discover(self, api_version: str) -> dict[tuple[str, str], _Resource]:
        """With no version named, a kind is taken from the first group that has it."""
        if api_version:
            versions = [api_version]
        else:
            groups = self.request("GET", "/apis")["groups"]
            versions = ["v1", *(each["groupVersion"] for g in groups for each in g["versions"])]
        found: dict[tuple[str, str], _Resource] = {}
        for version in versions:
            root = f"/apis/{version}" if "/" in version else f"/api/{version}"
            for each in self._resources_under(root):
                resource = _Resource(root, each["name"], each["namespaced"])
                found.setdefault((api_version, each["kind"]), resource)
        self._resources.update(found)
        return found

    def _resources_under(self, root: str) -> list[Json]:
        try:
            resources = self.request("GET", root)["resources"]
        except ApiError as error:
            if error.code not in (404, 503):  # A CRD that is coming or going.
                raise
            return []
        return [each for each in resources if "/" not in each["name"]]
