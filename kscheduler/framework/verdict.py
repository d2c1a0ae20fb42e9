"""A filter's answer about many nodes at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kscheduler.framework.arrays import Mask, Rows

# A function is called only if the pod fits nowhere. It is given the rows that it must answer
# for, and groups them by message. Keep the messages few: they all go into one event.
Reason = str | Callable[[Rows], Iterable[tuple[str, Rows]]]


class Rejection(NamedTuple):
    mask: Mask
    reason: Reason
    unresolvable: bool | Mask


class Verdict(NamedTuple):
    """Combine verdicts with `&`. A node that several reject is given all their reasons."""

    rejections: tuple[Rejection, ...] = ()
    fallback: Mask | None = None
    unsettled: Mask | None = None
    promise: NDArray[Any] | None = None

    @staticmethod
    def all_pass() -> Verdict:
        return ALL_PASS

    @staticmethod
    def reject(mask: Mask, reason: Reason, *, unresolvable: bool | Mask = False) -> Verdict:
        """`unresolvable` says that evicting pods would not help: on all these nodes, or some."""
        return Verdict((Rejection(mask, reason, unresolvable),))

    @staticmethod
    def last_resort(mask: Mask) -> Verdict:
        """These nodes are dropped after all filters, if any others remain."""
        return Verdict(fallback=mask)

    @staticmethod
    def undecided(mask: Mask, promise: NDArray[Any] | None = None) -> Verdict:
        """Columns cannot settle these nodes.

        `filter_node` is asked about those that pass every other filter, highest `promise` first,
        until enough have passed. A pod waits only after all were asked.
        """
        return Verdict(unsettled=mask, promise=promise)

    def otherwise(self, other: Verdict) -> Verdict:
        """Like `&`, but a node that this verdict rejects is given none of the other's reasons."""
        if (rejected := self.rejected()) is None:
            return self & other
        rest = tuple(r._replace(mask=r.mask & ~rejected) for r in other.rejections)
        return self & other._replace(rejections=rest)

    def __and__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.rejections + other.rejections,
            either(self.fallback, other.fallback),
            either(self.unsettled, other.unsettled),
            self.promise if other.promise is None else other.promise,
        )

    def rejected(self) -> Mask | None:
        """The rejected nodes, or None if there is no rejection at all."""
        mask = None
        for rejection in self.rejections:
            mask = either(mask, rejection.mask)
        return mask


def either(a: Mask | None, b: Mask | None) -> Mask | None:
    return b if a is None else a if b is None else a | b


ALL_PASS = Verdict()
