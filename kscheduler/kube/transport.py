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
import zlib
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing
from functools import cache, partial
from urllib.parse import urlencode

import msgspec

from kscheduler import __version__
from kscheduler.framework.client import ApiError
from kscheduler.kube import metrics
from kscheduler.kube.connection import Connection
from kscheduler.kube.credentials import Credentials, Identity
from kscheduler.kube.pacing import RateLimiter
from kscheduler.kube.pool import Pool
from kscheduler.kube.route import route_to

log = logging.getLogger(__name__)

TRACE = logging.DEBUG - 5  # The level at which each request is logged.
JSON = "application/json"
REQUEST_SECONDS = 70.0  # The server gives up after 60 s, and its word is worth waiting for.
_AT_ONCE = 48  # Each needs a connection, and hundreds of handshakes would stall the event loop.
_ATTEMPTS = 10
_MAX_RETRY_AFTER = 60
_PIECE_BYTES = 128 << 10
_GZIP = 16 + zlib.MAX_WBITS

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


class _Request(msgspec.Struct, frozen=True, gc=False):
    method: str
    target: str
    patience: float
    body: bytes = b""
    content_type: str = JSON
    headers: str = ""  # Whole lines.
    accept: str = JSON


class Transport:
    def __init__(self, credentials: Credentials, limiter: RateLimiter, fence: Fence) -> None:
        self._credentials, self._limiter, self._fence = credentials, limiter, fence
        self._route = route = route_to(credentials.target.cluster)
        self.server = str(route.server).rstrip("/")
        self._pool, self._turns = Pool(route), asyncio.Semaphore(_AT_ONCE)
        self._host, self._prefix = route.address, route.server.raw_path.rstrip("/")
        self._headers = (
            f"Host: {route.server.raw_authority.removesuffix(':443')}\r\n"
            f"User-Agent: kscheduler/{__version__}\r\n"
        )
        plain = credentials.target.cluster.disable_compression
        self._compression = "" if plain else "Accept-Encoding: gzip\r\n"

    async def close(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)  # The loop closes the sockets on its next round.

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        throttled: bool = True,
    ) -> bytes:
        """The body of a successful answer. `path` must be URL-encoded.

        `body` is sent as JSON, unless it is bytes.
        """
        data = (
            body if isinstance(body, bytes) else b"" if body is None else msgspec.json.encode(body)
        )
        target = self._target(path, query)
        request = _Request(method, target, REQUEST_SECONDS, data, content_type, accept=accept)
        if throttled:
            delay = self._limiter.reserve()
            _throttled(method, self._host)(delay)
            if delay:
                await asyncio.sleep(delay)
        try:
            async with self._turns:
                return await self._read(await self._open(request))
        except OSError as error:
            raise self._no_answer(error) from error

    async def stream(
        self, path: str, query: Query, patience: float, *, compressed: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """An answer as it arrives, in pieces. Fails if silent for `patience` seconds."""
        headers = self._compression if compressed else ""
        request = _Request("GET", self._target(path, query), patience, headers=headers)
        try:
            connection = await self._open(request)
            try:
                packed = connection.headers.get(b"content-encoding") == b"gzip"
                cut = partial(_inflated, zlib.decompressobj(_GZIP)) if packed else _pieces
                while data := await connection.read_some():
                    for piece in cut(data):
                        yield piece
            finally:
                self._pool.release(connection)
        except zlib.error as error:
            raise ApiError(502, f"the API server's answer makes no sense: {error}") from None
        except OSError as error:
            raise self._no_answer(error) from error

    async def lines(
        self, path: str, query: Query, patience: float
    ) -> AsyncGenerator[list[bytes], None]:
        """A streamed answer, in batches of whole lines."""
        async with aclosing(self.stream(path, query, patience)) as pieces:
            rest = b""
            async for piece in pieces:
                *whole, rest = (rest + piece).split(b"\n")
                yield whole

    def _target(self, path: str, query: Query | None) -> str:
        if " " in path or not path.isprintable():
            raise ApiError(400, f"{path!r} is not a path on the API server")
        return self._prefix + (f"{path}?{urlencode(query)}" if query else path)

    async def _open(self, request: _Request) -> Connection:
        """A connection on which a successful answer has begun."""
        for attempt in range(1, _ATTEMPTS + 1):
            identity = await self._credentials.current()
            connection = await self._send(request, identity)
            if connection.status < 300:
                return connection
            status, wait = connection.status, connection.headers.get(b"retry-after", b"")
            body = await self._read(connection)
            if attempt == _ATTEMPTS or not await self._may_retry(request, identity, status, wait):
                break
        raise _refusal(status, body)

    async def _read(self, connection: Connection) -> bytes:
        try:
            return await connection.read_all()
        finally:
            self._pool.release(connection)

    async def _send(self, request: _Request, identity: Identity) -> Connection:
        start, method, connection = time.monotonic(), request.method, None
        try:
            if idle := self._pool.reuse(identity.tls):
                try:
                    connection = await self._exchange(idle, request, identity)
                except ConnectionError:  # The server may have closed it just as we wrote.
                    if method != "GET":
                        raise
            if not connection:
                fresh = await self._pool.open(identity.tls)
                connection = await self._exchange(fresh, request, identity)
        except OSError:
            _counted("<error>", method, self._host)()
            raise
        took = time.monotonic() - start
        _counted(connection.status, method, self._host)()
        _timed(method, self._host)(took)
        log.log(TRACE, "%s %s: %d in %.3f s", method, request.target, connection.status, took)
        return connection

    async def _exchange(
        self, connection: Connection, request: _Request, identity: Identity
    ) -> Connection:
        head = (
            f"{request.method} {request.target} HTTP/1.1\r\n{self._headers}{identity.headers}"
            f"{request.headers}Accept: {request.accept}\r\n"
            f"Content-Type: {request.content_type}\r\nContent-Length: {len(request.body)}\r\n\r\n"
        )
        # Checked last of all: the wait for a turn or for a connection can outlast a lease.
        if request.method != "GET" and self._fence.closed:
            self._pool.release(connection)
            raise ApiError(403, "not sent: this process does not hold the lease")
        try:
            await connection.exchange(head.encode() + request.body, request.patience)
        except BaseException:
            self._pool.release(connection)
            self._pool.close_idle()  # Whatever broke or stalled this one may affect them too.
            raise
        return connection

    async def _may_retry(
        self, request: _Request, identity: Identity, status: int, wait: bytes
    ) -> bool:
        """Returns when it is time for the next attempt."""
        if status == 401:
            return await self._credentials.replace_refused(identity)
        if status == 429 or (status >= 500 and request.method == "GET" and wait):
            await asyncio.sleep(min(float(wait), _MAX_RETRY_AFTER) if wait.isdigit() else 1)
            return True
        return False

    def _no_answer(self, error: OSError) -> ApiError:
        if isinstance(error, TimeoutError):
            self._pool.close_idle()  # The path to the server may be dead, for them too.
        via = f" through the proxy {self._route.proxy}" if self._route.proxy else ""
        return ApiError(0, f"cannot reach the API server at {self.server}{via}: {_cause(error)}")


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))


def _inflated(inflater: "zlib._Decompress", data: bytes) -> Iterator[bytes]:
    for packed in _pieces(data):
        while piece := inflater.decompress(packed, _PIECE_BYTES):
            yield piece
            packed = inflater.unconsumed_tail


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError):
        return os.strerror(error.errno)
    return error.strerror or str(error) or "the connection was closed"


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        message = msgspec.json.decode(body, type=Status).message
    except (msgspec.DecodeError, UnicodeError):  # Such as a proxy's error page.
        message = " ".join(body[:200].decode(errors="replace").split())
    return ApiError(code, message or f"HTTP status {code}")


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
