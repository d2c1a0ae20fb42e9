"""Finds the object that a word on the command line names."""

from collections.abc import Collection

from kscheduler.api.errors import UserError
from kscheduler.api.meta import Malformed, object_key
from kscheduler.api.node import NODE, Node
from kscheduler.api.pod import POD, Pod
from kscheduler.cli.terminal import some_of
from kscheduler.config.errors import closest, printable
from kscheduler.simulation.snapshot import Snapshot

POD_WORDS = ("pod", "pods")  # May stand before a name, as `kubectl get -o name` prints it.


def find_pod(snapshot: Snapshot, words: str, namespace_given: bool) -> Pod:
    """`NAME` or `NAMESPACE/NAME`. In files, a name that only one namespace has is enough."""
    pod: Pod | Malformed = snapshot.objects[POD][_pod_key(snapshot, words, namespace_given)]
    if isinstance(pod, Malformed):
        raise UserError(printable(f"the pod {pod.key} is malformed: {pod.error}"))
    return pod


def _pod_key(snapshot: Snapshot, words: str, namespace_given: bool) -> str:
    pods = snapshot.objects[POD]
    namespace, _, name = words.rpartition("/")
    if namespace in POD_WORDS and words not in pods:
        namespace = ""
    return find_key(snapshot, pods, "there is no pod", object_key(name, namespace), namespace_given)


def find_key(
    snapshot: Snapshot, keys: Collection[str], missing: str, words: str, namespace_given: bool
) -> str:
    """Of a namespaced object. `missing` begins the error, and the key follows it."""
    namespace, _, name = words.rpartition("/")
    if (key := object_key(name, namespace or snapshot.namespace)) in keys:
        return key
    namesakes = sorted(other for other in keys if other.partition("/")[2] == name)
    if len(namesakes) == 1 and not (snapshot.live or namespace or namespace_given):
        return namesakes[0]
    near = (other for other in keys if other.startswith(key[: len(key) - len(name) // 2]))
    raise _not_found(f"{missing} {key}", some_of(namesakes) or closest(key, near, 0.8))


def find_node(snapshot: Snapshot, words: str) -> Node:
    nodes, name = snapshot.objects[NODE], words.removeprefix("node/")
    if isinstance(node := nodes.get(name), Node):
        return node
    if node:
        raise UserError(printable(f"the node {name} is malformed: {node.error}"))
    raise no_such_node(name, nodes)


def no_such_node(name: str, known: Collection[str]) -> UserError:
    return _not_found(f"there is no node {name}", closest(name, known, 0.8))


def _not_found(message: str, meant: str | None) -> UserError:
    return UserError(printable(f"{message}; did you mean {meant}?" if meant else message))
