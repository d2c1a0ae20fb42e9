"""What a pod counts for on a node, by the rules of k8s.io/component-helpers/resource."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from kscheduler.api.containers import Container, ContainerStatus, Resources
from kscheduler.api.pod_spec import PodSpec
from kscheduler.api.pod_status import PodStatus
from kscheduler.api.quantity import (
    CPU,
    HUGEPAGES,
    MEMORY,
    ZONE_TOKEN,
    Amounts,
    Quantity,
    amount,
    amounts,
)

# Scores take a container that names no CPU or memory to use this much.
FLOOR = {CPU: 100, MEMORY: 200 << 20}

Items = tuple[tuple[str, int], ...]


class Footprint(NamedTuple):
    """Shared between like pods, so never change the mappings."""

    requests: Amounts
    floored: Amounts  # CPU and memory, with FLOOR for each container that names none
    tokens: int  # Of kscheduler.io/zone, which `requests` leaves out.
    key: tuple[Items, Items, int]  # Hashable, and equal exactly when the other fields are.


def footprint(spec: PodSpec, status: PodStatus) -> Footprint:
    if len(spec.containers) == 1 and not (spec.init_containers or spec.resources or spec.overhead):
        asked, statuses = spec.containers[0].resources.requests, status.container_statuses
        if not statuses or all(_is_as_asked(each, asked) for each in statuses):
            return _of_lone_container(tuple(asked.items()))
    return _footprint(spec, status)


def _is_as_asked(status: ContainerStatus, asked: dict[str, Quantity]) -> bool:
    held = status.resources
    return held is None or (held.requests == asked and status.allocated_resources in (asked, {}))


@lru_cache(maxsize=4096)
def _of_lone_container(requests: tuple[tuple[str, Quantity], ...]) -> Footprint:
    """Most pods are of this kind, and a start reads all pods."""
    return _footprint(PodSpec((Container(resources=Resources(dict(requests))),)), PodStatus())


def _footprint(spec: PodSpec, status: PodStatus) -> Footprint:
    read, pod_level = _reader(spec, status), _pod_level(spec, status)
    requests = _total(spec, read, pod_level)
    tokens = requests.pop(ZONE_TOKEN, 0)
    floored = requests
    for container in (*spec.containers, *spec.init_containers):
        if CPU not in container.resources.requests or MEMORY not in container.resources.requests:
            floored = _total(spec, lambda container: FLOOR | read(container), pod_level)
            break
    return _shared(
        tuple(sorted([item for item in requests.items() if item[1] > 0])),
        ((CPU, floored.get(CPU, 0)), (MEMORY, floored.get(MEMORY, 0))),
        max(0, tokens),
    )


@lru_cache(maxsize=4096)
def _shared(requests: Items, floored: Items, tokens: int) -> Footprint:
    return Footprint(dict(requests), dict(floored), tokens, (requests, floored, tokens))


def _total(
    spec: PodSpec, read: Callable[[Container], dict[str, int]], pod_level: dict[str, int]
) -> dict[str, int]:
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            running = _sum(running, read(container))
        else:
            peak = _max(peak, _sum(running, read(container)))
    for container in spec.containers:
        running = _sum(running, read(container))
    total = _max(running, peak) | pod_level
    return _sum(total, amounts(spec.overhead)) if spec.overhead else total


def _pod_level(spec: PodSpec, status: PodStatus) -> dict[str, int]:
    """What the pod requests as a whole. During a resize it counts as a container does."""
    if not spec.resources:
        return {}
    applied = status.resources.requests if status.resources else {}
    held = _max(amounts(applied), amounts(status.allocated_resources or {}))
    overhead, requests = amounts(spec.overhead or {}), {}
    for name, asked in amounts(spec.resources.requests).items():
        if name in FLOOR or name.startswith(HUGEPAGES):
            has = held[name] - overhead.get(name, 0) if name in held else asked
            requests[name] = has if _is_infeasible(status) else max(asked, has)
    return requests


def _is_infeasible(status: PodStatus) -> bool:
    """Whether the kubelet has refused a resize for good."""
    pending = status.condition("PodResizePending")
    return (pending.reason if pending else status.resize) == "Infeasible"


def _reader(spec: PodSpec, status: PodStatus) -> Callable[[Container], dict[str, int]]:
    """A container being resized counts for the most that it asks for, was granted or has."""
    held: dict[str, dict[str, int]] = {}
    if status.container_statuses or status.init_container_statuses:
        plain = {c.name for c in spec.init_containers if not c.is_sidecar}
        held = {
            s.name: _max(amounts(s.resources.requests), amounts(s.allocated_resources))
            for s in (*status.container_statuses, *status.init_container_statuses)
            if s.resources is not None and s.name not in plain
        }
    if not held:
        return lambda container: container.requests
    if _is_infeasible(status):
        return lambda container: held.get(container.name, container.requests)
    return lambda container: _max(container.requests, held.get(container.name, {}))


def _sum(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    return a | {name: a.get(name, 0) + value for name, value in b.items()} if a else dict(b)


def _max(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    return a | {name: max(a.get(name, 0), value) for name, value in b.items()} if b else a


def is_guaranteed(spec: PodSpec) -> bool:
    own = spec.resources
    if own and not FLOOR.keys().isdisjoint((*own.requests, *own.limits)):
        stated = [own]
    else:
        stated = [container.resources for container in (*spec.init_containers, *spec.containers)]
    for resources in stated:
        for name in FLOOR:
            limit = amount(name, resources.limits.get(name, 0))
            if limit <= 0 or limit != amount(name, resources.requests.get(name, 0)):
                return False
    return bool(stated)
