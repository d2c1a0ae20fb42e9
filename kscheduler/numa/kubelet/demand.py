"""What a pod asks of the kubelet's managers, container by container."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from kscheduler.api.containers import Container
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, is_extended
from kscheduler.api.requests import Items
from kscheduler.numa.kubelet.node import is_memory

INIT = "init container"
SIDECAR = "sidecar container"
APP = "container"


class Need(NamedTuple):
    """One container's requests that a kubelet may pin. CPUs are whole."""

    name: str
    role: str
    amounts: Items


@dataclass(frozen=True, eq=False)
class Demand:
    """Like pods share one. It is false if the pod has nothing to align."""

    needs: tuple[Need, ...]  # In the order of admission; a container may need nothing.

    def __bool__(self) -> bool:
        return bool(self.peak)

    @cached_property
    def peak(self) -> dict[str, int]:
        """The most that its containers use at once."""
        running: dict[str, int] = {}
        peak: dict[str, int] = {}
        for need in self.needs:
            for name, amount in need.amounts:
                total = running.get(name, 0) + amount
                peak[name] = max(peak.get(name, 0), total)
                if need.role != INIT:
                    running[name] = total
        return peak

    @cached_property
    def lasting(self) -> dict[str, int]:
        """What its app containers and sidecars hold, which is all that an exporter shows."""
        return self.total(SIDECAR, APP)

    @cached_property
    def passing(self) -> dict[str, int]:
        """What its plain init containers ask for."""
        return self.total(INIT)

    @cached_property
    def as_one(self) -> Items:
        """The request in pod scope, which leaves out a kind that no app container names."""
        named = self.total(APP)
        return tuple(i for i in self.peak.items() if i[0] in named or not is_memory(i[0]))

    def total(self, *roles: str) -> dict[str, int]:
        total: dict[str, int] = {}
        for need in self.needs:
            for name, amount in need.amounts if need.role in roles else ():
                total[name] = total.get(name, 0) + amount
        return total


NOTHING = Demand(())


def demand_of(pod: Pod) -> Demand:
    """Raises ValueError if a quantity is malformed."""
    if (known := pod.__dict__.get("numa_demand")) is None:
        known = pod.__dict__["numa_demand"] = _read(pod)
    return known  # type: ignore[no-any-return]


def _read(pod: Pod) -> Demand:
    own = pod.spec.resources
    # The CPU and memory managers pass over a pod that has pod-level resources.
    pinned = pod.guaranteed and not (own and (own.requests or own.limits))
    needs = [_need(c, SIDECAR if c.is_sidecar else INIT, pinned) for c in pod.spec.init_containers]
    needs += [_need(container, APP, pinned) for container in pod.spec.containers]
    return _shared(tuple(needs)) if any(need.amounts for need in needs) else NOTHING


_shared = lru_cache(maxsize=4096)(Demand)


def _need(container: Container, role: str, pinned: bool) -> Need:
    amounts = []
    for name, amount in sorted(container.requests.items()):
        if amount <= 0:
            continue
        if name == CPU:
            if pinned and amount % 1000 == 0:
                amounts.append((name, amount // 1000))
        elif is_extended(name) or (pinned and is_memory(name)):
            amounts.append((name, amount))
    return Need(container.name, role, tuple(amounts))
