"""Units, waiting and CPU lists, which the whole rig shares."""

import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

MIB = 1 << 20
GIB = 1 << 30


class RigError(Exception):
    """The rig could not do what was asked."""


def wait_for(what: str, probe: Callable[[], T | None], timeout: float = 60) -> T:
    """Poll until `probe` returns something truthy, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.03
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise RigError(f"timed out waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result


def parse_cpuset(text: str) -> list[int]:
    """Turn "0-2,8" into [0, 1, 2, 8]."""
    ids: list[int] = []
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        ids.extend(range(int(first), int(last or first) + 1))
    return ids


def format_cpuset(ids: Iterable[int]) -> str:
    return ",".join(map(str, sorted(ids)))
