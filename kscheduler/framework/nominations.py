"""Whether a pod's nomination is still being made good."""

from kscheduler.api.meta import seconds
from kscheduler.api.pod import Pod
from kscheduler.framework.handle import Handle

_STUCK_AFTER = 60  # Seconds past the end of a grace period.


def awaits_room(handle: Handle, pod: Pod) -> bool:
    """Whether victims are still leaving its nominated node, or their room is not yet reported."""
    name = handle.nominated_node(pod)
    node = handle.nodes.find(name) if name else None
    return node is not None and (
        any(other.priority < pod.priority and _leaving(other, handle.now()) for other in node.pods)
        or handle.departures_pending(node)
    )


def _leaving(pod: Pod, now: float) -> bool:
    """A victim that was terminating already is not marked as preempted."""
    due = pod.metadata.deletion_timestamp
    return due is not None and (pod.preempted or now < seconds(due) + _STUCK_AFTER)
