from kscheduler.api.pod import Pod
from kscheduler.framework import BindPlugin, CycleState, NodeInfo, Status


class DefaultBinder(BindPlugin):
    """Posts the Binding, with the annotations that other plugins want on the pod."""

    async def bind(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status:
        await self.handle.client.bind(pod, node.name, state.annotations)
        return Status.success()
