"""The API server's rules for annotations, which it does not apply to those of a Binding."""

import re
from collections.abc import Mapping

LARGEST_TOTAL = 256 << 10

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(
    rf"(?:(?=[^/]{{1,253}}/){_LABEL}(?:\.{_LABEL})*/)?[a-z0-9](?:[-a-z0-9_.]{{0,61}}[a-z0-9])?",
    re.ASCII | re.IGNORECASE,
)


def check_annotations(present: Mapping[str, str], added: Mapping[str, str]) -> str | None:
    """What would be wrong with adding these. A pod that has bad ones can never be updated again."""
    for key, value in added.items():
        if not _KEY.fullmatch(key):
            return f"{key[:80]!r} is not a valid annotation key"
        if not isinstance(value, str):
            return f"the value of the annotation {key} is not a string"
    size = sum(len(key) + len(value.encode()) for key, value in {**present, **added}.items())
    if size > LARGEST_TOTAL:
        return f"the pod's annotations would take {size} bytes, and the limit is {LARGEST_TOTAL}"
    return None
