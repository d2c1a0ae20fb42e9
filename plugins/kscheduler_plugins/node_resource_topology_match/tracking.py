"""Keeps each node's History, and derives its ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from msgspec.structs import replace
from prometheus_client import Counter

from kscheduler.api.meta import Malformed, Object
from kscheduler.api.node import NODE, Node
from kscheduler.api.pod import POD, Pod
from kscheduler.api.steering import Handshake
from kscheduler.api.topology import TOPOLOGY, Topology
from kscheduler.framework import Action, Change, NodeInfo, Tracker
from kscheduler.numa.kubelet.causes import SMT_ALIGNMENT, TOPOLOGY_AFFINITY, UNEXPECTED
from kscheduler.numa.kubelet.demand import demand_of
from kscheduler.numa.ledger import baseline
from kscheduler.numa.ledger import history as events
from kscheduler.numa.ledger.cache import DerivationCache
from kscheduler.numa.ledger.derivation import Ledger, derive, trail_of
from kscheduler.numa.ledger.history import History, Reading
from kscheduler.numa.ledger.memory_trail import MemoryTrail

_REFUSALS = Counter(
    "kscheduler_kubelet_refusals_total", "Bound pods that a kubelet refused.", ["reason"]
)


@dataclass(slots=True)
class _Derived:
    """What is kept of the ledgers that were derived from one report."""

    former_digest: int | None = None  # Of the last ledger of the report before.
    digest: int | None = None
    cache: DerivationCache = field(default_factory=DerivationCache)


_DERIVED: WeakKeyDictionary[Reading, _Derived] = WeakKeyDictionary()


def _derived(history: History) -> _Derived:
    if not history.reading:
        return _Derived()
    return _DERIVED.get(history.reading) or _DERIVED.setdefault(history.reading, _Derived())


class HistoryTracker(Tracker[History]):
    def observe(self, memory: History, change: Change, node: NodeInfo, now: float) -> History:
        if change.kind is POD:
            after = _pod_changed(memory, change, node, now)
            _count_refusal(memory, after, change)
            return after
        if change.kind is TOPOLOGY:
            trail = trail_of(memory, list(node.assumed.values()), _derived(memory).cache)
            after = events.report_seen(
                replace(memory, memory_trail=trail), node.node, change.new, now
            )
            _derived(after).former_digest = _derived(memory).digest
            return after
        if change.action is Action.TIMER:
            return events.time_passed(memory, node.node, now)
        if change.kind is NODE and change.new and not isinstance(change.new, Malformed):
            return events.node_seen(memory, change.new)
        return memory

    def read_ahead(self, obj: Object, node: Node | None) -> None:
        if isinstance(obj, Pod):
            demand_of(obj)
        elif isinstance(obj, Topology) and node:
            report = events.read_ahead(obj, node)
            if report and not report.state:
                baseline.anonymous(report, MemoryTrail())

    def awaits_binds(self, memory: History) -> bool:
        return memory.overdue

    def deadline(self, memory: History) -> float | None:
        return memory.deadline


def _pod_changed(memory: History, change: Change, node: NodeInfo, now: float) -> History:
    pod = change.new
    if change.action is Action.PURGE:
        return events.pod_purged(memory, change.old, now)
    if pod is None:
        return events.bind_abandoned(memory, change.old)
    if change.action is Action.DELETE:
        lingers, seen = pod.uid in node.finished, change.old is not None
        return events.pod_left(memory, node.node, pod, now, lingers=lingers, witnessed=seen)
    if pod.uid in node.assumed:
        return events.pod_assumed(memory, node.node, pod, now)
    return events.pod_seen(memory, node.node, pod, now, witnessed=change.confirmed)


def _count_refusal(before: History, after: History, change: Change) -> None:
    """Here, since there is one tracker and a plugin for each profile."""
    pod = change.new
    if change.action is Action.DELETE and change.old and after.refusals > before.refusals:
        reason = pod.status.reason
        known = reason in (TOPOLOGY_AFFINITY, SMT_ALIGNMENT, UNEXPECTED)
        _REFUSALS.labels(
            reason if known else "OutOf" if reason.startswith("OutOf") else "other"
        ).inc()


HISTORY = HistoryTracker(History())


def ledger_of(node: NodeInfo) -> Ledger | None:
    """None if the node has no usable report."""
    return node.derived(_derive)


def _derive(node: NodeInfo) -> Ledger | None:
    history, assumed = node.memory(HISTORY), list(node.actual.assumed.values())
    derived = _derived(history)
    ledger = derive(history, assumed, node.evicted, node.supposed, derived.cache)
    if ledger and not (node.evicted or node.supposed):
        derived.digest = _digest(ledger)
    return ledger


def _digest(ledger: Ledger) -> int:
    handshake = ledger.report.handshake
    return hash((ledger.digest, handshake.available)) if handshake else ledger.digest


def handshake_on(node: NodeInfo) -> Handshake | None:
    """None unless the Node lists tokens: an agent from before steering leaves old messages be."""
    report = node.memory(HISTORY).report
    return report.handshake if report and node.node.tokens is not None else None


def ledger_with(node: NodeInfo, assumed: Sequence[Pod], added: Sequence[Pod] = ()) -> Ledger | None:
    """The ledger if only these pods were being bound to the node, and then those were added."""
    history = node.memory(HISTORY)
    return derive(history, assumed, (), added, _derived(history).cache)


def report_is_news(node: NodeInfo) -> bool:
    """Whether the last report made the ledger predict anything other than it did."""
    ledger = ledger_of(node)
    return not ledger or _digest(ledger) != _derived(node.memory(HISTORY)).former_digest


def fault_of(node: NodeInfo) -> str | None:
    """What is wrong with the node's topology object, if anything."""
    reading = node.memory(HISTORY).reading
    return reading.report if reading and isinstance(reading.report, str) else None
