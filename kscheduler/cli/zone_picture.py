"""Draws nodes' zones as bars that need no colour. The structs are the JSON form of `nodes`."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from kscheduler.api.quantity import CPU, MEMORY, is_bytes
from kscheduler.cli.terminal import CAUTION, FAINT, GOOD, STRONG, Screen, Span, counted, some_of

_BAR = 20
_MARKS = (("#", "blue"), ("+", CAUTION), (".", GOOD))


class Share(msgspec.Struct, frozen=True, rename="camel"):
    """Of one resource: in CPUs, bytes or devices."""

    allocatable: float
    used: float
    in_flight: float
    free: float


class ZoneView(msgspec.Struct, frozen=True):
    id: int
    resources: dict[str, Share]
    notes: tuple[str, ...]


class NodeView(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    policy: str | None
    reporter: str | None
    report_age_seconds: int | None
    largest_aligned_pod: dict[str, float] | None
    zones: tuple[ZoneView, ...]
    notes: tuple[str, ...]


def resource_order(name: str) -> tuple[bool, bool, str]:
    return name != CPU, name != MEMORY, name


def draw(screen: Screen, nodes: Sequence[NodeView], *, full: bool) -> None:
    zoned = [node for node in nodes if node.zones]
    (_draw_full if full else _draw_brief)(screen, zoned)
    bare: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for node in nodes:
        if not node.zones:
            bare[node.notes].append(node.name)
    for notes, names in bare.items():
        why = f" ({'; '.join(notes)})" if notes else ""
        screen.paragraph(f"No zones are known for {some_of(names)}{why}.")
    if bare and zoned:
        screen.line()
    if zoned:
        used, flying, free = _MARKS
        screen.line(used, " used  ", flying, " in flight: bound, not reported yet  ", free, " free")
    if not full:
        screen.paragraph("Name a node, or pass --full, for its other resources and its notes.")
    if not nodes:
        screen.line("There are no nodes.")


def _draw_full(screen: Screen, nodes: Sequence[NodeView]) -> None:
    for node in nodes:
        age = node.report_age_seconds
        when = "" if age is None else f" {_duration(age)} ago"
        screen.paragraph(f"{_kind(node)}{when}", lead=(f"{node.name}  ", STRONG))
        width = max((len(name) for zone in node.zones for name in zone.resources), default=0)
        for zone in node.zones:
            _draw_zone(screen, zone, width)
        for note in node.notes:
            screen.paragraph(note, 2, style=CAUTION)
        screen.paragraph(_pod(node.largest_aligned_pod), 2, lead=("largest aligned pod: ", FAINT))
        screen.line()


def _draw_zone(screen: Screen, zone: ZoneView, width: int) -> None:
    label = f"  zone {zone.id:<2} "
    # What follows a bar takes up to 38 columns.
    size = max(8, min(_BAR, screen.width - len(label) - width - 42))
    for name, share in zone.resources.items():
        flying = f", {_amount(name, share.in_flight)} in flight" if share.in_flight else ""
        text = f" {_amount(name, share.free)} of {_amount(name, share.allocatable)} free{flying}"
        screen.line(label, name.ljust(width + 1), *_bar(share, size), text)
        label = " " * len(label)
    for note in zone.notes or ("nothing is pinned",) * (not zone.resources):
        screen.paragraph(note, lead=label)
        label = " " * len(label)


def _draw_brief(screen: Screen, nodes: Sequence[NodeView]) -> None:
    groups: defaultdict[str, list[NodeView]] = defaultdict(list)
    for node in nodes:
        groups[_kind(node)].append(node)
    for kind, members in groups.items():
        screen.paragraph(f"{kind}: {counted(len(members), 'node')}", style=STRONG)
        width = max(len("NODE"), *(len(node.name) for node in members)) + 2
        heading = f"{'NODE':<{width}}{'AGE':<5}{'LARGEST':<10}"
        screen.line((f"{heading}CPUS BY ZONE", FAINT))
        for node in members:
            age = "-" if node.report_age_seconds is None else _duration(node.report_age_seconds)
            pod = _pod({CPU: node.largest_aligned_pod[CPU]}) if node.largest_aligned_pod else "none"
            _draw_row(screen, f"{node.name:<{width}}{age:<5}{pod:<10}", node.zones)
        screen.line()


def _draw_row(screen: Screen, start: str, zones: Sequence[ZoneView]) -> None:
    room = max(7, screen.width - len(start) + 1)
    size = max(4, min(_BAR, room // len(zones) - 3))
    bars = [_bar(zone.resources.get(CPU, Share(0, 0, 0, 0)), size) for zone in zones]
    at_once = room // (size + 3)
    for first in range(0, len(bars), at_once):
        spans = [span for bar in bars[first : first + at_once] for span in (" ", *bar)]
        screen.line(start, *spans[1:])
        start = " " * len(start)


def _bar(share: Share, size: int) -> list[Span]:
    """Whatever is not zero gets a cell, so a zone never looks full or idle when it is not."""
    amounts = [max(0, each) for each in (share.used, share.in_flight, share.free)]
    if not (total := sum(amounts)):
        return ["[", " " * size, "]"]
    cells = [max(1, round(size * amount / total)) if amount else 0 for amount in amounts]
    cells[cells.index(max(cells))] += size - sum(cells)
    return ["[", *((mark * n, style) for (mark, style), n in zip(_MARKS, cells, strict=True)), "]"]


def _kind(node: NodeView) -> str:
    return f"{node.policy or 'no policy'}, reported by {node.reporter or 'nobody'}"


def _pod(amounts: Mapping[str, float] | None) -> str:
    def words(name: str, value: float) -> str:
        return counted(int(value), "CPU") if name == CPU else f"{_amount(name, value)} {name}"

    order = sorted(amounts or (), key=resource_order)
    return ", ".join(words(name, amounts[name]) for name in order) if amounts else "none"


def _amount(resource: str, value: float) -> str:
    """Bytes are rounded down to one decimal."""
    if not is_bytes(resource) or value < 1024:
        return f"{value:.10g}"
    power = min(5, (int(value).bit_length() - 1) // 10)
    return f"{math.floor(10 * value / 1024**power) / 10:g}{'KMGTP'[power - 1]}i"


def _duration(seconds: int) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
