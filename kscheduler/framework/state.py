"""What plugins note down during one attempt to place one pod."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kscheduler.api.pod import Pod
from kscheduler.framework.arrays import Mask

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class StateKey(Generic[T]):
    name: str


class CycleState:
    """Lives from PreFilter to PostBind. Filter must only read it, since what-ifs share it."""

    def __init__(self) -> None:
        # They travel in the Binding, and the assumed pod already has them.
        self.annotations: dict[str, str] = {}
        # The ids of the zones that the pod is expected to get on the chosen node.
        self.zones: tuple[int, ...] = ()
        # Whether its Bind call must wait for those of like pods to the same node.
        self.bind_in_order = False
        # Over the whole cluster: the nodes where a plugin other than the kubelet's picks zones.
        self.aligned_elsewhere: Mask | None = None
        # In a gang: lists the pending pods without which this one cannot run.
        self.companions: Callable[[], Sequence[Pod]] | None = None
        # Whether this is no attempt of the pod's own, but part of another pod's plan.
        self.on_behalf = False
        # The plugins whose PreFilter said that their Filter has nothing to do.
        self.skipped: set[str] = set()
        self._values: dict[StateKey[Any], Any] = {}

    def __setitem__(self, key: StateKey[T], value: T) -> None:
        self._values[key] = value

    def __getitem__(self, key: StateKey[T]) -> T:
        value: T = self._values[key]
        return value

    def get(self, key: StateKey[T]) -> T | None:
        return self._values.get(key)

    def mark_aligned(self, mask: Mask) -> None:
        """At PreFilter: this plugin aligns the pod on these nodes of the cluster."""
        self.aligned_elsewhere = (
            mask if self.aligned_elsewhere is None else self.aligned_elsewhere | mask
        )
