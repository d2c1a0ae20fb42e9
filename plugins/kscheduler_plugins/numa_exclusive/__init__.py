"""NUMAExclusive: Katalyst's dedicated and reclaimed pods, and which zones may be lent out."""

from kscheduler_plugins.numa_exclusive.plugin import NUMAExclusive

__all__ = ["NUMAExclusive"]
