"""Changes in the cluster, as trackers, observers and queueing hints see them.

`POD` stands for the pods that hold room on a node:

| Action | Meaning                               | `old`              | `new`          |
| ------ | ------------------------------------- | ------------------ | -------------- |
| ADD    | we assumed it, or another bound it    | None               | the pod        |
| UPDATE | changed, or our bind is `confirmed`   | as it was          | the pod        |
| DELETE | it finished or was deleted            | None if never seen | its last state |
| DELETE | we gave up binding it                 | the assumed pod    | None           |
| PURGE  | a finished pod's object was deleted   | the pod            | None           |

`PENDING_POD` stands for the pods of our profiles that the server does not show as bound.
For every other kind, an object that cannot be decoded appears as `Malformed`.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from kscheduler.api.meta import Kind, Malformed, Object
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.framework.node_info import MemoryKey, NodeInfo

M = TypeVar("M")

PENDING_POD = Kind("Pod", Pod, "pods", namespaced=True)


class Action(Enum):
    ADD = auto()
    UPDATE = auto()
    DELETE = auto()
    PURGE = auto()
    TIMER = auto()  # Of kind NODE: a tracker's deadline, or `Handle.wake`.


class Change(NamedTuple):
    kind: Kind[Any]
    action: Action
    old: Any = None
    new: Any = None
    node: NodeInfo | None = None  # The node concerned, with the change applied.
    confirmed: bool = False

    @property
    def subject(self) -> Any:
        """The object that changed, in its latest known state."""
        return self.new or self.old

    @property
    def before(self) -> Any:
        """The object before the change; None if there was none, or it was malformed."""
        return None if isinstance(self.old, Malformed) else self.old

    @property
    def after(self) -> Any:
        """The object after the change; None if it is gone or malformed."""
        gone = self.action in (Action.DELETE, Action.PURGE) or isinstance(self.new, Malformed)
        return None if gone else self.new


Helps = bool | Callable[[Pod], bool]


def _always(change: Change) -> Helps:
    return True


class Hint(NamedTuple):
    """A change that may help a pod which this plugin refused.

    `helps` is asked once for each change. It answers for all pods, or returns a function that is
    asked about each; of pods that have the same `Plugin.signature`, about one.
    """

    kind: Kind[Any]
    actions: tuple[Action, ...]
    helps: Callable[[Change], Helps] = _always


class Tracker(MemoryKey[M]):
    """Remembers, for each node, what its objects no longer show. One serves all profiles.

    The memory is an immutable value, read with `NodeInfo.memory`. At the start, a tracker sees
    the Node, then its pods in binding order, then the objects that are named after it.
    """

    def observe(self, memory: M, change: Change, node: NodeInfo, now: float) -> M:
        """The memory after a change to the Node, its pods or an object named after it."""
        return memory

    def read_ahead(self, obj: Object, node: Node | None) -> None:
        """At the start, while a list is still awaited: `observe` may later be shown this object.

        It can derive what it will need, and keep that on the object. A pod comes without its Node.
        """

    def awaits_binds(self, memory: M) -> bool:
        """Whether what is computed from this memory may change when an assumed pod is confirmed.

        If not, a pod that is bound just as it was assumed leaves columns, derived values and shared
        answers as they are.
        """
        return True

    def deadline(self, memory: M) -> float | None:
        """When to be shown a TIMER change, in seconds since the epoch."""
        return None
