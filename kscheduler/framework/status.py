"""A plugin's answer about one pod, or one pod on one node."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Code(Enum):
    SUCCESS = auto()
    SKIP = auto()
    WAIT = auto()
    UNSCHEDULABLE = auto()
    UNRESOLVABLE = auto()
    UNSUPPORTED = auto()
    ERROR = auto()


_OK = (Code.SUCCESS, Code.SKIP)


class Status(NamedTuple):
    code: Code
    reason: str = ""
    timeout: float = 0

    @property
    def ok(self) -> bool:
        return self.code in _OK

    @staticmethod
    def success() -> Status:
        return SUCCESS

    @staticmethod
    def skip() -> Status:
        """Nothing to do: from PreFilter it skips Filter, from PreScore Score, from Bind itself."""
        return SKIP

    @staticmethod
    def wait(seconds: float) -> Status:
        """From Permit: hold the pod until it is allowed or rejected, for this long at most.

        From PreFilter: put the pod back, with no event and no backoff, until it is activated or
        this time has passed.
        """
        return Status(Code.WAIT, timeout=seconds)

    @staticmethod
    def unschedulable(reason: str) -> Status:
        return Status(Code.UNSCHEDULABLE, reason)

    @staticmethod
    def unresolvable(reason: str) -> Status:
        """Unschedulable, and evicting pods would not help."""
        return Status(Code.UNRESOLVABLE, reason)

    @staticmethod
    def unsupported(reason: str) -> Status:
        """From PreFilter: the pod needs a feature that we lack, so no new node would help."""
        return Status(Code.UNSUPPORTED, reason)

    @staticmethod
    def error(reason: str) -> Status:
        """The attempt failed. The pod is tried again after its backoff."""
        return Status(Code.ERROR, reason)


SUCCESS = Status(Code.SUCCESS)
SKIP = Status(Code.SKIP)
