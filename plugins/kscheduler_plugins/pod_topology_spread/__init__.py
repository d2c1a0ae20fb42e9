"""Spreads a group of pods evenly over zones, hosts or any other label of nodes."""

from kscheduler_plugins.pod_topology_spread.plugin import PodTopologySpread

__all__ = ["PodTopologySpread"]
