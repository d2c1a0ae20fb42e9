"""Shows on a pod which node it has, while it waits at Permit or PreBind.

An autoscaler cannot see our reservations, and might remove the node as empty. kube-scheduler sets
`status.nominatedNodeName` for this reason from 1.35 on. Here a pod must have waited a while,
since most waits are too short to be worth a write.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from kscheduler.cache.timers import Timers
from kscheduler.scheduler.attempt import Reservation
from kscheduler.scheduler.conditions import Conditions

WAIT_SECONDS = 1.0


class Expectations:
    def __init__(self, timers: Timers, conditions: Conditions) -> None:
        self._timers, self._conditions = timers, conditions

    def begin(self, reservation: Reservation) -> None:
        at = self._timers.now() + WAIT_SECONDS
        self._timers.set(reservation, at, partial(self._show, reservation))

    def end(self, reservation: Reservation) -> None:
        self._timers.cancel(reservation)

    def during(self, reservation: Reservation) -> Callable[[], None]:
        """Begins only if the caller's task has to wait, as few do. Returns what ends it."""
        soon = asyncio.get_running_loop().call_soon(self.begin, reservation)

        def end() -> None:
            soon.cancel()
            self.end(reservation)

        return end

    def _show(self, reservation: Reservation) -> None:
        pod, node = reservation.attempt.entry.pod, reservation.node
        if pod.uid in node.assumed:
            shown = self._conditions.current(pod)
            self._conditions.set(pod, shown._replace(nominated_node=node.name))
