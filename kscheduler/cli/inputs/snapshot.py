"""A cluster's objects at one moment."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec

from kscheduler.api.meta import Kind, Malformed, Metadata, Object, Part
from kscheduler.framework.client import ApiError

T = TypeVar("T", bound=Object)


@dataclass
class Snapshot:
    namespace: str  # For an object or a question that names none.
    live: bool = False
    objects: defaultdict[Kind[Any], dict[str, Any]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    unavailable: dict[Kind[Any], ApiError] = field(default_factory=dict)  # Absent or forbidden.
    filed: set[str] = field(default_factory=set)  # The keys of the pods that came from files.

    @property
    def forbidden(self) -> list[Kind[Any]]:
        return [kind for kind, why in self.unavailable.items() if why.code == HTTPStatus.FORBIDDEN]

    def sound(self, kind: Kind[T]) -> list[T]:
        return [obj for obj in self.objects[kind].values() if not isinstance(obj, Malformed)]


class Write(Part, frozen=True):
    manager: str = ""
    time: str | None = None
    subresource: str = ""


class _Written(Metadata, frozen=True):
    managed_fields: tuple[Write, ...] = ()


@cache
def shape_of(kind: Kind[T]) -> type[T]:
    """The kind's type. A report on a node also keeps who wrote it and when."""
    if not kind.per_node:
        return kind.type
    metadata = ("metadata", _Written, msgspec.field(default_factory=_Written))
    return msgspec.defstruct(kind.type.__name__, [metadata], bases=(kind.type,), frozen=True)  # type: ignore[return-value]


def writes(report: Object) -> tuple[Write, ...]:
    """Each writer's last write. kubectl leaves them out unless given --show-managed-fields."""
    return report.metadata.managed_fields if isinstance(report.metadata, _Written) else ()
