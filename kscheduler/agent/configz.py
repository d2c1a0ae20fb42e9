"""The settings that the running kubelet has, flags included, from its `/configz`."""

import asyncio
import dataclasses
from typing import Any

import msgspec
from msgspec.structs import replace
from yarl import URL

from kscheduler.agent.cluster import OwnNode
from kscheduler.agent.faults import Fault, reading
from kscheduler.agent.settings import KubeletSettings, parse_settings
from kscheduler.framework.client import ApiError
from kscheduler.kube.client import KubeClient
from kscheduler.kube.credentials import Credentials

_PATIENCE = 3.0


class _Configz(msgspec.Struct):
    kubeletconfig: dict[str, Any]


async def fetch_settings(client: KubeClient, node: OwnNode, *, insecure: bool) -> KubeletSettings:
    """Asks the kubelet itself first, which takes far fewer rights than the API server's proxy."""
    try:
        answer = await _ask_kubelet(client, node, insecure)
    except Fault as direct:
        try:
            answer = await _get(client, f"/api/v1/nodes/{node.name}/proxy/configz")
        except Fault as proxied:
            raise Fault(
                f"cannot fetch the kubelet's /configz directly ({direct})"
                f" or through the API server ({proxied})"
            ) from None
    with reading("the kubelet's /configz"):
        return parse_settings(msgspec.json.decode(answer, type=_Configz).kubeletconfig)


async def _ask_kubelet(client: KubeClient, node: OwnNode, insecure: bool) -> bytes:
    address, port = node.kubelet_endpoint
    if not (address and port):
        raise Fault("the Node names no internal address and port")
    cluster = replace(
        client.target.cluster,
        server=str(URL.build(scheme="https", host=address, port=port)),
        tls_server_name="",
        proxy_url="",
        insecure_skip_tls_verify=insecure,
    )
    target = dataclasses.replace(client.target, cluster=cluster)
    async with KubeClient(await asyncio.to_thread(Credentials, target)) as kubelet:
        try:
            return await _get(kubelet, "/configz")
        except Fault as fault:
            raise Fault(str(fault).replace("the API server", "the kubelet")) from None


async def _get(client: KubeClient, path: str) -> bytes:
    try:
        async with asyncio.timeout(_PATIENCE):
            return await client.request("GET", path)
    except TimeoutError:
        raise Fault("no answer in time") from None
    except ApiError as error:
        raise Fault(str(error)) from None
