"""Gang scheduling: no member of a PodGroup is bound until enough of them have a place."""

from kscheduler_plugins.coscheduling.plugin import Coscheduling

__all__ = ["Coscheduling"]
