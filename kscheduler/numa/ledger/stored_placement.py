"""The annotation kscheduler.io/placement: what we expect the kubelet to give a pod.

It tells a later reader what exporters never show: who is in which zone, what init containers
leave held, and which zones share memory blocks.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from kscheduler.api.annotations import Annotation
from kscheduler.api.cpulist import cpulist_mask, format_cpulist
from kscheduler.api.meta import Part
from kscheduler.api.pod import Pod
from kscheduler.numa.bits import mask_of, members
from kscheduler.numa.kubelet.demand import APP, INIT, SIDECAR, Aim, Demand
from kscheduler.numa.kubelet.holding import Block, Holding, Units
from kscheduler.numa.kubelet.node import Kubelet

VERSION = 1
MOST_OPTIONS = 32
_MOST_SHARES = 512  # Of all options together, so that the annotation stays far below 256 KiB.


class Share(Part, frozen=True):
    """Some CPUs or devices of one zone, or one container's memory on a zone set."""

    resource: str
    zones: tuple[int, ...]
    amount: int
    leftover: int = 0  # How much of it no exporter shows; see Holding.leftovers and Block.hidden.
    stage: int = 0  # For a plain init container's memory, its place in the pod, from 1.


class Option(Part, frozen=True):
    zones: tuple[int, ...]
    shares: tuple[Share, ...] = ()
    cpus: str = ""  # Under a stock exporter, ids on the presumed layout.


class StoredPlacement(Part, frozen=True):
    version: int
    uid: str
    node: str
    options: tuple[Option, ...]  # Every outcome still possible, the likeliest first.
    order: int = 0  # Grows with each Bind to a node. The server keeps the time in whole seconds.
    tokens: Aim = ()  # If the pod was steered, the zone that each of its tokens was given.
    sample: bool = False  # More outcomes were possible than `options` has.


PLACEMENT: Annotation[StoredPlacement | None] = Annotation(
    "kscheduler.io/placement", StoredPlacement, None
)


def annotation(
    kubelet: Kubelet,
    uid: str,
    node: str,
    holdings: Iterable[Holding],
    order: int = 0,
    aim: Aim = (),
    *,
    sample: bool = False,
) -> dict[str, str]:
    """`sample`: the holdings are not all that are possible."""
    options = tuple(_option(kubelet, holding) for holding in islice(holdings, MOST_OPTIONS + 1))
    kept = options[: max(1, min(MOST_OPTIONS, _MOST_SHARES // max(1, _longest(options))))]
    sample |= len(kept) < len(options)
    return PLACEMENT.write(StoredPlacement(VERSION, uid, node, kept, order, aim, sample))


def _longest(options: Iterable[Option]) -> int:
    return max((len(option.shares) for option in options), default=0)


def stored_zones(pod: Pod) -> list[tuple[int, ...]]:
    """The zone sets that a bound pod may have, the likeliest first; none if we did not place it."""
    options = _options(pod.annotations.get(PLACEMENT.key, ""), pod.uid, pod.node_name)
    return list(dict.fromkeys(option.zones for option in options))


def stored_order(pod: Pod) -> int:
    text = pod.metadata.annotations.get(PLACEMENT.key)
    stored = text and _stored(text, pod.uid, pod.node_name)
    return stored.order if stored else 0


def stored_aim(pod: Pod) -> Aim:
    """Empty unless we steered this pod, and the annotation has a zone for each of its tokens."""
    if not (tokens := pod.footprint.tokens):
        return ()
    stored = _stored(pod.annotations.get(PLACEMENT.key, ""), pod.uid, pod.node_name)
    return stored.tokens if stored and len(stored.tokens) == tokens else ()


def _options(text: str, uid: str, node: str) -> tuple[Option, ...]:
    stored = _stored(text, uid, node)
    return stored.options[:MOST_OPTIONS] if stored else ()


def _stored(text: str, uid: str, node: str) -> StoredPlacement | None:
    """None if the text is malformed, or is of another version, pod or node."""
    try:
        stored = PLACEMENT.parse(text) if text else None
    except ValueError:
        return None
    ours = stored and (stored.version, stored.uid, stored.node) == (VERSION, uid, node)
    return stored if ours else None


def stored_holdings(kubelet: Kubelet, text: str, uid: str, node: str) -> tuple[Holding, ...]:
    """Empty if the annotation misfits the machine."""
    return _holdings(kubelet, _options(text, uid, node))


class Stored(NamedTuple):
    holdings: tuple[Holding, ...] = ()
    complete: bool = False  # They are all that were possible.
    sample: bool = False  # The annotation says that they are not.


def checked(kubelet: Kubelet, text: str, uid: str, node: str, demand: Demand) -> Stored:
    """A pod's author can write the annotation too, so it must add up to what the pod requests."""
    if not (stored := _stored(text, uid, node)):
        return Stored()
    holdings = _matching(kubelet, stored.options[:MOST_OPTIONS], demand)
    # The first release cut the list at MOST_OPTIONS without saying so.
    complete = not stored.sample and len(stored.options) < MOST_OPTIONS
    return Stored(holdings, complete, stored.sample)


@lru_cache(maxsize=1024)
def _matching(kubelet: Kubelet, options: tuple[Option, ...], demand: Demand) -> tuple[Holding, ...]:
    most = len(kubelet.supplies) * (len(demand.needs) + 2 * len(kubelet.zones))
    holdings = _holdings(kubelet, options) if _longest(options) <= most else ()
    return holdings if all(_adds_up(kubelet, holding, demand) for holding in holdings) else ()


def _adds_up(kubelet: Kubelet, holding: Holding, demand: Demand) -> bool:
    held = Counter({index: sum(counts) for index, counts in holding.units})
    lasting = held - Counter({index: sum(counts) for index, counts in holding.leftovers})
    for block in holding.blocks:
        held[block.kind] += block.size
        lasting[block.kind] += 0 if block.stage else block.size
    most = demand.total(INIT, SIDECAR, APP)
    return all(
        demand.apps.get(name, 0) <= lasting[index] <= demand.lasting.get(name, 0)
        and demand.peak.get(name, 0) <= held[index] <= most.get(name, 0)
        for name, index in kubelet.index.items()
    )


def _holdings(kubelet: Kubelet, options: tuple[Option, ...]) -> tuple[Holding, ...]:
    try:
        return tuple([_holding(kubelet, option) for option in options])
    except (ValueError, KeyError):
        return ()


@lru_cache(maxsize=1024)
def _option(kubelet: Kubelet, holding: Holding) -> Option:
    leftovers = dict(holding.leftovers)
    shares = [
        Share(
            kubelet.supplies[index].name,
            kubelet.ids(kubelet.places[index][pool]),
            count,
            leftover=leftovers[index][pool] if index in leftovers else 0,
        )
        for index, counts in holding.units
        for pool, count in enumerate(counts)
        if count
    ]
    shares += [
        Share(
            kubelet.supplies[b.kind].name, kubelet.ids(b.zones), b.size, b.size * b.hidden, b.stage
        )
        for b in holding.blocks
    ]
    zones = kubelet.ids(holding.zones(kubelet))
    return Option(zones, tuple(shares), format_cpulist(members(holding.cpus)))


@lru_cache(maxsize=1024)
def _holding(kubelet: Kubelet, option: Option) -> Holding:
    units: dict[int, list[int]] = {}
    leftovers: dict[int, list[int]] = {}
    blocks = []
    for share in option.shares:
        index = kubelet.index[share.resource]
        zones = mask_of(kubelet.zones.index(zone) for zone in share.zones)
        if not 0 <= share.leftover <= share.amount or share.stage < 0:
            raise ValueError("an amount is out of range")
        if index in kubelet.kinds:
            if not zones:
                raise ValueError("a block of memory has no zone")
            blocks.append(Block(index, zones, share.amount, share.stage, bool(share.leftover)))
            continue
        places = kubelet.places[index]
        for table, count in ((units, share.amount), (leftovers, share.leftover)):
            if count:
                table.setdefault(index, [0] * len(places))[places.index(zones)] += count
    if len(option.cpus) > 5 * len(kubelet.layout.cpus):
        raise ValueError("it lists more CPUs than the machine has")
    cpus = cpulist_mask(option.cpus)
    return Holding(_frozen(units), cpus, tuple(blocks), _frozen(leftovers))


def _frozen(table: dict[int, list[int]]) -> Units:
    return tuple(sorted((index, tuple(counts)) for index, counts in table.items()))
