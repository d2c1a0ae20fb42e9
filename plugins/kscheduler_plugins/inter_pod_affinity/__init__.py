"""Keeps pods near, or away from, other pods."""

from kscheduler_plugins.inter_pod_affinity.plugin import InterPodAffinity

__all__ = ["InterPodAffinity"]
