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
    proxy: URL | None = None
    proxy_headers: dict[str, str] | None = field(default=None, repr=False)


def route_to(cluster: Cluster) -> Route:
    server = _url(cluster.server, "the cluster's server").with_user(None)
    address = cluster.proxy_url or _proxy_from_environment(server)
    if not address:
        return Route(server)
    proxy = _url(address, "the proxy's address")
    if not proxy.user:
        return Route(server, proxy)
    login = basic_authorization(proxy.user, proxy.password or "")
    return Route(server, proxy.with_user(None), {"Proxy-Authorization": login})


def _url(text: str, what: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.host:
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
