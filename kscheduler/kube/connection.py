"""One HTTP/1.1 connection, which carries one exchange at a time.

Two requests for each pod are the scheduler's largest cost, and aiohttp's client spends more than
three times as much CPU on each. The API server needs none of what that pays for: no cookies,
redirects or streamed uploads. Answers are parsed by llhttp, through httptools.
"""

import asyncio
import socket
import ssl
from typing import cast

import httptools

# The kernel probes a silent connection, and breaks it after 30 s without a sign of the peer.
_KEEP_ALIVE = (
    (socket.SOL_SOCKET, "SO_KEEPALIVE", 1),
    (socket.IPPROTO_TCP, "TCP_KEEPIDLE", 15),
    (socket.IPPROTO_TCP, "TCP_KEEPINTVL", 5),
    (socket.IPPROTO_TCP, "TCP_KEEPCNT", 3),
)


class Connection(asyncio.Protocol):
    """Every failure is an OSError, after which the connection is of no more use."""

    status: int  # Of the current answer.

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self.on_header, self.on_body = self._headers.__setitem__, self._body.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._complete = True
        self._patience = self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._failure: OSError | None = None

    @property
    def reusable(self) -> bool:
        return self._complete and self._failure is None

    @property
    def headers(self) -> dict[bytes, bytes]:
        """Of the current answer, by their names in lower case."""
        return {name.lower(): value for name, value in self._headers.items()}

    async def exchange(self, request: bytes, patience: float) -> None:
        """Send a request and wait for the answer's head. No silence may exceed `patience`."""
        self._headers.clear()
        self._body.clear()
        if patience < self._patience:
            self._stop_timer()
        self.status, self._complete, self._patience = 0, False, patience
        if self._transport and self._failure is None:
            self._transport.write(request)
        while not self.status:
            await self._more()

    async def read_all(self) -> bytes:
        while not self._complete:
            await self._more()
        return self._take()

    async def read_some(self) -> bytes:
        """As much of the body as has come. Empty at its end."""
        while not (self._body or self._complete):
            await self._more()
        return self._take()

    async def enter_tunnel(self, context: ssl.SSLContext | None, host: str) -> None:
        """Begin afresh, once a proxy has accepted a CONNECT."""
        self._parser, self._complete = httptools.HttpResponseParser(self), True
        if context and self._transport:
            tls = await self._loop.start_tls(self._transport, self, context, server_hostname=host)
            self._transport = cast(asyncio.Transport, tls)

    def close(self, why: OSError | None = None) -> None:
        self._failure = self._failure or why or ConnectionError("the connection was closed")
        # uvloop logs a fatal error if TLS is aborted in the same round as its handshake ends.
        if self._transport:
            self._loop.call_soon(self._transport.abort)
        # TLS has 300 KB of buffers, which an exception's traceback must not keep alive through us.
        self._parser = self._transport = None
        self._stop_timer()
        self._wake()

    def _take(self) -> bytes:
        body = b"".join(self._body)
        self._body.clear()
        return body

    def _more(self) -> asyncio.Future[None]:
        if self._failure:
            raise self._failure
        self._deadline = self._loop.time() + self._patience
        # One timer serves many waits: making and cancelling it costs a fifth of a request.
        self._timer = self._timer or self._loop.call_later(self._patience, self._check_silence)
        self._waiter = self._loop.create_future()
        return self._waiter

    def _check_silence(self) -> None:
        self._timer = None
        if not self._waiter or self._waiter.done():
            return
        if (left := self._deadline - self._loop.time()) > 0:
            self._timer = self._loop.call_later(left, self._check_silence)
        else:
            self.close(TimeoutError())

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if raw := transport.get_extra_info("socket"):
            for level, name, value in _KEEP_ALIVE:
                if hasattr(socket, name):  # macOS has no TCP_KEEPIDLE.
                    raw.setsockopt(level, getattr(socket, name), value)

    def data_received(self, data: bytes) -> None:
        if self._complete or self._parser is None:  # Nobody asked for this.
            self.close()
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(ConnectionError("its answer is not HTTP"))
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if not (self._complete or self._failure or exc) and self.status:
            # A body of no stated length ends with the connection.
            self._complete = not self.headers.keys() & {b"content-length", b"transfer-encoding"}
        self.close(exc if isinstance(exc, OSError) else None)

    # Called by the parser, as are `on_header` and `on_body`.

    def on_headers_complete(self) -> None:
        assert self._parser
        if (status := self._parser.get_status_code()) >= 200:  # Lower ones precede the answer.
            self.status = status

    def on_message_complete(self) -> None:
        assert self._parser
        if self.status:
            self._complete = True
            if not self._parser.should_keep_alive():
                self._failure = ConnectionError("the server wants no further request")
