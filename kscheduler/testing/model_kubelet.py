"""One kubelet's books, kept by our model of it. No I/O."""

from typing import NamedTuple

from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, PODS
from kscheduler.api.topology import Topology
from kscheduler.numa.bits import mask_of, members
from kscheduler.numa.kubelet import causes
from kscheduler.numa.kubelet.admission import Placement, admit
from kscheduler.numa.kubelet.demand import demand_of
from kscheduler.numa.kubelet.holding import EMPTY, Block, Holding, charge, release
from kscheduler.numa.kubelet.node import Kubelet, State
from kscheduler.numa.ledger.reading import read_report
from kscheduler.numa.ledger.report import Report
from kscheduler.numa.ledger.settings import stated


class Rejection(NamedTuple):
    reason: str
    message: str


class ModelKubelet:
    """What the topology shows as taken at the start stays taken. Init containers end at once."""

    def __init__(self, node: Node, topology: Topology | None) -> None:
        self.pods: dict[str, Pod] = {}  # Those that it runs, by UID.
        self._node = node
        self._holdings: dict[str, Holding] = {}
        self.report = report = topology and read_report(topology, stated(node))
        self._state = _opening(report) if report else State((), 0, (), ())

    def admit(self, pod: Pod) -> Rejection | None:
        for name, wanted in {**pod.requests, PODS: 1}.items():
            used = sum({**other.requests, PODS: 1}.get(name, 0) for other in self.pods.values())
            if used + wanted > self._node.allocatable.get(name, 0):
                return Rejection(f"OutOf{name}", f"Node didn't have enough resource: {name}")
        holding = EMPTY
        if self.report:
            kubelet = self.report.kubelet
            outcome = admit(kubelet, self._state, demand_of(pod))
            if not isinstance(outcome, Placement):
                return Rejection(outcome.reason, _message(kubelet, outcome))
            holding, passing = outcome.holding.after(len(pod.spec.init_containers))
            self._state = release(kubelet, outcome.state, passing)
        self.pods[pod.uid], self._holdings[pod.uid] = pod, holding
        return None

    def remove(self, uid: str) -> None:
        del self.pods[uid]
        holding = self._holdings.pop(uid)
        if self.report:
            self._state = release(self.report.kubelet, self._state, holding)

    def zones(self, uid: str) -> tuple[int, ...]:
        kubelet = self.report and self.report.kubelet
        return kubelet.ids(self._holdings[uid].zones(kubelet)) if kubelet else ()

    def available(self) -> dict[tuple[int, str], int]:
        """By zone and resource, as an exporter sees it: blind to what init containers left held."""
        if not self.report:
            return {}
        kubelet, state = self.report.kubelet, self._state
        for holding in self._holdings.values():
            state = release(kubelet, state, Holding(holding.leftovers))
        return {
            (zone, supply.name): free[position]
            for supply, free in zip(kubelet.supplies, state.free, strict=True)
            for position, zone in enumerate(kubelet.zones)
        }


def _opening(report: Report) -> State:
    if report.books:
        return report.books
    kubelet, state = report.kubelet, report.kubelet.empty
    for index, used in enumerate(report.used):
        taken = Holding(((index, used),))
        if index in kubelet.kinds:
            taken = Holding(blocks=tuple(Block(index, 1 << z, n) for z, n in enumerate(used) if n))
        elif kubelet.supplies[index].name == CPU:
            pools = zip(kubelet.zone_cpus, used, strict=True)
            cpus = (cpu for own, n in pools for cpu in members(own & state.cpus)[:n])
            taken = taken._replace(cpus=mask_of(cpus))
        state = charge(kubelet, state, taken)
    return state


def _message(kubelet: Kubelet, refusal: causes.Refusal) -> str:
    """Schedulers read the threads per core from this one, so it has the kubelet's own words."""
    if refusal.cause is causes.Cause.PART_OF_CORE:
        wanted, threads = refusal.wants[0].amount, kubelet.layout.threads_per_core
        return (
            f"SMT Alignment Error: requested {wanted} cpus not multiple cpus per core = {threads}"
        )
    return causes.detail(kubelet, refusal)
