"""The zone filter: which zones Katalyst's node daemon could give to a binding pod."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations, islice
from typing import NamedTuple

from kscheduler.api.quantity import LARGEST, Amounts, is_extended
from kscheduler.api.requests import Items

SINGLE_ZONE = "SingleNUMANodeContainerLevel"
NUMERIC = "NumericContainerLevel"

_MOST_SETS = 13_000  # More than 16 zones can form of any one size.


@dataclass(frozen=True, slots=True)
class Zone:
    id: int
    socket: str
    capacity: Amounts
    allocatable: Amounts
    room: Amounts
    held: bool = False  # By an exclusive pod.

    def __hash__(self) -> int:
        return hash((self.id, self.held, *self.room.values()))

    def idle(self, resource: str) -> bool:
        return self.room.get(resource, 0) == self.allocatable.get(resource, 0)

    def less(self, amounts: Amounts) -> Zone:
        room = {name: max(0, left - amounts.get(name, 0)) for name, left in self.room.items()}
        return Zone(self.id, self.socket, self.capacity, self.allocatable, room, self.held)

    def hold(self) -> Zone:
        return replace(self, room=dict.fromkeys(self.room, 0), held=True)


Zones = tuple[Zone, ...]


class Want(NamedTuple):
    requests: Items  # None of them is zero.
    exclusive: bool
    aligned: frozenset[str]
    one_zone: bool = False  # Even if it is exclusive.


def placements(policy: str, zones: Zones, want: Want) -> Iterator[Zones]:
    """Every set of zones that the pod's aligned resources could get, lowest ids first."""
    requests = checked_requests(policy, zones, want)
    together = confined(policy, requests, want)
    # A resource that is not aligned may take all zones, a set in which every other one nests.
    if not _covers(zones, {name: requests[name] for name in requests.keys() - together.keys()}):
        return
    size = 1 if policy == SINGLE_ZONE else fewest_zones(zones, together)
    if size > 1 and (want.one_zone or not want.exclusive):
        return
    for group in _within_sockets(zones, _usable(zones, requests, want), size):
        if _covers(group, together):
            sets = islice(combinations(group, size), _MOST_SETS)
            yield from (chosen for chosen in sets if _covers(chosen, together))


def most_on_offer(policy: str, zones: Zones, want: Want) -> int:
    """A bound on the one resource in `want`: no pod of that kind that asks for more is placed."""
    if not (requests := checked_requests(policy, zones, want)):
        return LARGEST
    (name,) = requests
    rooms = [zone.room.get(name, 0) for zone in _usable(zones, requests, want)]
    one_zone = policy == SINGLE_ZONE or (name in want.aligned and not want.exclusive)
    return max(rooms, default=0) if one_zone else sum(rooms)


def checked_requests(policy: str, zones: Zones, want: Want) -> dict[str, int]:
    """The requests that the policy does not skip."""

    def checked(name: str) -> bool:
        if any(name in zone.capacity for zone in zones):
            return True
        listed = any(name in zone.allocatable for zone in zones)
        return policy == SINGLE_ZONE and (listed or not is_extended(name))

    return {name: amount for name, amount in want.requests if checked(name)}


def confined(policy: str, requests: Amounts, want: Want) -> dict[str, int]:
    """The requests that must come from the pod's own zones."""
    return {n: requests[n] for n in requests if policy == SINGLE_ZONE or n in want.aligned}


def fewest_zones(zones: Zones, requests: Amounts) -> int:
    """How many zones it takes for their capacity to cover each request; all, if none do."""
    fewest = 1
    for name, amount in requests.items():
        sums = accumulate(sorted((zone.capacity.get(name, 0) for zone in zones), reverse=True))
        enough = (count for count, total in enumerate(sums, 1) if total >= amount)
        fewest = max(fewest, next(enough, len(zones)))
    return fewest


def _usable(zones: Zones, requests: Amounts, want: Want) -> list[Zone]:
    idle = want.aligned.intersection(requests) if want.exclusive else ()
    return [zone for zone in zones if not zone.held and all(map(zone.idle, idle))]


def _within_sockets(zones: Zones, usable: list[Zone], size: int) -> Iterable[list[Zone]]:
    """The groups from which a set of this size may be drawn."""
    sockets: dict[str, list[Zone]] = {zone.socket: [] for zone in zones}
    if size == 1 or size * len(sockets) > len(zones):
        return [usable]
    for zone in usable:
        sockets[zone.socket].append(zone)
    return sockets.values()


def _covers(zones: Sequence[Zone], requests: Amounts) -> bool:
    return all(
        sum([zone.room.get(name, 0) for zone in zones]) >= amount
        for name, amount in requests.items()
    )
