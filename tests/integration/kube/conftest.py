import asyncio
import threading

import pytest
import uvloop

from kscheduler.kube.client import KubeClient
from kscheduler.kube.credentials import Credentials
from kscheduler.kube.kubeconfig import locate
from kscheduler.testing.process import PATIENCE


class Background:
    """An event loop in a thread, so that a test can stay synchronous."""

    def __init__(self):
        self._loop = uvloop.new_event_loop()
        self._clients = []
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine):
        return self.start(coroutine).result(PATIENCE)

    def call(self, function, *args, **kwargs):
        async def calling():
            return function(*args, **kwargs)

        return self.run(calling())

    def connect(self, kubeconfig=None, **settings):
        self._clients.append(self.call(KubeClient, Credentials(locate(kubeconfig)), **settings))
        return self._clients[-1]

    def close(self):
        self.run(self._wind_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _wind_up(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for client in self._clients:
            await client.close()


@pytest.fixture
def background(cluster):
    running = Background()
    yield running
    running.close()


@pytest.fixture
def scheduler_user(cluster):
    """These tests use the client for more than the scheduler may do."""
    return {"token": cluster.token}


@pytest.fixture
def client(background, proxy):
    return background.connect(proxy.kubeconfig)
