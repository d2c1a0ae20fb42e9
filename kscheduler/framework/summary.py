"""A node's zones as one plugin sees them, for people."""

from collections.abc import Mapping
from typing import NamedTuple


class Usage(NamedTuple):
    """Amounts of one resource; CPU in thousandths. What is neither in flight nor free is used."""

    allocatable: int
    in_flight: int  # Charged to pods that no report covers yet.
    free: int


class ZoneSummary(NamedTuple):
    id: int
    resources: Mapping[str, Usage]
    notes: tuple[str, ...] = ()


class NodeSummary(NamedTuple):
    policy: str
    reporter: str
    zones: tuple[ZoneSummary, ...]
    notes: tuple[str, ...] = ()
