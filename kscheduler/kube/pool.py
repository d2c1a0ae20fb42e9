"""Opens connections to the API server, and keeps the idle ones."""

import asyncio
import ssl
import time

from yarl import URL

from kscheduler.kube.connection import Connection
from kscheduler.kube.route import Route

_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 30.0  # Load balancers forget idle connections after a minute, some silently.


class Pool:
    """It holds no more connections than were once in use at the same time."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._idle: list[tuple[Connection, float]] = []
        self._contexts: dict[Connection, ssl.SSLContext] = {}

    def reuse(self, context: ssl.SSLContext) -> Connection | None:
        """An idle connection that was made with these credentials."""
        while self._idle:
            connection, since = self._idle.pop()
            fresh = time.monotonic() - since < _IDLE_SECONDS
            if fresh and connection.reusable and self._contexts[connection] is context:
                return connection
            self._discard(connection)
        return None

    async def open(self, context: ssl.SSLContext) -> Connection:
        """Raises OSError."""
        server, proxy = self._route.server, self._route.proxy
        async with asyncio.timeout(_CONNECT_SECONDS):
            if proxy:
                connection = await self._tunnel(proxy, context)
            else:
                connection = await _dial(server, context, self._route.server_name)
        self._contexts[connection] = context
        return connection

    def release(self, connection: Connection) -> None:
        if connection.reusable:
            self._idle.append((connection, time.monotonic()))
        else:
            self._discard(connection)

    def close_idle(self) -> None:
        while self._idle:
            self._discard(self._idle.pop()[0])

    def close(self) -> None:
        """Requests in flight fail."""
        self.close_idle()
        for connection in self._contexts:
            connection.close()

    def _discard(self, connection: Connection) -> None:
        del self._contexts[connection]
        connection.close()

    async def _tunnel(self, proxy: URL, context: ssl.SSLContext) -> Connection:
        route = self._route
        request = f"CONNECT {route.address} HTTP/1.1\r\nHost: {route.address}\r\n"
        connection = await _dial(proxy, context, proxy.raw_host or "")
        try:
            await connection.exchange(
                f"{request}{route.proxy_login}\r\n".encode(), _CONNECT_SECONDS
            )
            if connection.status != 200:
                raise ConnectionError(f"the proxy answered {connection.status}")
            secure = route.server.scheme == "https"
            await connection.enter_tunnel(context if secure else None, route.server_name)
        except BaseException:
            connection.close()
            raise
        return connection


async def _dial(url: URL, context: ssl.SSLContext, name: str) -> Connection:
    secure = url.scheme == "https"
    _, connection = await asyncio.get_running_loop().create_connection(
        Connection,
        url.raw_host or "",
        url.port or 0,
        ssl=context if secure else None,
        server_hostname=name if secure else None,
    )
    return connection
