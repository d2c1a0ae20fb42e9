"""A minimal Kubernetes API client."""

import http.client
import json
import ssl
import threading
from pathlib import Path

from .basics import Json, RigError

PORT = 6443


class ApiError(RigError):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"API server answered {status}: {text}")
        self.status = status


class Api:
    def __init__(self, certificate: Path, token: str) -> None:
        self._tls = ssl.create_default_context(cafile=certificate)
        self._token = token
        self._thread = threading.local()

    def request(self, method: str, path: str, body: Json | None = None) -> Json:
        """PATCH means server-side apply."""
        if not hasattr(self._thread, "connection"):
            self._thread.connection = http.client.HTTPSConnection(
                "127.0.0.1", PORT, timeout=60, context=self._tls
            )
        connection = self._thread.connection
        kind = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        try:
            connection.request(method, path, body and json.dumps(body).encode(), headers)
            response = connection.getresponse()
            text = response.read().decode()
        except (OSError, http.client.HTTPException):
            connection.close()  # the next request reconnects
            raise
        if response.status >= 300:
            raise ApiError(response.status, text)
        result: Json = json.loads(text)
        return result

    def get(self, path: str) -> Json:
        """The object at `path`, or {} if there is none."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return {}
            raise
