"""HTTP as the gateways in front of an API server may speak it."""

import asyncio
from contextlib import suppress

import pytest
import uvloop

from kscheduler.framework.client import ApiError
from kscheduler.kube import transport
from kscheduler.kube.client import KubeClient
from kscheduler.kube.credentials import Credentials
from kscheduler.kube.kubeconfig import Cluster, Target, User

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
CLOSE = b"<close>"


class Script:
    """A server that meets each request with the next answer, a few bytes at a time."""

    def __init__(self, *answers):
        self.answers, self.heads, self.connections = list(answers), [], 0

    def run(self, talk, prefix="", runner=uvloop.run):
        async def main():
            async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as server:
                url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{prefix}"
                target = Target(Cluster(url), User(token="s3cret"))
                async with KubeClient(Credentials(target)) as client:
                    return await talk(client)

        return runner(main())

    async def _serve(self, reader, writer):
        self.connections += 1
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            closing = b""
            while not closing:
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                answer, closing, _ = self.answers.pop(0).partition(CLOSE)
                for start in range(0, len(answer), 7):
                    writer.write(answer[start : start + 7])
                    await writer.drain()
                    await asyncio.sleep(0)
        writer.close()


def requests(*methods):
    async def talk(client):
        answers = []
        for method in methods:
            try:
                answers.append(await client.request(method, "/x"))
            except ApiError as error:
                answers.append((error.code, str(error).rpartition(": ")[2]))
        return answers

    return talk


@pytest.mark.parametrize("runner", [uvloop.run, asyncio.run])
@pytest.mark.parametrize(
    ("answer", "outcome", "connections"),
    [
        (OK, b"ok", 1),
        (CHUNKED + b"1\r\no\r\n1\r\nk\r\n0\r\n\r\n", b"ok", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, b"ok", 1),
        (b"HTTP/1.1 204 No Content\r\n\r\n", b"", 1),
        (OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n"), b"ok", 2),
        (b"HTTP/1.0 200 OK\r\n\r\nok" + CLOSE, b"ok", 2),
        (b"HTTP/1.1 502 x\r\nContent-Length: 11\r\n\r\nBad\ngateway", (502, "Bad gateway"), 1),
        (
            b"HTTP/1.1 302 x\r\nLocation: /\r\nContent-Length: 0\r\n\r\n",
            (302, "HTTP status 302"),
            1,
        ),
        (OK[:-1] + CLOSE, (0, "the connection was closed"), 2),
        (CHUNKED + b"1\r\no\r\n" + CLOSE, (0, "the connection was closed"), 2),
        (b"SSH-2.0-OpenSSH\r\n", (0, "its answer is not HTTP"), 2),
    ],
)
def test_an_answer_is_framed_and_leaves_the_next_one_intact(runner, answer, outcome, connections):
    script = Script(answer, OK)
    assert script.run(requests("POST", "POST"), runner=runner) == [outcome, b"ok"]
    assert script.connections == connections


def test_only_a_read_is_repeated_when_an_idle_connection_dies():
    script = Script(OK, CLOSE, OK, CLOSE)
    answers = script.run(requests("GET", "GET", "POST"))
    assert answers == [b"ok", b"ok", (0, "the connection was closed")]


def test_silence_ends_a_request(monkeypatch):
    monkeypatch.setattr(transport, "REQUEST_SECONDS", 0.05)
    assert Script(OK[:-1]).run(requests("GET")) == [(0, "no answer in time")]


def test_a_cancelled_request_leaves_no_answer_for_the_next():
    script = Script(OK[:-1], OK)

    async def talk(client):
        first = asyncio.create_task(client.request("GET", "/x"))
        while not script.heads:
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        return await client.request("GET", "/x")

    assert (script.run(talk), script.connections) == (b"ok", 2)


def test_lines_are_whole_however_they_arrive():
    async def talk(client):
        return [line async for batch in client.lines("/x", {}, 60) for line in batch]

    script = Script(CHUNKED + b"6\r\none\ntw\r\n8\r\no\nthree\n\r\n0\r\n\r\n")
    assert script.run(talk) == [b"one", b"two", b"three"]


def test_the_servers_path_is_kept_and_no_token_is_sent_in_the_clear():
    script = Script(OK)
    script.run(lambda client: client.request("GET", "/x", query={"a": "b c&"}), "/clusters/7/")
    assert script.heads[0].startswith(b"GET /clusters/7/x?a=b+c%26 HTTP/1.1\r\n")
    assert b"s3cret" not in script.heads[0]


def test_a_path_that_is_not_encoded_is_refused():
    with pytest.raises(ApiError, match="is not a path"):
        Script().run(lambda client: client.request("GET", "/leases/a\r\nb"))


def test_a_flood_of_requests_shares_a_limited_number_of_connections():
    async def talk(client):
        return await asyncio.gather(*(client.request("DELETE", "/x") for _ in range(90)))

    script = Script(*[OK] * 90)
    assert script.run(talk) == [b"ok"] * 90
    assert script.connections == 48
