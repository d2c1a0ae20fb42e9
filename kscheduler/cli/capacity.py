"""`kscheduler capacity`: how many more of a pod or a workload fit, and what limits each node."""

import argparse
import logging
from collections import defaultdict
from dataclasses import dataclass, field

from kscheduler.api.errors import UserError
from kscheduler.api.pod import POD, Pod
from kscheduler.cli import sources
from kscheduler.cli.lookup import POD_WORDS, find_pod
from kscheduler.cli.terminal import FAINT, STRONG, Screen, counted, print_json, some_of
from kscheduler.config.errors import printable
from kscheduler.scheduler.pending import is_pending
from kscheduler.simulation import capacity
from kscheduler.simulation.capacity import Capacity, NodeCapacity
from kscheduler.simulation.controllers.kinds import workloads_of
from kscheduler.simulation.controllers.templates import for_its_kubelet
from kscheduler.simulation.controllers.workloads import MOST_PODS, Workload
from kscheduler.simulation.manifests.manifest import Manifest
from kscheduler.simulation.submission import Submission

log = logging.getLogger(__name__)

_EACH_UP_TO, _GROUPS = 20, 20  # Of more nodes, those that are alike share a row.
_SHORT_NAMES = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
    "lws": "leaderworkerset",
}


@dataclass
class _Model:
    """What is copied."""

    title: str = ""
    pods: list[Pod] = field(default_factory=list)
    is_new: bool = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workload",
        metavar="WORKLOAD",
        nargs="?",
        help="POD or KIND/NAME (default: the new workload or pod in the last file that has any)",
    )
    sources.add_flags(parser)
    parser.add_argument(
        "--max",
        type=sources.positive,
        default=MOST_PODS,
        metavar="N",
        help=f"stop after scheduling so many pods (default: {MOST_PODS})",
    )
    parser.epilog = "Files that hold no Node are added to the live cluster."


def execute(args: argparse.Namespace) -> int:
    names = [args.workload] if args.workload else sources.swallowed_names(args)
    if len(names) > 1 or not (names or args.files):
        raise UserError("name one workload: kscheduler capacity -f FILE, or capacity KIND/NAME")
    model = _Model()

    def prepare(submission: Submission) -> None:
        chosen = _named(submission, names[0], args) if names else _only_new_one(submission)
        _take(submission, chosen, model)

    found = sources.examine(
        args, lambda subject: _measure(subject, model, args), prepare=prepare, nodes_needed=True
    )
    if args.output == "json":
        print_json(_as_json(found))
    else:
        show(Screen(), model.title, found)
    return 0


def _only_new_one(submission: Submission) -> Workload | Pod:
    """What a server has stored counts only if the files hold nothing that is new."""
    pods = submission.snapshot.objects[POD]
    found: list[tuple[Manifest, Workload | Pod | None]] = [
        *((each.manifest, each) for each in submission.workloads),
        *((source, pods[key]) for key, source in submission.sources.items()),
        *((manifest, None) for manifest in submission.skipped),
    ]
    wanting = [pair for pair in found if not isinstance(pair[1], Pod) or is_pending(pair[1])]
    if not (found := [pair for pair in wanting if not pair[0].stored] or wanting or found):
        raise UserError("the files hold no workload and no pod to count")
    last = max((manifest for manifest, _ in found), key=submission.place_of).origin.source
    own = [pair for pair in found if pair[0].origin.source == last]
    if len(own) > 1:
        names = some_of([f"{manifest.kind.lower()}/{manifest.name}" for manifest, _ in own])
        raise UserError(printable(f"{last} holds several workloads; name one of {names}"))
    manifest, chosen = own[0]
    if not chosen:
        raise manifest.error("workloads of this kind cannot be simulated")
    return chosen


def _named(submission: Submission, words: str, args: argparse.Namespace) -> Workload | Pod:
    """A workload that is not in the files is told by the newest of its pods."""
    snapshot = submission.snapshot
    kind, _, name = words.rpartition("/")
    kind = kind.partition(".")[0].lower()
    spellings = (_SHORT_NAMES.get(kind, kind), kind.removesuffix("s"))

    def is_meant(own_kind: str, own_name: str, namespace: str) -> bool:
        here = namespace == snapshot.namespace or not (snapshot.live or args.namespace)
        return here and own_name == name and (not kind or own_kind.lower() in spellings)

    for workload in reversed(submission.workloads):
        if is_meant(workload.kind.name, workload.object.name, workload.object.namespace):
            return workload
    members = [
        pod
        for pod in snapshot.sound(POD)
        if kind and any(is_meant(*each, pod.namespace) for each in workloads_of(pod))
    ]
    if members:
        return max(members, key=lambda pod: pod.metadata.creation_timestamp or "")
    if kind not in ("", *POD_WORDS, *(pod.namespace for pod in snapshot.objects[POD].values())):
        raise UserError(printable(f"there is no workload {words}, and no pod of one"))
    return find_pod(snapshot, words, bool(args.namespace))


def _take(submission: Submission, chosen: Workload | Pod, model: _Model) -> None:
    """What it asks for by itself is not placed, so that the count is of all that would fit."""
    if isinstance(chosen, Pod):
        model.title, model.pods = f"Pod {chosen.key}", [capacity.without_gang(chosen)]
        model.is_new = is_pending(chosen)
        if model.is_new:
            del submission.snapshot.objects[POD][chosen.key]
    elif chosen.kind.name == "DaemonSet":
        raise chosen.manifest.error("it has one pod on each node; ask `kscheduler simulate`")
    else:
        submission.workloads.remove(chosen)
        model.title, model.pods = str(chosen), capacity.one_copy(submission, chosen)
        if not model.pods:
            raise chosen.manifest.error("it makes no pods")
        if any(pod.node_name for pod in model.pods):  # Every copy will name that node too.
            model.pods = [for_its_kubelet(pod) if pod.node_name else pod for pod in model.pods]
            model.is_new = False
    submission.complete_namespaces(pod.namespace for pod in model.pods)


async def _measure(subject: sources.Subject, model: _Model, args: argparse.Namespace) -> Capacity:
    simulation, size = subject.simulation, len(model.pods)
    for pod in model.pods:
        if (ours := simulation.as_ours(pod).spec.scheduler_name) != pod.spec.scheduler_name:
            log.warning("counting as if its schedulerName were %s", ours)
    named = {entry.resource_claim_name for pod in model.pods for entry in pod.spec.resource_claims}
    for name in sorted(filter(None, named)):
        log.warning(
            "all copies share the devices of the ResourceClaim %s; "
            "a ResourceClaimTemplate would give each its own",
            printable(name),
        )
    for manifest in subject.submission.skipped:
        log.warning("%s", manifest.error("it cannot be simulated, so it takes no room"))
    most = max(1, args.max // size)
    return await capacity.measure(
        simulation, subject.submission, model.pods, most, subject.progress, is_new=model.is_new
    )


def _as_json(found: Capacity) -> dict[str, object]:
    return {
        "fits": found.fits,
        "aligned": found.aligned,
        "podsEach": found.pods_each,
        "complete": found.reason is not None,
        "reason": found.reason,
        "nodes": [
            node._asdict() | {"plugin": node.plugin or None, "limit": node.limit or None}
            for node in found.nodes
        ],
    }


def show(screen: Screen, title: str, found: Capacity) -> None:
    single, each = found.pods_each == 1, f" of {found.pods_each:,} pods each"
    noun = ("pod", "pods") if single else ("copy" + each.removesuffix(" each"), "copies" + each)
    number = f"{'at least ' * (found.reason is None)}{found.fits:,} more {noun[found.fits != 1]}"
    aligned = f", {found.aligned:,} of them aligned" * bool(found.fits)
    screen.paragraph(f"{title}: room for {number}{aligned}.", style=STRONG)
    if found.reason is None:
        screen.paragraph("The count was stopped there; raise --max to go on.")
    elif not all(node.limit for node in found.nodes) or not found.nodes:
        screen.paragraph(f"The next one waits: {found.reason}")
    alike: defaultdict[object, list[NodeCapacity]] = defaultdict(list)
    for node in found.nodes:
        alike[node if len(found.nodes) <= _EACH_UP_TO else node[1:]].append(node)
    rows = [
        (
            some_of([node.name for node in nodes], 1),
            f"{nodes[0].fits:,}",
            f"{nodes[0].aligned:,}",
            nodes[0].limit,
        )
        for nodes in alike.values()
    ]
    if rows:
        screen.line()
        screen.table(("NODE", "PODS", "ALIGNED", "THEN LIMITED BY"), rows[:_GROUPS])
    if rest := sum(map(len, list(alike.values())[_GROUPS:])):
        screen.line((f"and {counted(rest, 'other node')}; -o json has them all.", FAINT))
