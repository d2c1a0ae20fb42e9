"""The formulas of scoring strategies, for many nodes or zone sets at once."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscheduler.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY

Numbers = NDArray[np.int64]
Usage = Callable[[str], tuple[Numbers, Numbers]]

_ALWAYS_RATED = (CPU, MEMORY, EPHEMERAL_STORAGE)


class Strategy(NamedTuple):
    pack: bool = False  # MostAllocated
    weights: tuple[tuple[str, int], ...] = ((CPU, 1), (MEMORY, 1))

    def rate(self, requests: Mapping[str, int | Numbers], usage: Usage) -> Numbers:
        """From 0 to 100. `usage` gives a resource's capacity, and what is used without the pod."""
        total = weights = np.zeros(1, np.int64)
        for name, weight in self.weights:
            capacity, used = usage(name)
            used = np.minimum(used + requests.get(name, 0), capacity)
            counted = weight if name in _ALWAYS_RATED or requests.get(name) else 0
            part = used if self.pack else capacity - used
            total = total + _quotient(part * 100, capacity) * counted
            weights = weights + (capacity > 0) * counted
        return _quotient(total, weights)

    def balance(self, requests: Mapping[str, int], usage: Usage) -> Numbers:
        """100 where equal shares of all the resources would be in use."""
        shares = []
        for name, _ in self.weights:
            capacity, used = usage(name)
            shares.append(np.minimum((used + requests.get(name, 0)) / np.maximum(capacity, 1), 1))
        scores: Numbers = ((1 - np.std(shares, axis=0)) * 100).astype(np.int64)
        return scores


def _quotient(dividend: Numbers, divisor: Numbers) -> Numbers:
    """Rounded down. Floats divide several times faster, and as exactly up to 64 TiB."""
    return (dividend / np.maximum(divisor, 1)).astype(np.int64)
