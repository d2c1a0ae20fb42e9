"""What the queue remembers of a pod."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from kscheduler.api.pod import Pod
from kscheduler.framework.plugin import Plugin

# The plugins that refused a pod, each with what the pod shares with others that it refused.
# The key None stands for no plugin in particular, so that any change may help.
Blockers = Mapping[Plugin | None, Hashable]


@dataclass(slots=True, eq=False)
class Entry:
    pod: Pod
    first_queued_at: float
    queued_at: float  # Its arrival, or its last failure.
    attempts: int = 0
    refusals: int = 0
    errors: int = 0  # In a row.
    backoff_until: float = 0
    gate: str = ""  # Why PreEnqueue holds it, if it does.
    held: bool = False  # While its victims are being evicted.
    popped_at_change: int | None = None  # Set while an attempt is under way.
    stale: bool = False  # It changed during that attempt.
    parked_at_change: int = 0
    # While it is assumed: pods parked before this change were never kept out by it.
    in_the_way_since: int = 0
