"""Whether one node is acceptable for one pod. The columns are a shortcut to these answers."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from kscheduler.api.alignment import PREFERRED, REQUIRED, SINGLE_ZONE, alignment_of
from kscheduler.api.meta import seconds
from kscheduler.api.node import Node
from kscheduler.api.pod import Pod
from kscheduler.api.quantity import CPU, ZONE_TOKEN, is_extended
from kscheduler.framework import NodeInfo, Status
from kscheduler.numa.kubelet import node as model
from kscheduler.numa.kubelet.admission import ideal_width, pins
from kscheduler.numa.kubelet.causes import Cause, Refusal, summary
from kscheduler.numa.kubelet.demand import Demand, demand_of
from kscheduler.numa.kubelet.holding import Holding
from kscheduler.numa.kubelet.node import Kubelet
from kscheduler.numa.ledger.derivation import Ledger
from kscheduler.numa.ledger.history import splits_cores
from kscheduler.numa.ledger.learnt_limits import objection
from kscheduler.numa.ledger.tracked_pod import track
from kscheduler_plugins.node_resource_topology_match.arguments import Arguments, Mode
from kscheduler_plugins.node_resource_topology_match.choices import (
    agent_is_away,
    can_steer,
    choices,
)
from kscheduler_plugins.node_resource_topology_match.tracking import HISTORY, fault_of

UNKNOWN = "unknown"
AGENT_AWAY = f"node(s) had an agent that was not serving {ZONE_TOKEN}"

_FINAL = (Cause.TOO_WIDE, Cause.UNEQUAL_WIDTHS, Cause.PART_OF_CORE)
_MALFORMED = "node(s) had a malformed NodeResourceTopology"
_UNCERTAIN = "node(s) had too many possible NUMA states to tell, until their next report"
_PROBING = "node(s) had yet to show whether their kubelet gives out parts of cores"


def modes(args: Arguments) -> dict[str, Mode]:
    """By the kind of node."""
    policies = args.node_policies
    return {
        model.SINGLE_NUMA_NODE: policies.single_numa_node,
        model.RESTRICTED: policies.restricted,
        model.BEST_EFFORT: policies.best_effort,
        model.NONE: policies.none,
        UNKNOWN: policies.unknown,
    }


class Request(Struct, frozen=True):
    """All about a pod and its profile that decides which nodes are acceptable."""

    args: Arguments
    demand: Demand
    alignment: str
    claims_suffice: bool = False  # It has claims to align, and asks for no CPUs of its own.

    @property
    def must_be_zoned(self) -> list[str]:
        return [name for name in self.args.aligned_resources if name in self.demand.peak]

    def kind(self, ledger: Ledger | None) -> str:
        """The node's policy, as far as this pod goes."""
        if not ledger or ledger.report.pod_level or unzoned(ledger.kubelet, self.must_be_zoned):
            return UNKNOWN
        return ledger.kubelet.policy


def request_of(args: Arguments, pod: Pod) -> Request:
    demand = demand_of(pod)
    claims_suffice = bool(pod.spec.resource_claims) and CPU not in demand.peak
    return Request(args, demand, alignment_of(pod.annotations), claims_suffice)


def heeds_model(args: Arguments, ledger: Ledger) -> bool:
    """Whether a predicted refusal on this node counts, whatever the pod."""
    by_kind = modes(args)
    if ledger.report.pod_level:
        return by_kind[UNKNOWN] != "Allow"
    lenient = args.aligned_resources and by_kind[UNKNOWN] == "Allow"
    return by_kind[ledger.kubelet.policy] != "Allow" and not lenient


class Ruling(Struct, frozen=True):
    status: Status
    holdings: Sequence[Holding] = ()  # What the pod may get, where that is predicted.
    refusal: Refusal | None = None
    lacks_room: bool = False
    doubtful: bool = False  # It is turned down only because the node's state is uncertain.
    fickle: bool = False  # It may pass once there is less room, or after a change of status.
    steer_within: int = 0  # If the pod can be steered: to how many zones at most.
    sample: bool = False  # It may get something that `holdings` does not have.


def unzoned(kubelet: Kubelet, resources: Sequence[str]) -> list[str]:
    return [name for name in resources if kubelet.index.get(name) not in kubelet.zoned]


def unlisted_devices(node: Node, ledger: Ledger | None) -> list[str]:
    """Those that the Node offers and its report knows nothing of."""
    known = ledger.kubelet.index if ledger else {}
    return [n for n, has in node.allocatable.items() if has and is_extended(n) and n not in known]


def end_of_wait(args: Arguments, node: Node) -> float:
    return seconds(node.metadata.creation_timestamp) + args.wait_for_topology_seconds


def barred(kind: str) -> str:
    """Why a node of this kind is no use to a pod that must be aligned, or under `Reject`."""
    if kind == UNKNOWN:
        return "node(s) had no NUMA topology for the pod's resources"
    return f"node(s) had the topology manager policy {kind}"


def no_room(kubelet: Kubelet, refusal: Refusal) -> str:
    return f"node(s) cannot align the pod: {summary(kubelet, refusal)}"


def rule(
    request: Request,
    pod: Pod,
    node: NodeInfo,
    ledger: Ledger | None,
    now: float,
    *,
    elsewhere: bool,
    in_gang: bool,
) -> Ruling:
    """`elsewhere`: another plugin aligns the pod here, so only the kubelet's refusal counts."""
    if reason := _learnt(pod, node):
        return Ruling(Status.unresolvable(f"node(s) {reason}"))
    if pod.footprint.tokens and agent_is_away(node):
        return Ruling(Status.unresolvable(AGENT_AWAY))
    if not request.demand:
        return Ruling(Status.success())
    if not ledger and fault_of(node):
        return Ruling(Status.unresolvable(_MALFORMED))
    kind = request.kind(ledger)
    mode, alignment = modes(request.args)[kind], request.alignment
    if elsewhere:
        mode, alignment = "Allow" if mode == "Allow" else "Predict", PREFERRED
    elif reason := _awaited(request, node.node, ledger, now):
        return Ruling(Status.unresolvable(reason))
    if mode == "Aligned" and alignment == PREFERRED:
        alignment = REQUIRED
    if mode == "Reject" or (alignment != PREFERRED and kind in (model.NONE, UNKNOWN)):
        return Ruling(Status.unresolvable(barred(kind)))
    if not ledger:
        return Ruling(Status.success())
    if request.claims_suffice and not pins(ledger.kubelet, request.demand):
        alignment = PREFERRED  # Only its claims can be aligned here, and their plugin sees to that.
    steerable = not elsewhere and can_steer(request.demand, node, ledger)
    if mode == "Allow" and alignment == PREFERRED:
        within = len(ledger.kubelet.zones) if steerable else 0
        found = ledger.predict(request.demand)
        return Ruling(Status.success(), found.holdings, steer_within=within, sample=found.sample)
    ruling = _predicted(ledger, request.demand, alignment)
    if steerable:
        ruling = _steered(ledger, request.demand, alignment, ruling)
    # The members of a gang are bound together, so none of them can go ahead.
    if ruling.status.ok and not in_gang and _waits_for_probe(request, pod, node):
        return Ruling(Status.unresolvable(_PROBING), fickle=True)
    return ruling


def _learnt(pod: Pod, node: NodeInfo) -> str | None:
    history = node.memory(HISTORY)
    if not history.limits:
        return None
    ahead = takewhile(lambda other: other.uid != pod.uid, node.actual.assumed.values())
    binding = [track(other, history.tick + 1, witnessed=True) for other in ahead]
    return objection(history.limits, pod, [*history.tracked_pods.values(), *binding])


def _waits_for_probe(request: Request, pod: Pod, node: NodeInfo) -> bool:
    probing = node.memory(HISTORY).probe and pod.uid not in node.assumed
    return bool(probing) and splits_cores(request.demand, 2)


def _awaited(request: Request, node: Node, ledger: Ledger | None, now: float) -> str | None:
    if not request.args.wait_for_topology_seconds or now >= end_of_wait(request.args, node):
        return None
    if not ledger:
        return "node(s) were new and had no NUMA topology yet"
    late = [name for name in unlisted_devices(node, ledger) if name in request.demand.peak]
    return f"node(s) were new and had no {late[0]} in their NUMA zones yet" if late else None


def _steered(ledger: Ledger, demand: Demand, alignment: str, own: Ruling) -> Ruling:
    """`own` is the ruling on the kubelet's own choice, and stands if no other will do."""
    within = _widest_allowed(ledger.kubelet, demand, alignment)
    if own.status.ok:
        return replace(own, steer_within=within)
    if found := next(choices(ledger, demand, within), None):
        return Ruling(Status.success(), found.holdings, steer_within=within)
    return own


def _widest_allowed(kubelet: Kubelet, demand: Demand, alignment: str) -> int:
    if alignment == PREFERRED:
        return len(kubelet.zones)
    return 1 if alignment == SINGLE_ZONE else ideal_width(kubelet, demand)


def _predicted(ledger: Ledger, demand: Demand, alignment: str) -> Ruling:
    kubelet, found = ledger.kubelet, ledger.predict(demand)
    holdings, doubtful, widest, sample = found.holdings, found.doubtful, found.widest, found.sample
    if refusal := found.refusal:
        refuse = Status.unresolvable if refusal.cause in _FINAL else Status.unschedulable
        fickle = doubtful or (refusal.midway and refusal.cause not in _FINAL)
        return Ruling(refuse(no_room(kubelet, refusal)), (), refusal, True, doubtful, fickle)
    if not holdings:
        return Ruling(Status.unschedulable(_UNCERTAIN), doubtful=True, fickle=True)
    if alignment == PREFERRED:
        return Ruling(Status.success(), holdings, sample=sample)
    if not pins(kubelet, demand):
        return Ruling(Status.unresolvable("node(s) pinned none of the pod's resources"))
    fewest = ideal_width(kubelet, demand)
    allowed = _widest_allowed(kubelet, demand, alignment)
    widths = [holding.zones(kubelet).bit_count() for holding in holdings]
    if widest <= allowed:
        return Ruling(Status.success(), holdings, sample=sample)
    refuse = Status.unresolvable if fewest > allowed else Status.unschedulable
    reason = f"node(s) would spread the pod over {widest} NUMA zones, and it may take {allowed}"
    return Ruling(
        refuse(reason),
        lacks_room=True,
        doubtful=min(widths) <= allowed,
        fickle=len(demand.needs) > 1,
    )
