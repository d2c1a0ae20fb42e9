"""What a node's pods hold. It is derived from their annotations alone, whoever bound them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from kscheduler.api.annotations import AnnotationError
from kscheduler.api.cpulist import format_cpulist
from kscheduler.api.katalyst import dedication
from kscheduler.api.koordinator import RESOURCE_SPEC, RESOURCE_STATUS, ResourceStatus, ZoneResources
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, Amounts, amounts, render
from kscheduler.numa.bits import members
from kscheduler.numa.koordinator.layout import cpu_mask


class Holding(NamedTuple):
    """The content of one pod's `resource-status`."""

    cpus: int = 0
    zones: Mapping[int, Amounts] = {}

    def annotation(self) -> dict[str, str]:
        zones = tuple(
            ZoneResources(zone, {name: render(name, held[name]) for name in sorted(held)})
            for zone, held in sorted(self.zones.items())
        )
        return RESOURCE_STATUS.write(ResourceStatus(cpulist(self.cpus), zones or None))


NOTHING = Holding()


def cpulist(cpus: int) -> str:
    return format_cpulist(members(cpus))


def holding_of(pod: Pod) -> Holding:
    """An unreadable status holds nothing; `status_fault` says why."""
    text = pod.metadata.annotations.get(RESOURCE_STATUS.key)
    return _read_status(text)[0] if text else NOTHING


def status_fault(pod: Pod) -> str:
    text = pod.metadata.annotations.get(RESOURCE_STATUS.key)
    return _read_status(text)[1] if text else ""


@lru_cache(maxsize=8192)
def _read_status(text: str) -> tuple[Holding, str]:
    try:
        status = RESOURCE_STATUS.parse(text)
    except AnnotationError as fault:
        return NOTHING, str(fault)
    zones: dict[int, dict[str, int]] = {}
    for zone in status.zones or ():
        _add(zones.setdefault(zone.node, {}), amounts(zone.resources or {}))
    return Holding(cpu_mask(status.cpuset), zones), ""


@lru_cache(maxsize=256)
def _exclusive_policy(spec: str) -> str:
    with suppress(AnnotationError):
        return RESOURCE_SPEC.parse(spec).exclusive_policy or ""
    return ""


def _add(total: dict[str, int], more: Amounts) -> None:
    for name, value in more.items():
        total[name] = total.get(name, 0) + max(0, value)


class Ledger:
    __slots__ = ("amounts", "cpusets", "exclusive", "held", "pinned", "surplus", "twice")

    def __init__(self, entries: Iterable[tuple[Pod, Holding]] = ()) -> None:
        self.pinned = 0
        self.twice = 0  # The CPUs that are in several cpusets.
        self.cpusets: list[int] = []
        self.exclusive: dict[str, int] = {}  # The CPUs pinned under each exclusive policy.
        self.amounts: dict[int, dict[str, int]] = {}
        self.held: dict[int, str] = {}  # The zones of exclusive pods, and each one's pod.
        self.surplus = 0  # The millicores that exclusive pods hold beyond their requests.
        for pod, holding in entries:
            if holding is not NOTHING:
                self._enter(pod, holding)

    def _enter(self, pod: Pod, holding: Holding) -> None:
        if cpus := holding.cpus:
            self.twice |= self.pinned & cpus
            self.pinned |= cpus
            self.cpusets.append(cpus)
            policy = _exclusive_policy(pod.metadata.annotations.get(RESOURCE_SPEC.key, "{}"))
            self.exclusive[policy] = self.exclusive.get(policy, 0) | cpus
        for zone, held in holding.zones.items():
            _add(self.amounts.setdefault(zone, {}), held)
        if holding.zones and dedication(pod).exclusive:
            self.held |= dict.fromkeys(holding.zones, pod.key)
            self.surplus += max(0, 1000 * cpus.bit_count() - pod.requests.get(CPU, 0))


def ledger_of(pods: Iterable[Pod]) -> Ledger:
    return Ledger((pod, holding_of(pod)) for pod in pods)
