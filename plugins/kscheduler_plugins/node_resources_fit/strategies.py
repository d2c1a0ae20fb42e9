"""The three ways to score a node by how full it would be."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from kscheduler.api.meta import Part
from kscheduler.framework import (
    CPU_AND_MEMORY,
    MAX_SCORE,
    Ints,
    NodeInfo,
    ResourceUsage,
    Scored,
    WeightedResource,
    check_weights,
    weighted_mean,
)

_MAX_SHAPE_SCORE = 10


class ShapePoint(Part, frozen=True):
    utilization: int = 0
    score: int = 0


class Ratio(Part, frozen=True):
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        if not self.shape:
            raise ValueError("shape needs at least one point")
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("the points of shape must be in increasing order of utilization")
        for point in self.shape:
            if not (0 <= point.utilization <= 100 and 0 <= point.score <= _MAX_SHAPE_SCORE):
                raise ValueError("a point of shape has a utilization of 0-100 and a score of 0-10")

    def table(self) -> Ints:
        """The score for each whole percentage of use."""
        scale = MAX_SCORE // _MAX_SHAPE_SCORE
        table = np.full(101, self.shape[-1].score * scale)
        table[: self.shape[0].utilization] = self.shape[0].score * scale
        for a, b in pairwise(self.shape):
            run = b.utilization - a.utilization
            rise = (b.score - a.score) * scale * np.arange(run)
            table[a.utilization : b.utilization] = a.score * scale + np.trunc(rise / run)
        return table


class ScoringStrategy(Part, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        check_weights(self.resources)
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError("the type RequestedToCapacityRatio needs requestedToCapacityRatio")


def least_allocated(usages: list[ResourceUsage], size: int) -> Ints:
    return weighted_mean([(u.percent(u.allocatable - u.used), u.weight) for u in usages], size)


def most_allocated(usages: list[ResourceUsage], size: int) -> Ints:
    return weighted_mean([(u.percent(u.used), u.weight) for u in usages], size)


def allocated(resources: list[Scored], nodes: Sequence[NodeInfo], *, most: bool) -> Ints:
    """`least_allocated` or `most_allocated`, for a few nodes."""
    totals, weights = [0] * len(nodes), [0] * len(nodes)
    for resource in resources:
        weight = resource.weight
        for at, (allocatable, used) in enumerate(resource.on_few(nodes)):
            if allocatable:
                part = used if most else allocatable - used
                totals[at] += part * MAX_SCORE // allocatable * weight
                weights[at] += weight
    return np.array([total // (weight or 1) for total, weight in zip(totals, weights, strict=True)])


def by_shape(table: Ints, usages: list[ResourceUsage], size: int) -> Ints:
    """A resource that scores 0 is left out of the mean, which is rounded, as in kube-scheduler."""
    total, weights = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for usage in usages:
        scores = table[usage.percent(usage.used)]
        total += scores * usage.weight
        weights += (scores > 0) * usage.weight
    mean: Ints = (2 * total + weights) // np.maximum(2 * weights, 1)
    return mean
