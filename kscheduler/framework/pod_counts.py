"""Columns that count each node's pods."""

from collections.abc import Collection, Hashable
from functools import lru_cache
from typing import Any

from kscheduler.api.pod import Pod
from kscheduler.api.selectors import Selector, matches
from kscheduler.framework.columns import Column, PodIndex
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Nodes


@lru_cache(maxsize=1024)
def pods_under(index: PodIndex[Any], key: Hashable) -> Column:
    """How many times each node's pods are filed under this key."""
    return Column(
        lambda info: sum(own == key for pod in info.pods for own in index.keys(pod)),
        only=lambda nodes: nodes.cluster.index(index).get(key, ()),
    )


@lru_cache(maxsize=1024)
def pods_matching(
    selector: Selector, namespaces: frozenset[str] | None, with_terminating: bool = True
) -> Column:
    """How many of each node's pods match. `namespaces` is None for all of them."""

    def counts(pod: Pod) -> bool:
        metadata = pod.metadata
        return (
            (namespaces is None or metadata.namespace in namespaces)
            and matches(selector, metadata.labels)
            and (with_terminating or metadata.deletion_timestamp is None)
        )

    def candidates(nodes: Nodes) -> Collection[NodeInfo]:
        found: list[Collection[NodeInfo]] = [nodes.cluster]  # type: ignore[list-item]
        for requirement in selector:
            if requirement.operator == "In":
                index = nodes.cluster.index(_by_label(requirement.key))
                holders = [index.get(value, {}) for value in requirement.values]
                found.append(holders[0] if len(holders) == 1 else set().union(*holders))
        return min(found, key=len)

    return Column(lambda info: sum(map(counts, info.pods)), only=candidates)


@lru_cache(maxsize=256)
def _by_label(key: str) -> PodIndex[str]:
    return PodIndex(lambda pod: (pod.labels[key],) if key in pod.labels else ())
