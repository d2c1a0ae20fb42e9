"""Annotations that hold JSON, and the API server's rules for all annotations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

import msgspec
from propcache import cached_property

LARGEST_TOTAL = 256 << 10

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(
    rf"(?:(?=[^/]{{1,253}}/){_LABEL}(?:\.{_LABEL})*/)?[a-z0-9](?:[-a-z0-9_.]{{0,61}}[a-z0-9])?",
    re.ASCII | re.IGNORECASE,
)

T = TypeVar("T")


class AnnotationError(ValueError):
    """Its text names the key and the fault."""

    def __init__(self, key: str, fault: object) -> None:
        super().__init__(f"annotation {key} is malformed: {fault}")


@dataclass(frozen=True)
class Annotation(Generic[T]):
    """An annotation that holds JSON. `empty` is what its absence, or `null`, stands for."""

    key: str
    form: object  # The type T, as msgspec takes it.
    empty: T

    def read(self, annotations: Mapping[str, str]) -> T:
        """Raises AnnotationError, also for a bad CPU list or quantity inside."""
        text = annotations.get(self.key)
        return self.empty if text is None else self.parse(text)

    def parse(self, text: str) -> T:
        try:
            value = self._decoder.decode(text)
        except (msgspec.DecodeError, RecursionError) as fault:
            raise AnnotationError(self.key, fault) from None
        return self.empty if value is None else value

    def write(self, value: T) -> dict[str, str]:
        """The annotation as compact JSON, with the fields that have their default left out."""
        return {self.key: msgspec.json.encode(value).decode()}

    @cached_property
    def _decoder(self) -> "msgspec.json.Decoder[T | None]":
        return msgspec.json.Decoder(self.form | None)  # type: ignore[operator]


@lru_cache(maxsize=256)
def is_valid_key(key: str) -> bool:
    """Whether an annotation or a label may have this key."""
    return bool(_KEY.fullmatch(key))


def check_annotations(present: Mapping[str, str], added: Mapping[str, str]) -> str | None:
    """What would be wrong with adding these.

    The server does not check those of a Binding, and a pod with bad ones can never be updated.
    """
    for key, value in added.items():
        if not is_valid_key(key):
            return f"{key[:80]!r} is not a valid annotation key"
        if not isinstance(value, str):
            return f"the value of the annotation {key} is not a string"
    size = sum(len(key) + len(value.encode()) for key, value in {**present, **added}.items())
    if size > LARGEST_TOTAL:
        return f"the pod's annotations would take {size} bytes, and the limit is {LARGEST_TOTAL}"
    return None
