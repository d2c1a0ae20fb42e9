"""Rules that scoring plugins share."""

import numpy as np

from kscheduler.api.meta import Part
from kscheduler.framework.arrays import Ints

MAX_SCORE = 100


class WeightedResource(Part, frozen=True):
    """An entry of a plugin's `resources` argument."""

    name: str
    weight: int = 1


def scale_to_highest(scores: Ints, *, reverse: bool = False) -> Ints:
    """The highest becomes MAX_SCORE; with `reverse`, 0."""
    highest = scores.max()
    scaled = scores * MAX_SCORE // highest if highest > 0 else np.zeros_like(scores)
    return MAX_SCORE - scaled if reverse else scaled
