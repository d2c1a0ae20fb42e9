"""The pod fingerprint, with which an exporter names the pods that its figures account for."""

import struct
from collections.abc import Iterable

from xxhash import xxh64_hexdigest, xxh64_intdigest

ATTRIBUTE = "nodeTopologyPodsFingerprint"
METHOD_ATTRIBUTE = "nodeTopologyPodsFingerprintMethod"
ANNOTATION = "topology.node.k8s.io/fingerprint"
ALL_PODS = "all"
EXCLUSIVE_PODS = "with-exclusive-resources"
PREFIX = "pfp0v001"


def pod_hash(namespace: str, name: str) -> int:
    return xxh64_intdigest(name.encode(), xxh64_intdigest(namespace.encode()))


def of_hashes(hashes: Iterable[int]) -> str:
    ordered = sorted(hashes)
    return PREFIX + xxh64_hexdigest(struct.pack(f"<{len(ordered)}Q", *ordered))


def fingerprint(pods: Iterable[tuple[str, str]]) -> str:
    """Of pods given as (namespace, name), in any order."""
    return of_hashes(pod_hash(namespace, name) for namespace, name in pods)
