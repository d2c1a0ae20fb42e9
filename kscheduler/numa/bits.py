"""Sets of small integers (CPU ids, zone positions) as bit masks, as the kubelet keeps zone sets."""

from collections.abc import Iterable
from functools import lru_cache


def mask_of(numbers: Iterable[int]) -> int:
    mask = 0
    for number in numbers:
        mask |= 1 << number
    return mask


@lru_cache(maxsize=4096)
def members(mask: int) -> tuple[int, ...]:
    """The numbers in a mask, ascending."""
    return tuple(number for number in range(mask.bit_length()) if mask >> number & 1)
