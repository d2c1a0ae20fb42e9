"""The limit on silence, by a clock that the test moves."""

import asyncio

import pytest

from kscheduler.kube.connection import Connection

HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"


class Loop(asyncio.SelectorEventLoop):
    now = 0.0

    def time(self):
        return self.now


async def after(seconds):
    """Lets what is ready begin its wait, moves the clock, and lets what is then due run."""
    for step in (0, 0, seconds, 0, 0, 0):
        asyncio.get_running_loop().now += step
        await asyncio.sleep(0)


async def ask(connection, patience):
    await connection.exchange(b"", patience)
    return await connection.read_all()


async def used_connection(patience):
    connection = Connection()
    first = asyncio.create_task(ask(connection, patience))
    await after(1)
    connection.data_received(HEAD + b"ok")
    assert await first == b"ok"
    return connection


def run(test):
    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(test())


def test_a_slow_answer_may_outlast_the_limit_while_it_keeps_coming():
    async def test():
        connection = await used_connection(10)
        answer = asyncio.create_task(ask(connection, 10))
        for piece in (HEAD, b"o", b"k"):
            await after(9.5)
            connection.data_received(piece)
        assert await answer == b"ok"

    run(test)


@pytest.mark.parametrize("earlier", [3, 10, 70])
@pytest.mark.parametrize("idle", [0, 5, 100])
def test_each_request_has_its_own_limit_whatever_went_before(earlier, idle):
    async def test():
        connection = await used_connection(earlier)
        await after(idle)
        assert connection.reusable
        answer = asyncio.create_task(ask(connection, 10))
        await after(9.5)
        assert not answer.done()
        await after(1)
        assert isinstance(answer.exception(), TimeoutError)

    run(test)
