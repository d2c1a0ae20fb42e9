"""Merges a profile's plugin lists with the defaults, in kube-scheduler's order.

The rules are those of mergePluginSet in pkg/scheduler/apis/config/v1/default_plugins.go, and of
expandMultiPointPlugins in pkg/scheduler/framework/runtime/framework.go.
"""

from collections.abc import Sequence

from kscheduler.config.names import DEFAULT_PLUGINS
from kscheduler.config.schema import Entry, PluginSet


def with_defaults(multi_point: PluginSet) -> list[Entry]:
    """A default that is enabled again keeps its place, and takes the new entry's weight."""
    kept = {entry.name: entry for entry in DEFAULT_PLUGINS if not multi_point.disables(entry.name)}
    return list((kept | {entry.name: entry for entry in multi_point.enabled}).values())


def at_point(point: PluginSet, multi_point: Sequence[Entry]) -> list[Entry]:
    """A point's plugins, given the multiPoint plugins that implement it.

    First come those that both lists name, then the rest of multiPoint, then the point's own.
    """
    inherited = {entry.name: entry for entry in multi_point if not point.disables(entry.name)}
    own = {entry.name for entry in point.enabled}
    return [
        *(entry for entry in point.enabled if entry.name in inherited),
        *(entry for entry in inherited.values() if entry.name not in own),
        *(entry for entry in point.enabled if entry.name not in inherited),
    ]
