"""NodeNUMAResource: picks a pod's CPUs and zones, on nodes whose daemon enforces the choice."""

from kscheduler_plugins.node_numa_resource.plugin import NodeNUMAResource

__all__ = ["NodeNUMAResource"]
