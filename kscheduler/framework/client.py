"""How plugins and the binding cycle write to the cluster."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

from kscheduler.api.meta import Kind, Object
from kscheduler.api.pod import Pod

T = TypeVar("T", bound=Object)


class ApiError(Exception):
    """A request failed. `code` is the HTTP status, or 0 if no answer came."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def outcome_unknown(self) -> bool:
        """Whether a write may have taken effect all the same."""
        return self.code == 0 or self.code >= 500


class Client(Protocol):
    """Every method raises ApiError on failure."""

    async def bind(self, pod: Pod, node: str, annotations: Mapping[str, str]) -> None:
        """Post a Binding that names the pod's UID and carries these annotations."""

    async def get(self, kind: Kind[T], name: str, namespace: str = "") -> T:
        """Read from the server, not from a cache."""

    async def patch(
        self, kind: Kind[T], obj: T, changes: Mapping[str, Any], *, subresource: str = ""
    ) -> T:
        """A strategic merge patch for a built-in kind, a JSON merge patch for any other."""

    async def delete(self, kind: Kind[T], obj: T) -> None:
        """Delete gracefully, provided that the UID is still the same."""
