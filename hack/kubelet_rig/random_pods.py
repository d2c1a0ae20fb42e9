"""Random pods, sized near the edges of what a node's zones have left."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from .basics import MIB, Json
from .machine import PAGE_BYTES
from .zones import ZoneResources

KINDS = {"integer": 70, "fractional": 7, "mixed": 7, "burstable": 8, "besteffort": 5, "podlevel": 3}
# One letter per container, in order: (i)nit, (s)idecar, (a)pp.
LAYOUTS = {"a": 50, "aa": 16, "aaa": 4, "ia": 11, "iaa": 3, "iia": 2, "sa": 6, "isa": 4, "sia": 4}
_ROLES = {"i": "init", "s": "sidecar", "a": "app"}

Demand = Counter[str]  # CPU in thousandths, everything else in its own unit


def unit(resource: str) -> int:
    return {"cpu": 1000, "memory": 128 * MIB, **PAGE_BYTES}.get(resource, 1)


@dataclass
class PodMaker:
    rng: Random
    allocatable: Demand
    zones: list[ZoneResources]
    whole_cores: bool

    def make(self, name: str) -> tuple[Json, Demand]:
        """A pod, and what it counts for against the node's allocatable."""
        rng = self.rng
        kind = rng.choices(list(KINDS), list(KINDS.values()))[0]
        layout = rng.choices(list(LAYOUTS), list(LAYOUTS.values()))[0]
        extras = [r for r in self.allocatable if r not in ("cpu", "memory") and rng.random() < 0.45]
        if kind in ("besteffort", "podlevel"):
            extras = [resource for resource in self.allocatable if "/" in resource]
        resources = extras if kind == "besteffort" else ["cpu", "memory", *extras]
        wide = rng.random() < 0.17
        spec: Json = {}
        running: Demand = Counter()
        peak: Demand = Counter()
        for index, role in enumerate(layout):
            share = 1 if role == "i" or rng.random() < 0.2 else len(layout.replace("i", ""))
            demand = self._demand(resources, share, wide, optional=len(layout) > 1)
            if kind == "fractional" or (kind == "mixed" and index % 2 == len(layout) % 2):
                demand["cpu"] -= 500
            container = _container(f"{_ROLES[role]}{index}", demand, kind == "burstable")
            if role == "s":
                container["restartPolicy"] = "Always"
            spec.setdefault("containers" if role == "a" else "initContainers", []).append(container)
            peak |= running + demand
            if role != "i":
                running += demand
        if kind == "podlevel":
            spec["resources"] = {"limits": {r: _quantity(r, peak[r]) for r in ("cpu", "memory")}}
        return {"metadata": {"name": name}, "spec": spec}, peak

    def _demand(self, resources: list[str], share: int, wide: bool, optional: bool) -> Demand:
        demand: Demand = Counter()
        for resource in resources:
            if resource in ("cpu", "memory") or not optional or self.rng.random() < 0.65:
                units = max(1, self._units(resource, wide) // share)
                if resource == "cpu" and self.whole_cores and self.rng.random() < 0.88:
                    units += units % 2
                demand[resource] = units * unit(resource)
        return demand

    def _units(self, resource: str, wide: bool) -> int:
        rng = self.rng
        scale = 1 if resource == "cpu" else unit(resource)
        known = [z[resource] for z in self.zones if resource in z and z[resource]["allocatable"]]
        even_split = self.allocatable[resource] // unit(resource) // len(self.zones)
        size = max([amounts["allocatable"] // scale for amounts in known] or [even_split, 1])
        free = [amounts["available"] // scale for amounts in known] or [size]
        roll = rng.random()
        if wide and roll < 0.7:
            return rng.randint(size + 1, size * rng.choice([2, 2, 2, 3]))
        if roll < (0.3 if resource == "cpu" else 0.15):
            return rng.choice([max(free), rng.choice(free)]) + rng.choice([0, 0, 1, 1, 2])
        return rng.randint(1, max(1, int(size * (0.75 if resource == "cpu" else 0.5))))


def _container(name: str, demand: Demand, burstable: bool) -> Json:
    limits = {resource: _quantity(resource, amount) for resource, amount in demand.items()}
    resources = {"requests": dict(limits), "limits": limits}
    if burstable:
        limits["cpu"] = _quantity("cpu", demand["cpu"] + 1000)
    return {"name": name, "image": "stub", "resources": resources}


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    return str(amount) if "/" in resource else f"{amount // MIB}Mi"
