"""The objects of one watched kind."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from kscheduler.api.meta import Malformed, Object, object_key

T = TypeVar("T", bound=Object)


class Store(Generic[T]):
    """Plugins only read it. Objects are keyed by `Object.key`."""

    def __init__(self) -> None:
        self.objects: dict[str, T] = {}
        self.malformed: dict[str, Malformed] = {}
        self.unavailable = ""  # Why the kind cannot be read: absent or forbidden. Empty if it can.
        self.forbidden = False  # Whether it may have objects that we are not allowed to see.
        self.version = 0  # Grows with every change.

    def get(self, name: str, namespace: str = "") -> T | None:
        return self.objects.get(object_key(name, namespace))

    def __iter__(self) -> Iterator[T]:
        return iter(self.objects.values())

    def __len__(self) -> int:
        return len(self.objects)
