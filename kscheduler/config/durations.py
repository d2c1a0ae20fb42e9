"""Durations as Go writes them, such as `15s` and `1m30s`."""

import re

from kscheduler.config.errors import quoted

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_TERM.pattern})+)")


def parse_duration(text: str) -> float:
    """The duration in seconds. Raises ValueError if it is malformed or negative."""
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a duration such as '15s' or '1m30s'")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text)))
