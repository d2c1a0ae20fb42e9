"""Proxies that stand between a client and the test's own API server, and misbehave on request.

    proxy.on("POST", "/binding", Refuse(500), times=3)
    run_scheduler(kubeconfig=proxy.kubeconfig)

`FaultProxy` ends TLS with a certificate from the control plane's authority, so that it can tell
requests apart. Whatever no rule matches passes through byte for byte.
"""

import asyncio
import json
import math
import re
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from kscheduler.kube.tls import client_context, load_key_pair
from kscheduler.server.certificates import issue
from kscheduler.testing.process import LOOPBACK


@dataclass
class Request:
    method: str
    path: str  # With its query.
    headers: dict  # Names in lower case.
    body: bytes
    raw: bytes
    time: float = field(default_factory=time.monotonic)
    status: int | None = None  # Of the answer, once there is one, even if it was withheld.

    @property
    def json(self):
        return json.loads(self.body)


class Answer:
    """Answer with this JSON. The server sees nothing."""

    def __init__(self, value, status=200, headers=""):
        body = json.dumps(value)
        head = f"HTTP/1.1 {status} Injected\r\n{headers}Content-Length: {len(body)}\r\n"
        self.status = status
        self.raw = f"{head}Content-Type: application/json\r\n\r\n{body}".encode()


class Refuse(Answer):
    """Answer with this status. The server sees nothing."""

    def __init__(self, status, retry_after=None):
        wait = "" if retry_after is None else f"Retry-After: {retry_after}\r\n"
        failure = {"kind": "Status", "code": status, "message": "injected fault"}
        super().__init__(failure, status, wait)


class Drop:
    """Close the connection. The server sees nothing."""


class LoseAnswer:
    """Let the server act, and close the connection when its answer comes."""


class Hold:
    """Keep the request from the server until `release`."""

    def __init__(self):
        self.released = False

    def release(self):
        self.released = True


@dataclass
class Rule:
    method: str
    pattern: str
    fault: object
    times: float
    every: int
    seen: int = 0
    hits: list = field(default_factory=list)

    def end(self):
        self.times = 0

    def takes(self, request):
        if len(self.hits) >= self.times or not _matches(request, self.method, self.pattern):
            return False
        self.seen += 1
        return (self.seen - 1) % self.every == 0


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    request: Request | None = None
    lose_answer: bool = False
    hung: bool = False


class _Listener:
    """A server on loopback, with an event loop in a thread of its own."""

    def __init__(self, plane, context=None):
        self.plane = plane
        self.requests = []
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._accept, LOOPBACK, 0, ssl=context, backlog=1024)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, method, pattern):
        """The requests so far with this method ("*" for any) whose path has this regex."""
        return [each for each in list(self.requests) if _matches(each, method, pattern)]

    async def _close(self):
        self._server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.sleep(0)

    async def _accept(self, reader, writer):
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await self._serve(reader, writer)
        finally:
            writer.transport.abort()

    async def _read_request(self, reader):
        head = await reader.readuntil(b"\r\n\r\n")
        first, *lines = head.decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        self.requests.append(Request(*first.split()[:2], headers, body, head + body))
        return self.requests[-1]


class FaultProxy(_Listener):
    def __init__(self, plane, user=None):
        pair = issue("proxy", [LOOPBACK], plane.authority)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_key_pair(context, pair.certificate, pair.key)
        self._upstream_tls = client_context(plane.authority.certificate)
        self._rules, self._links = [], set()
        super().__init__(plane, context)
        self.server = f"https://{LOOPBACK}:{self.port}"
        self.kubeconfig = plane.write_kubeconfig(user, {"server": self.server})

    def on(self, method, pattern, fault, *, times=math.inf, every=1):
        """Meet matching requests, or every n-th of them, with a fault or None. First rule wins."""
        self._rules.append(Rule(method, pattern, fault, times, every))
        return self._rules[-1]

    def hang(self, pattern):
        """Let the open watches of matching paths go silent, without closing. Returns how many."""
        links = self._watches(pattern)
        for link in links:
            link.hung = True
        return len(links)

    def cut(self, pattern):
        """Break the open watches of matching paths."""
        for link in self._watches(pattern):
            self._loop.call_soon_threadsafe(link.client.transport.abort)

    def _watches(self, pattern):
        return [
            link
            for link in list(self._links)
            if link.request
            and "watch=true" in link.request.path
            and _matches(link.request, "GET", pattern)
        ]

    async def _serve(self, reader, writer):
        link = _Link(writer)
        answers, upstream = await asyncio.open_connection(
            LOOPBACK, self.plane.port, ssl=self._upstream_tls
        )
        relay = asyncio.create_task(self._relay(answers, link))
        self._links.add(link)
        try:
            while await self._pass_on(await self._read_request(reader), link, upstream):
                pass
        finally:
            self._links.discard(link)
            relay.cancel()
            upstream.transport.abort()

    async def _pass_on(self, request, link, upstream):
        rule = next((rule for rule in list(self._rules) if rule.takes(request)), None)
        fault = rule and rule.fault
        if rule:
            rule.hits.append(request)
        if isinstance(fault, Drop):
            return False
        if isinstance(fault, Answer):
            request.status = fault.status
            link.client.write(fault.raw)
            return True
        while isinstance(fault, Hold) and not fault.released:
            await asyncio.sleep(0.01)
        link.request, link.lose_answer = request, isinstance(fault, LoseAnswer)
        upstream.write(request.raw)
        return True

    async def _relay(self, answers, link):
        with suppress(OSError):
            while chunk := await answers.read(65536):
                if link.request and link.request.status is None:
                    link.request.status = int(chunk.split()[1])
                if link.lose_answer:
                    break
                if not link.hung:
                    link.client.write(chunk)
        if not link.hung:
            link.client.close()


class Tunnel(_Listener):
    """An HTTP proxy that leads every CONNECT to the test's API server, whatever host it names."""

    async def _serve(self, reader, writer):
        await self._read_request(reader)
        answers, upstream = await asyncio.open_connection(LOOPBACK, self.plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(_copy(reader, upstream), _copy(answers, writer))


async def _copy(reader, writer):
    try:
        while chunk := await reader.read(65536):
            writer.write(chunk)
    finally:
        writer.close()


def _matches(request, method, pattern):
    return method in ("*", request.method) and re.search(pattern, request.path) is not None
