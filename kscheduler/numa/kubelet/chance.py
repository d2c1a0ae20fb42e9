"""The kubelet picks devices at random, so one admission can have several outcomes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from kscheduler.numa.kubelet.node import Counts

T = TypeVar("T")

MOST_OUTCOMES = 64


class Chance:
    """Decides what the kubelet's rules leave open. This one takes the lowest zones."""

    guessing = False  # Whether to consult `hint`.

    def pick(self, container: str, resource: str, pool: Counts, count: int) -> Counts:
        """How many of `count` devices come from each pool."""
        return self.choose(splits(pool, count))

    def hint(self, container: str, preferred: Iterable[int]) -> int:
        """Stands in for the merge, to learn where a pod admitted long ago could be."""
        return self.choose(iter(preferred))

    def choose(self, options: Iterator[T]) -> T:
        return next(options)


LOWEST = Chance()


class Odometer(Chance):
    """Goes through all the decisions of a procedure that is run again and again."""

    def __init__(self) -> None:
        self._wheels: list[list[int]] = []  # For each decision: the choice, and how many there are.
        self._turn = 0

    def choose(self, options: Iterator[T]) -> T:
        listed = list(islice(options, MOST_OUTCOMES + 1))
        if self._turn == len(self._wheels):
            self._wheels.append([0, len(listed)])
        self._turn += 1
        return listed[self._wheels[self._turn - 1][0]]

    def each(self, procedure: Callable[[], T]) -> Iterator[T]:
        """Its results, the lowest choices first."""
        yield procedure()
        while self._advance():
            yield procedure()

    def run(self, procedure: Callable[[], T]) -> list[T]:
        """More than MOST_OUTCOMES results means: not all."""
        return list(islice(self.each(procedure), MOST_OUTCOMES + 1))

    def _advance(self) -> bool:
        self._turn = 0
        while self._wheels and self._wheels[-1][0] + 1 == self._wheels[-1][1]:
            self._wheels.pop()
        if self._wheels:
            self._wheels[-1][0] += 1
        return bool(self._wheels)


def splits(pool: Sequence[int], count: int) -> Iterator[Counts]:
    """Every way to take `count` from the pools, starting with the one that favours the first."""
    if not count:
        yield (0,) * len(pool)
    elif pool:
        for taken in range(min(pool[0], count), max(0, count - sum(pool[1:])) - 1, -1):
            for rest in splits(pool[1:], count - taken):
                yield (taken, *rest)
