"""Places a pod where its volumes are or can be made, and has its claims bound before it is."""

from kscheduler_plugins.volume_binding.plugin import VolumeBinding

__all__ = ["VolumeBinding"]
