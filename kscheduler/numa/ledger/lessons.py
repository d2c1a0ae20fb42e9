"""What a kubelet's refusals have taught us about its node, so that no loop of failed pods arises.

After a refusal, like pods stay away for a delay that doubles each time. If the refusal was about
zones, they also wait for a change that could matter. Then one may try, and the rest follow only
once it is admitted.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from kscheduler.api.pod import Pod
from kscheduler.api.quantity import is_extended
from kscheduler.numa.kubelet.causes import SMT_ALIGNMENT, TOPOLOGY_AFFINITY, UNEXPECTED
from kscheduler.numa.kubelet.demand import Demand, demand_of
from kscheduler.numa.ledger.settings import MOST_THREADS
from kscheduler.numa.ledger.tenant import NEVER, Tenant

FIRST_DELAY = 5.0
LONGEST_DELAY = 3600.0  # Also how long a change is waited for: no lesson bars a node for good.
_MOST_LESSONS = 32

_THREADS = re.compile(r"cpus per core = (\d{1,2})\b", re.IGNORECASE | re.ASCII)
_ABOUT_A_DEVICE = re.compile(r"\bdevices?\b|rpc error", re.IGNORECASE)


class Lesson(NamedTuple):
    reason: str
    strikes: int
    tick: int
    at: float
    awaits_change: bool
    lagging: bool  # The report had yet to show pods that came before the refused one.
    delayed: bool = True
    lifted: bool = False  # It only lengthens the next delay.

    @property
    def deadline(self) -> float | None:
        if self.delayed:
            return self.at + min(LONGEST_DELAY, FIRST_DELAY * 2 ** min(self.strikes - 1, 16))
        return self.at + LONGEST_DELAY if self.awaits_change else None


Lessons = Mapping[Hashable, Lesson]  # By likeness.


def likenesses(demand: Demand) -> tuple[Hashable, ...]:
    """Its shape, and the devices that it asks for: a dead one fails pods of any shape."""
    devices = frozenset(filter(is_extended, demand.peak))
    return tuple((need.role, need.amounts) for need in demand.needs), devices


def _likenesses_of(pod: Pod) -> tuple[Hashable, ...]:
    return likenesses(demand) if (demand := demand_of(pod)) else (pod.footprint.key,)


def revealed_threads(pod: Pod) -> int:
    match = _THREADS.search(pod.status.message) if pod.status.reason == SMT_ALIGNMENT else None
    return int(match[1]) if match and int(match[1]) <= MOST_THREADS else 0


def after_refusal(
    lessons: Lessons, pod: Pod, tenant: Tenant, tick: int, now: float, *, lagging: bool
) -> Lessons:
    reason, keys = pod.status.reason, _likenesses_of(pod)
    sick = reason == UNEXPECTED and bool(_ABOUT_A_DEVICE.search(pod.status.message))
    about_zones = reason in (TOPOLOGY_AFFINITY, SMT_ALIGNMENT, UNEXPECTED) and not sick
    key = keys[-1] if sick and keys[-1] else keys[0]
    strikes = 1
    if earlier := lessons.get(key):
        # Neither a bind that was already in flight nor another scheduler's loop is our retry.
        retried = tenant.arrived > earlier.tick and bool(tenant.witnessed or tenant.placement)
        strikes = earlier.strikes + retried
    kept = [item for item in lessons.items() if item[0] != key][1 - _MOST_LESSONS :]
    return dict(kept) | {key: Lesson(reason, strikes, tick, now, about_zones, lagging)}


def after_change(lessons: Lessons, *, only_filled: bool = False) -> Lessons:
    """`only_filled`: no zone has more than before, as when a report just catches up."""
    return _each(
        lessons,
        lambda lesson: lesson._replace(
            awaits_change=lesson.awaits_change and only_filled and lesson.lagging
        ),
    )


def after_admission(lessons: Lessons, pod: Pod, tenant: Tenant) -> Lessons:
    lifted = {
        key: lesson._replace(delayed=False, awaits_change=False, lifted=True)
        for key in (_likenesses_of(pod) if lessons else ())
        if (lesson := lessons.get(key)) and tenant.arrived > lesson.tick
    }
    return {**lessons, **lifted} if lifted else lessons


def at_time(lessons: Lessons, now: float) -> Lessons:
    def aged(lesson: Lesson) -> Lesson:
        if lesson.deadline is None or lesson.deadline > now:
            return lesson
        awaits = lesson.awaits_change and now < lesson.at + LONGEST_DELAY
        return lesson._replace(delayed=False, awaits_change=awaits)

    return _each(lessons, aged)


def _each(lessons: Lessons, change: Callable[[Lesson], Lesson]) -> Lessons:
    return {key: change(lesson) for key, lesson in lessons.items()} if lessons else lessons


def objection(lessons: Lessons, pod: Pod, tenants: Iterable[Tenant]) -> str | None:
    """Why the pod must stay away from a node with these other pods, if it must."""
    unanswered = [t for t in tenants if t.demand and t.admitted == t.left == NEVER]
    for key in _likenesses_of(pod):
        if not (lesson := lessons.get(key)) or lesson.lifted:
            continue
        refused = f"had a kubelet that refused a like pod with {lesson.reason}"
        if lesson.awaits_change:
            return f"{refused}, and have not changed since"
        if lesson.delayed:
            return f"{refused}, and will be tried again after a delay"
        if any(t.arrived > lesson.tick and key in likenesses(t.demand) for t in unanswered):
            return f"{refused}, and are being tried with another"
    return None
