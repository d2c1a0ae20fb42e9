"""Whether a pod's nomination is still being made good."""

from kscheduler.api.pod import Pod
from kscheduler.framework.handle import Handle


def awaits_room(handle: Handle, pod: Pod) -> bool:
    """Whether victims are still leaving its nominated node, or their room is not yet reported."""
    name = handle.nominated_node(pod)
    node = handle.nodes.find(name) if name else None
    return node is not None and (
        any(other.priority < pod.priority and other.preempted for other in node.pods)
        or handle.departures_pending(node)
    )
