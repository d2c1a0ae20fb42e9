"""Chooses the node for a preemptor, and then one for each of its companions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kscheduler.api.pod import Pod
from kscheduler.framework import Handle, NodeInfo, Nodes
from kscheduler_plugins.default_preemption.bounds import Prospects, Totals
from kscheduler_plugins.default_preemption.cost import FREE, Budgets, Cost
from kscheduler_plugins.default_preemption.victims import (
    Choice,
    Preemptor,
    VictimSearch,
    may_be_aligned,
)

_EXTRA_CHECKS_PER_NODE = 40


class Effort(NamedTuple):
    """How long a search goes on. A check is one question to the filters."""

    nodes: int  # Once a node is known to work: how many more to try.
    checks: float  # The same, among nodes that could at best tie on the victims' top priority.
    extra_checks: int  # For nodes that fail with all their lower pods gone.
    in_vain: float  # The checks after which a search that has found nothing is put off.


@dataclass
class _Share:
    """The part of a plan that falls on one node."""

    members: list[Preemptor] = field(default_factory=list)
    victims: list[Pod] = field(default_factory=list)


class Plan:
    def __init__(
        self, handle: Handle, budgets: Budgets, totals: Totals, await_reports: bool
    ) -> None:
        self._handle, self._budgets, self._await_reports = handle, budgets, await_reports
        self._shares: dict[int, _Share] = {}
        self.size = 1  # How many pods need a place.
        self.places: list[tuple[Pod, NodeInfo]] = []
        self.totals = totals  # Of the first pod.
        self.put_off = False  # Whether the search stopped with nodes left to try.
        self.hopeless: list[int] = []  # The rows where no set of victims worked.
        self.unreported: set[int] = set()  # The rows passed over since a report is due.

    @property
    def complete(self) -> bool:
        return len(self.places) == self.size

    @property
    def victims(self) -> tuple[Pod, ...]:
        return tuple(pod for share in self._shares.values() for pod in share.victims)

    def place(self, preemptor: Preemptor, prospects: Prospects, effort: Effort) -> bool:
        """Add the pod on the cheapest node. The others that work go back among the prospects."""
        found = sorted(self._search(preemptor, prospects, effort), key=lambda each: each[1].cost)
        if not found:
            return False
        (row, choice), *others = found
        for other, unused in others:
            prospects.put_back(unused.cost, other)
        prospects.put_back(FREE, row)  # The victims may leave room for another member.
        share = self._shares.setdefault(row, _Share())
        share.members.append(preemptor)
        share.victims += choice.victims
        self._budgets.spend(choice.victims)
        self.places.append((preemptor.pod, self._handle.nodes[row]))
        return True

    def _search(
        self, preemptor: Preemptor, prospects: Prospects, effort: Effort
    ) -> list[tuple[int, Choice]]:
        found: list[tuple[int, Choice]] = []
        best: Cost | None = None
        nodes, checks, extra_checks, in_vain = effort
        while prospect := prospects.pop():
            if not best and in_vain <= 0:
                self.put_off = True
                break
            bound, row = prospect
            at_best_a_tie = best is not None and bound.top_priority >= best.top_priority
            tired = (best is not None and nodes <= 0) or (at_best_a_tie and checks <= 0)
            if best and (bound >= best or (tired and not best.violations)):
                prospects.put_back(bound, row)
                break
            search = VictimSearch(self._handle, preemptor, self._view(row), self._budgets)
            if tired and search.estimate().violations:
                continue  # From here on, only a node that breaks no budget is worth a check.
            choice = self._choose(preemptor, row, search, min(extra_checks, _EXTRA_CHECKS_PER_NODE))
            if best:
                nodes, checks = nodes - 1, checks - search.checks
            if choice:
                found.append((row, choice))
                best = min(best or choice.cost, choice.cost)
            else:
                extra_checks, in_vain = extra_checks - search.checks, in_vain - search.checks
        return found

    def _choose(
        self, preemptor: Preemptor, row: int, search: VictimSearch, extra_checks: int
    ) -> Choice | None:
        node = self._handle.nodes[row]
        choice = search.choose(extra_checks)
        if choice is None:
            self.hopeless.append(row)
        elif choice.victims and may_be_aligned(preemptor.pod, node):
            if self._await_reports and self._handle.departures_pending(node):
                self.unreported.add(row)
                return None
            if not self._still_fit(row, choice.victims):
                return None
        return choice

    def _view(self, row: int) -> Nodes:
        share = self._shares.get(row, _Share())
        return self._handle.nodes.what_if(row, [each.pod for each in share.members], share.victims)

    def _still_fit(self, row: int, victims: tuple[Pod, ...]) -> bool:
        """Whether the members planned onto the node would be admitted with these gone as well."""
        share = self._shares.get(row, _Share())
        view = self._handle.nodes.what_if(row, remove=(*share.victims, *victims))
        for member in share.members:
            if not self._handle.check(member.state, member.pod, view).ok:
                return False
            view = view.what_if(0, add=[member.pod])
        return True
