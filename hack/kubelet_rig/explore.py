"""Drives a node through a random run of admissions and deletions."""

import re
from collections import Counter
from random import Random

from .basics import Json
from .random_pods import Demand, PodMaker
from .recorder import Recorder
from .zones import ZoneResources

_SUFFIXES = {"": 1, "m": 0.001, "k": 1000, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}
# How often to prefer a pod that no single zone seems to have room for.
_AWKWARD_SHARE = 0.65


def explore(rng: Random, admissions: int, recorder: Recorder) -> None:
    """Sends only pods that fit the node as a whole, so any rejection is the managers' doing."""
    allocatable = allocatable_of(recorder.status)
    whole_cores = "full-pcpus-only" in recorder.node.config.get("cpuManagerPolicyOptions", {})
    live: dict[str, Demand] = {}

    def delete_one() -> None:
        name = rng.choice(list(live))
        recorder.delete(name)
        del live[name]

    def fitting_pod(name: str) -> tuple[Json, Demand] | None:
        maker = PodMaker(rng, allocatable, recorder.zones(), whole_cores)
        free = allocatable - sum(live.values(), Counter())
        candidates = (maker.make(name) for _ in range(20 if live else 200))
        fitting = [(pod, need) for pod, need in candidates if need and need <= free]
        if rng.random() < _AWKWARD_SHARE:
            fitting.sort(key=lambda entry: any(_holds(zone, entry[1]) for zone in maker.zones))
        return next(iter(fitting), None)

    for index in range(admissions):
        name = f"p{index}"
        while len(live) > 1 and rng.random() < 0.14:
            delete_one()
        while not (choice := fitting_pod(name)):
            delete_one()
        if recorder.admit(choice[0]):
            live[name] = choice[1]


def _holds(zone: ZoneResources, need: Demand) -> bool:
    return all(
        need[resource] <= amounts["available"] * (1000 if resource == "cpu" else 1)
        for resource, amounts in zone.items()
    )


def allocatable_of(status: Json) -> Demand:
    amounts: Demand = Counter()
    for resource, text in sorted(status["allocatable"].items()):
        if resource not in ("pods", "ephemeral-storage"):
            digits, suffix = re.findall(r"(\d+)(\D*)", text)[0]
            scale = 1000 if resource == "cpu" else 1
            amounts[resource] = round(int(digits) * scale * _SUFFIXES[suffix])
    return +amounts
