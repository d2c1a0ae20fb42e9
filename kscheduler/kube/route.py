"""The way to the API server: its address, and any proxy in between."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.request import getproxies_environment, proxy_bypass

from yarl import URL

from kscheduler.kube.credentials import basic_authorization
from kscheduler.kube.kubeconfig import Cluster, KubeconfigError


@dataclass(frozen=True)
class Route:
    """The URLs hold no password, so errors may quote them."""

    server: URL
    server_name: str  # The name that its certificate must bear.
    proxy: URL | None = None
    proxy_login: str = field(default="", repr=False)  # A whole line of a request's head.

    @property
    def address(self) -> str:
        """The server's host and port."""
        return f"{self.server.host_subcomponent}:{self.server.port}"


def route_to(cluster: Cluster) -> Route:
    server = _url(cluster.server, "the cluster's server").with_user(None)
    name = cluster.tls_server_name or server.raw_host or ""
    address = cluster.proxy_url or _proxy_from_environment(server)
    if not address:
        return Route(server, name)
    proxy = _url(address, "the proxy's address")
    if not proxy.user:
        return Route(server, name, proxy)
    login = basic_authorization(proxy.user, proxy.password or "")
    return Route(server, name, proxy.with_user(None), f"Proxy-Authorization: {login}\r\n")


def _url(text: str, what: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.raw_host:
            url.raw_host.encode("idna")  # As the resolver will. It refuses an empty label.
            return url
    raise KubeconfigError(f"{what} must be an https:// or http:// URL")


def _proxy_from_environment(server: URL) -> str:
    proxies, host = getproxies_environment(), server.host or ""
    proxy = proxies.get(server.scheme)
    if not proxy or host == "localhost" or proxy_bypass(f"{host}:{server.port}"):
        return ""
    if _in_networks(host, ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _in_networks(host: str, networks: list[str]) -> bool:
    """Go takes CIDR blocks in NO_PROXY, and clusters rely on it; urllib does not."""
    for network in networks:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False
