"""The members of one PodGroup, and how its attempts have gone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from kscheduler.api.pod import Pod


@dataclass(eq=False)
class Gang:
    """Members are keyed by UID. Those that are gated, terminating or finished do not count."""

    key: str
    pending: dict[str, Pod] = field(default_factory=dict)  # Not shown as bound by the server.
    placed: set[str] = field(default_factory=set)  # Bound, or assumed.
    unplaced: dict[str, Pod] = field(default_factory=dict)  # Pending, and not placed.
    refused: dict[str, Pod] = field(default_factory=dict)  # Unplaced, and tried in this round.
    mustered: bool = False  # Whether this round has called the members to the active queue.
    failure: str = ""  # Why the last round failed, until the next begins.
    failed_at: float = 0
    not_before: float = 0  # When the next round may begin.
    interruptions: int = 0  # The rounds that were cut short while members waited.

    @property
    def size(self) -> int:
        return len(self.placed) + len(self.unplaced)

    def set_pending(self, uid: str, pod: Pod | None) -> None:
        if pod is None or pod.terminating or pod.spec.scheduling_gates:
            self.pending.pop(uid, None)
        else:
            self.pending[uid] = pod
        self._refile(uid)

    def set_placed(self, uid: str, placed: bool) -> None:
        if placed:
            self.placed.add(uid)
        else:
            self.placed.discard(uid)
        self._refile(uid)

    def begin_round(self) -> None:
        self.failure, self.mustered = "", False
        self.refused.clear()

    def companions(self, pod: Pod, count: int) -> Sequence[Pod]:
        """That many other unplaced members, with those last that were refused already."""
        others = (other for uid, other in self.unplaced.items() if uid != pod.uid)
        return tuple(islice(sorted(others, key=lambda other: other.uid in self.refused), count))

    def _refile(self, uid: str) -> None:
        if uid in self.pending and uid not in self.placed:
            self.unplaced[uid] = self.pending[uid]
        else:
            self.unplaced.pop(uid, None)
            self.refused.pop(uid, None)
