"""The kubelet's pod-resources API. Field numbers are those of k8s.io/kubelet, podresources/v1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

from kscheduler.agent.faults import Fault, reading
from kscheduler.agent.holdings import NOTHING, Device, Holdings
from kscheduler.agent.protobuf import Message
from kscheduler.api.agent_report import MemoryBlock

_SERVICE = "/v1.PodResourcesLister"
_PATIENCE = 5.0
_CHANNEL_OPTIONS = (
    ("grpc.default_authority", "localhost"),  # Go refuses a socket's path as the authority.
    ("grpc.max_receive_message_length", 16 << 20),
    ("grpc.use_local_subchannel_pool", 1),  # Or a new channel inherits an old one's backoff.
)

PodName = tuple[str, str]  # Namespace and name.


@dataclass(frozen=True)
class PodResources:
    cpus: frozenset[int]  # Those that pods may be pinned to.
    memory: tuple[MemoryBlock, ...]  # Allocatable, one block for each zone and kind.
    devices: dict[Device, tuple[int, ...]]  # The healthy ones, with their zones.
    pods: dict[PodName, Holdings]  # Without their plain init containers.


def read_pod_resources(socket: Path) -> PodResources:
    try:
        with _channel(socket) as channel:
            allocatable, pods = _call(channel, "GetAllocatableResources"), _call(channel, "List")
    except (OSError, grpc.RpcError) as error:
        why = _cause(error)
        raise Fault(f"the kubelet does not answer at {socket}: {why}") from None
    with reading(f"the answer from {socket}"):
        return _decode(Message(allocatable), Message(pods))


@contextmanager
def _channel(socket: Path) -> Iterator[grpc.Channel]:
    """Goes by a descriptor of its folder, since a socket's path may have only 107 characters."""
    folder = os.open(socket.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        address = f"unix:/proc/self/fd/{folder}/{socket.name}"
        with grpc.insecure_channel(address, _CHANNEL_OPTIONS) as channel:
            yield channel
    finally:
        os.close(folder)


def _cause(error: OSError | grpc.RpcError) -> str | None:
    if isinstance(error, OSError):
        return error.strerror
    return "it is down" if error.code() == grpc.StatusCode.UNAVAILABLE else error.details()


def _call(channel: grpc.Channel, method: str) -> bytes:
    ask: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"{_SERVICE}/{method}")
    return ask(b"", timeout=_PATIENCE)


def _decode(allocatable: Message, pods: Message) -> PodResources:
    return PodResources(
        cpus=frozenset(allocatable.numbers(2)),
        memory=_blocks("", allocatable.messages(3)),
        devices=_devices(allocatable.messages(1)),
        pods={(pod.text(2), pod.text(1)): _holdings(pod) for pod in pods.messages(1)},
    )


def _holdings(pod: Message) -> Holdings:
    held = NOTHING
    for container in pod.messages(3):
        held |= Holdings(
            cpus=frozenset(container.numbers(3)),
            devices=frozenset(_devices(container.messages(2))),
            memory=_blocks(container.text(1), container.messages(4)),
        )
    return held


def _devices(entries: list[Message]) -> dict[Device, tuple[int, ...]]:
    """A device with several zones has an entry for each."""
    zones: dict[Device, set[int]] = {}
    for entry in entries:
        for id_ in entry.texts(2):
            zones.setdefault(Device(entry.text(1), id_), set()).update(_zones(entry))
    return {device: tuple(sorted(ids)) for device, ids in zones.items()}


def _blocks(container: str, entries: list[Message]) -> tuple[MemoryBlock, ...]:
    return tuple(MemoryBlock(container, e.text(1), e.number(2), _zones(e)) for e in entries)


def _zones(entry: Message) -> tuple[int, ...]:
    nodes = (node for topology in entry.messages(3) for node in topology.messages(1))
    return tuple(sorted(node.number(1) for node in nodes))
