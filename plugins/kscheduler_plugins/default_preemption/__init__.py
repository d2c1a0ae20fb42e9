"""Evicts pods of lower priority, but only a set whose leaving lets the pod run.

It knows nothing of zones itself. It asks the profile's filters about a node as it would be without
the victims, and the NUMA filters answer for every zone that those may be in.
"""

from kscheduler_plugins.default_preemption.plugin import DefaultPreemption

__all__ = ["DefaultPreemption"]
