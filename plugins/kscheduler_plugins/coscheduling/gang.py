"""The members of one PodGroup, and how its attempts have gone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from kscheduler.api.pod import Pod
from kscheduler.api.selectors import matches


@dataclass(eq=False)
class Gang:
    """Members are keyed by UID. Those that are gated, terminating or finished do not count."""

    key: str
    pending: dict[str, Pod] = field(default_factory=dict)  # Not shown as bound by the server.
    placed: set[str] = field(default_factory=set)  # Bound, or assumed.
    unplaced: dict[str, Pod] = field(default_factory=dict)  # Pending, and not placed.
    refused: dict[str, Pod] = field(default_factory=dict)  # Unplaced, and tried in this round.
    deferred: dict[str, Pod] = field(default_factory=dict)  # Unplaced, until a partner is placed.
    held: set[str] = field(default_factory=set)  # Pending for an unsupported feature, it seems.
    binding: set[str] = field(default_factory=set)  # Pending, and past Permit.
    dropped: set[str] = field(default_factory=set)  # Unplaced since their bind failed.
    mustered: bool = False  # Whether this round has called the members to the active queue.
    failure: str = ""  # Why the last round failed, until the next begins.
    failed_at: float = 0
    not_before: float = 0  # When the next round may begin.
    interruptions: int = 0  # The rounds that were cut short while members waited.
    setbacks: int = 0  # How often in a row binds have failed.
    bind_at: float = 0  # When they may be tried again.

    @property
    def size(self) -> int:
        return len(self.placed) + len(self.unplaced)

    @property
    def untried(self) -> int:
        return len(self.unplaced) - len(self.refused) - len(self.deferred)

    @property
    def partly_bound(self) -> bool:
        return any(uid not in self.pending for uid in self.placed)

    def set_pending(self, uid: str, pod: Pod | None) -> None:
        if pod is None or pod.terminating or pod.spec.scheduling_gates:
            self.pending.pop(uid, None)
            self.binding.discard(uid)
        else:
            self.pending[uid] = pod
            if (shown := pod.condition("PodScheduled")) and shown.reason == "UnsupportedFeature":
                self.held.add(uid)
        self._refile(uid)

    def set_placed(self, uid: str, placed: bool) -> None:
        if placed:
            self.placed.add(uid)
        else:
            self.placed.discard(uid)
            self.binding.discard(uid)
        self._refile(uid)

    def begin_round(self) -> None:
        self.failure, self.mustered = "", False
        self.refused.clear()

    def refuse(self, pod: Pod) -> None:
        self.deferred.pop(pod.uid, None)
        self.refused[pod.uid] = pod

    def defer(self, pod: Pod) -> bool:
        """Put a member off that found no node, if one that it must be near may yet get a place."""
        if not pod.spec.affinity.pod_affinity.required or is_partner(pod, of=pod):
            return False
        self.refused.pop(pod.uid, None)
        self.deferred[pod.uid] = pod
        hopeful = (other for uid, other in self.unplaced.items() if uid not in self.refused)
        return self.untried > 0 and any(is_partner(other, of=pod) for other in hopeful)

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
            self.deferred.pop(uid, None)
            self.dropped.discard(uid)
            self.held.discard(uid)


def is_partner(other: Pod, *, of: Pod) -> bool:
    """Whether it has the labels that the pod's required affinity asks for."""
    selectors = (term.label_selector for term in of.spec.affinity.pod_affinity.required)
    return all(each and matches(each.selector, other.labels) for each in selectors)
