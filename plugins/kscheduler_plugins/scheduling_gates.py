from collections.abc import Iterable

from kscheduler.api.pod import Pod
from kscheduler.framework import Hint, PreEnqueuePlugin, Status


class SchedulingGates(PreEnqueuePlugin):
    """Keeps a pod out of the queue until its last gate is lifted."""

    def hints(self) -> Iterable[Hint]:
        return ()  # Only a change to the pod itself helps, and that always counts.

    def pre_enqueue(self, pod: Pod) -> Status:
        if gates := pod.spec.scheduling_gates:
            names = " ".join(gate.name for gate in gates)
            return Status.unresolvable(f"waiting for scheduling gates: [{names}]")
        return Status.success()
