"""The LeastAllocated and MostAllocated formulas, for many nodes or zone sets at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscheduler.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, Amounts

Numbers = NDArray[np.int64]

_ALWAYS_RATED = (CPU, MEMORY, EPHEMERAL_STORAGE)


class Strategy(NamedTuple):
    pack: bool = False  # MostAllocated
    weights: tuple[tuple[str, int], ...] = ((CPU, 1), (MEMORY, 1))

    def rate(self, requests: Amounts, usage: Callable[[str], tuple[Numbers, Numbers]]) -> Numbers:
        """From 0 to 100. `usage` gives a resource's capacity, and what is used without the pod."""
        total = weights = np.zeros(1, np.int64)
        for name, weight in self.weights:
            capacity, used = usage(name)
            used = np.minimum(used + requests.get(name, 0), capacity)
            counted = weight if name in _ALWAYS_RATED or requests.get(name) else 0
            part = used if self.pack else capacity - used
            total = total + part * 100 // np.maximum(capacity, 1) * counted
            weights = weights + (capacity > 0) * counted
        return total // np.maximum(weights, 1)
