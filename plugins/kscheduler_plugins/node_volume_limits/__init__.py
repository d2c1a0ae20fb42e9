"""Keeps each node within the number of volumes that its CSI drivers can attach."""

from kscheduler_plugins.node_volume_limits.plugin import NodeVolumeLimits

__all__ = ["NodeVolumeLimits"]
