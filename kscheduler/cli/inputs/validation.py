"""The mistakes in a manifest that the API server would refuse, and that would change a result."""

import logging
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from kscheduler.api.affinity import Affinity
from kscheduler.api.containers import Container, Resources
from kscheduler.api.meta import Metadata, Object, seconds
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod, PodSpec
from kscheduler.api.quantity import Quantity, amount
from kscheduler.cli.inputs.manifest import Manifest, Path
from kscheduler.config.errors import closest

log = logging.getLogger(__name__)

_ALIKE = 0.84  # No field of a pod that we leave unread is so close to one that we read.


def validate(manifest: Manifest, obj: Object) -> None:
    """Raises ConfigError."""
    if not obj.name:
        raise manifest.error("it has no name", "metadata")
    try:
        seconds(obj.metadata.creation_timestamp)
    except ValueError:
        problem = "expected a time such as 2025-01-31T12:00:00Z"
        raise manifest.error(problem, "metadata", "creationTimestamp") from None
    if isinstance(obj, Node):
        _check_amounts(manifest, obj.status.capacity, "status", "capacity")
        _check_amounts(manifest, obj.status.allocatable, "status", "allocatable")
        if not (obj.status.capacity or obj.status.allocatable or manifest.stored):
            log.warning("%s", manifest.error("it has no status.capacity, so nothing fits on it"))
    elif isinstance(obj, Pod) and not _runs_already(manifest, obj):
        _check_pod(manifest, obj)


def _runs_already(manifest: Manifest, pod: Pod) -> bool:
    """Most of a dump's pods do, and need no closer look if their requests can be read."""
    try:
        return bool(pod.node_name and manifest.stored and pod.footprint)
    except ValueError:
        return False


def _check_pod(manifest: Manifest, pod: Pod) -> None:
    if not manifest.stored:
        _notice_misspellings(manifest, pod)
    if not pod.spec.containers:
        raise manifest.error("it has no containers", "spec")
    _check_amounts(manifest, pod.spec.overhead or {}, "spec", "overhead")
    for path, container in _containers(pod):
        _check_resources(manifest, container.resources, (*path, "resources"))
    if pod.spec.resources:
        _check_resources(manifest, pod.spec.resources, ("spec", "resources"))


def _containers(pod: Pod) -> Iterator[tuple[Path, Container]]:
    for key, each in (
        ("initContainers", pod.spec.init_containers),
        ("containers", pod.spec.containers),
    ):
        for index, container in enumerate(each):
            yield ("spec", key, index), container


def _check_resources(manifest: Manifest, resources: Resources, path: Path) -> None:
    requests = _check_amounts(manifest, resources.requests, *path, "requests")
    for name, limit in _check_amounts(manifest, resources.limits, *path, "limits").items():
        if requests.get(name, 0) > limit:
            problem = f"the request is above the limit of {resources.limits[name]}"
            raise manifest.error(problem, *path, "requests", name)


def _check_amounts(
    manifest: Manifest, quantities: Mapping[str, Quantity], *path: str | int
) -> dict[str, int]:
    values = {}
    for name, quantity in quantities.items():
        try:
            values[name] = amount(name, quantity)
        except ValueError as error:
            raise manifest.error(str(error), *path, name) from None
        if values[name] < 0:
            raise manifest.error(f"{quantity} is negative", *path, name)
    return values


def _notice_misspellings(manifest: Manifest, pod: Pod) -> None:
    """Fields that we do not know are ignored, and a misspelt `limits` must not be."""
    parts: list[tuple[Path, type[msgspec.Struct]]] = [
        (("metadata",), Metadata),
        (("spec",), PodSpec),
        (("spec", "affinity"), Affinity),
    ]
    for path, _ in _containers(pod):
        parts += [(path, Container), ((*path, "resources"), Resources)]
    for path, shape in parts:
        for key in _keys(manifest.value, path):
            if meant := _meant(key, shape):
                problem = f"ignored; did you mean {meant!r}?"
                log.warning("%s", manifest.error(problem, *path, key))


def _keys(value: Any, path: Path) -> list[str]:
    for step in path:
        value = (value.get(step) if isinstance(value, dict) else value[step]) or {}
    return list(value)


@lru_cache(maxsize=1024)
def _meant(key: str, shape: type[msgspec.Struct]) -> str | None:
    known = shape.__struct_encode_fields__
    return None if key in known else closest(key, known, _ALIKE)
