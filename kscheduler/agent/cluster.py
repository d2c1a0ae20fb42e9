"""The agent's view of the API server: its Node, the pods there, and the topology object."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import msgspec

from kscheduler.agent.faults import Fault, Unsettled
from kscheduler.api.meta import Kind, Malformed, Object, Part
from kscheduler.api.node import NODE, Node, NodeStatus
from kscheduler.kube.client import KubeClient
from kscheduler.kube.informer import Informer

T = TypeVar("T", bound=Object)


class _Address(Part, frozen=True):
    type: str = ""
    address: str = ""


class _Endpoint(Part, frozen=True, rename="pascal"):
    port: int = 0


class _Endpoints(Part, frozen=True):
    kubelet_endpoint: _Endpoint = _Endpoint()


class _OwnStatus(NodeStatus, frozen=True):
    addresses: tuple[_Address, ...] = ()
    daemon_endpoints: _Endpoints = _Endpoints()


class OwnNode(Node, frozen=True):
    """A Node with its kubelet's address, which the scheduler has no need to keep."""

    status: _OwnStatus = msgspec.field(default_factory=_OwnStatus)

    @property
    def kubelet_endpoint(self) -> tuple[str, int]:
        internal = (each.address for each in self.status.addresses if each.type == "InternalIP")
        return next(internal, ""), self.status.daemon_endpoints.kubelet_endpoint.port


OWN_NODE: Kind[OwnNode] = replace(NODE, type=OwnNode)  # type: ignore[assignment]


class Mirror(Generic[T]):
    """The objects that a field selector matches, kept up to date from creation until `close`."""

    def __init__(
        self, client: KubeClient, kind: Kind[T], fields: str, changed: Callable[[], None]
    ) -> None:
        self.objects: dict[str, T | Malformed] = {}
        self._changed = changed
        self._informer = Informer(client, kind, self, fields)
        self._watching: asyncio.Task[Any] = asyncio.create_task(self._informer.run())

    def close(self) -> None:
        self._watching.cancel()

    @property
    def denied(self) -> str | None:
        """Why the kind cannot be read. Raises Unsettled before the server has said either way."""
        if not self._informer.synced.is_set():
            raise Unsettled(f"the API server has not listed {self._informer.kind.plural} yet")
        return self._informer.unavailable

    @property
    def forbidden(self) -> str | None:
        """As `denied`, but None if the server merely has no such kind."""
        why = self.denied
        return why if self._informer.forbidden else None

    def current(self) -> list[T]:
        """Leaves out what is malformed. Raises Fault unless the server has given a list."""
        if why := self.denied:
            raise Fault(why)
        return [obj for obj in self.objects.values() if not isinstance(obj, Malformed)]

    def replace(self, objects: Sequence[T | Malformed]) -> None:
        self.objects = {obj.key: obj for obj in objects}
        self._changed()

    def put(self, obj: T | Malformed) -> None:
        before, self.objects[obj.key] = self.objects.get(obj.key), obj
        # A heartbeat changes nothing that we decode, but for the version.
        if before is None or _unversioned(before) != _unversioned(obj):
            self._changed()

    def remove(self, obj: T | Malformed) -> None:
        self.objects.pop(obj.key, None)
        self._changed()

    def unavailable(self, why: str, forbidden: bool) -> None:
        self.replace(())


def _unversioned(obj: Object) -> Object:
    metadata = msgspec.structs.replace(obj.metadata, resource_version="")
    return msgspec.structs.replace(obj, metadata=metadata)
