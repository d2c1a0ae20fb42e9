"""HTTP to the API server: one pool of connections, one rate limit, and the retries that are safe.

A write is sent again only after an answer which proves that it had no effect (401, 429).
Whatever else goes wrong is the caller's to judge, through `ApiError.outcome_unknown`.
"""

import asyncio
import logging
import math
import os
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from functools import cache
from typing import Any

import aiohttp
import msgspec
from aiohttp.connector import Connection
from yarl import URL

from kscheduler import __version__
from kscheduler.framework.client import ApiError
from kscheduler.kube import metrics
from kscheduler.kube.credentials import Credentials, Identity
from kscheduler.kube.pacing import RateLimiter
from kscheduler.kube.route import route_to

log = logging.getLogger(__name__)

TRACE = logging.DEBUG - 5  # The level at which each request is logged.
JSON = "application/json"
REQUEST_SECONDS = 70.0  # The server gives up after 60 s, and its word is worth waiting for.
_CONNECT_SECONDS = 10.0
_ATTEMPTS = 10
_MAX_RETRY_AFTER = 60
_FAILURES = (aiohttp.ClientError, OSError)

Query = Mapping[str, str]


class Status(msgspec.Struct, frozen=True):
    code: int = 0
    message: str = ""


class Fence:
    """The moment, on the monotonic clock, from which nothing may be written."""

    def __init__(self, deadline: float = math.inf) -> None:
        self.deadline = deadline

    @property
    def closed(self) -> bool:
        return time.monotonic() >= self.deadline


class _FencedConnector(aiohttp.TCPConnector):
    """Checks the fence last of all: waiting for a turn or a connection can outlast a lease."""

    def __init__(self, fence: Fence) -> None:
        super().__init__(limit=0)
        self._fence = fence

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(req, *args, **kwargs)
        if req.method != "GET" and self._fence.closed:
            connection.release()
            raise ApiError(403, "not sent: this process does not hold the lease")
        return connection


class Transport:
    def __init__(self, credentials: Credentials, limiter: RateLimiter, fence: Fence) -> None:
        self._credentials, self._limiter = credentials, limiter
        self._route = route_to(credentials.target.cluster)
        self.server = str(self._route.server).rstrip("/")
        self._host = f"{self._route.server.host}:{self._route.server.port}"
        self._server_name = credentials.target.cluster.tls_server_name or None
        self._session = aiohttp.ClientSession(
            connector=_FencedConnector(fence),
            headers={"User-Agent": f"kscheduler/{__version__}", "Accept": JSON},
            skip_auto_headers=["Accept-Encoding"],  # gzip costs the server more than it saves.
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = JSON,
        throttled: bool = True,
    ) -> bytes:
        """The body of a successful answer. `path` must be URL-encoded; `body` is sent as JSON."""
        data = None if body is None else msgspec.json.encode(body)
        if throttled:
            await self._wait_for_turn(method)
        try:
            url = self._url(path, query)
            async with await self._open(method, url, data, content_type, REQUEST_SECONDS) as answer:
                return await answer.read()
        except _FAILURES as error:
            raise self._no_answer(error) from error

    async def lines(
        self, path: str, query: Query, patience: float
    ) -> AsyncGenerator[list[bytes], None]:
        """A streamed answer, in batches of whole lines. Fails if silent for `patience` seconds."""
        try:
            url = self._url(path, query)
            async with await self._open("GET", url, None, JSON, patience) as answer:
                partial = b""
                while chunk := await answer.content.readany():
                    *whole, partial = (partial + chunk).split(b"\n")
                    yield whole
        except _FAILURES as error:
            raise self._no_answer(error) from error

    def _url(self, path: str, query: Query | None) -> URL:
        url = URL(self.server + path, encoded=True)
        return url.with_query(query) if query else url

    async def _wait_for_turn(self, method: str) -> None:
        delay = self._limiter.reserve()
        _throttled(method, self._host)(delay)
        if delay:
            await asyncio.sleep(delay)

    async def _open(
        self, method: str, url: URL, data: bytes | None, content_type: str, patience: float
    ) -> aiohttp.ClientResponse:
        for attempt in range(1, _ATTEMPTS + 1):
            identity = await self._credentials.current()
            answer = await self._send(identity, method, url, data, content_type, patience)
            if answer.status < 300:
                return answer
            async with answer:
                refusal = _refusal(answer.status, await answer.read())
            if attempt == _ATTEMPTS or not await self._prepare_retry(identity, answer):
                break
        raise refusal

    async def _send(
        self,
        identity: Identity,
        method: str,
        url: URL,
        data: bytes | None,
        content_type: str,
        patience: float,
    ) -> aiohttp.ClientResponse:
        start = time.monotonic()
        try:
            answer = await self._session.request(
                method,
                url,
                data=data,
                headers=(*identity.headers, ("Content-Type", content_type)),
                ssl=identity.tls,
                server_hostname=self._server_name,
                proxy=self._route.proxy,
                proxy_headers=self._route.proxy_headers,
                timeout=_timeout(patience),
                allow_redirects=False,
            )
        except _FAILURES:
            _counted("<error>", method, self._host)()
            raise
        took = time.monotonic() - start
        _counted(answer.status, method, self._host)()
        _timed(method, self._host)(took)
        log.log(TRACE, "%s %s: %d in %.3f s", method, url, answer.status, took)
        return answer

    async def _prepare_retry(self, identity: Identity, answer: aiohttp.ClientResponse) -> bool:
        if answer.status == 401:
            return await self._credentials.replace_refused(identity)
        asked = answer.headers.get("Retry-After", "")
        if answer.status == 429 or (answer.status >= 500 and answer.method == "GET" and asked):
            await asyncio.sleep(min(int(asked), _MAX_RETRY_AFTER) if asked.isdecimal() else 1)
            return True
        return False

    def _no_answer(self, error: BaseException) -> ApiError:
        via = f" through the proxy {self._route.proxy}" if self._route.proxy else ""
        return ApiError(0, f"cannot reach the API server at {self.server}{via}: {_cause(error)}")


def _cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its certificate is not trusted: {reason}"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        if isinstance(cause, ssl.SSLError) or not cause.errno or cause.errno < 0:
            return str(cause) or "the connection was closed"
        return os.strerror(cause.errno)
    return " ".join(str(error).split()) or type(error).__name__


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        message = msgspec.json.decode(body, type=Status).message
    except (msgspec.DecodeError, UnicodeError):  # Such as a proxy's error page.
        message = " ".join(body[:200].decode(errors="replace").split())
    return ApiError(code, message or f"HTTP status {code}")


def _timeout(patience: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS, sock_read=patience)


# Looking up a labelled metric costs several times as much as updating it.
@cache
def _counted(code: int | str, method: str, host: str) -> Callable[[], None]:
    return metrics.REQUESTS.labels(code, method, host).inc


@cache
def _timed(method: str, host: str) -> Callable[[float], None]:
    return metrics.REQUEST_SECONDS.labels(method, host).observe


@cache
def _throttled(method: str, host: str) -> Callable[[float], None]:
    return metrics.THROTTLED_SECONDS.labels(method, host).observe
