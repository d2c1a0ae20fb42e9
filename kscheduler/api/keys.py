"""Every label and annotation key under `kscheduler.io/`, and where each belongs.

A key that is misspelt, or stands in the wrong place, has no effect. So any other is reported.
"""

from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

from kscheduler.api.meta import Object

PREFIX = "kscheduler.io/"
SCHEDULER_STARTED = f"{PREFIX}scheduler-started"

# By kind of object and field of its metadata, without the prefix.
KNOWN: dict[tuple[str, str], tuple[str, ...]] = {
    ("Namespace", "labels"): ("enabled",),
    ("Node", "labels"): (
        "align-by-socket",
        "aligned",
        "distribute-cpus-across-cores",
        "distribute-cpus-across-numa",
        "full-pcpus-only",
        "pod-level-resource-managers",
        "prefer-align-cpus-by-uncorecache",
        "prefer-closest-numa-nodes",
    ),
    ("NodeResourceTopology", "annotations"): (
        "allocator",
        "kubelet-managers",
        "kubelet-state",
        "pcie-roots",
        "steering-request",
        "steering-status",
    ),
    ("Pod", "annotations"): ("numa-alignment", "placement", "scheduler-started"),
    ("Workload", "annotations"): ("disruption", "topology-preferred", "topology-required"),
    ("PodGroup", "annotations"): ("disruption", "topology-preferred", "topology-required"),
}
_MOST_EXAMINED, _MOST_TOLD = 200, 5  # A pod may have thousands.
_HOMES = {name: place for place, names in KNOWN.items() for name in names}


def stray_keys(kind: str, obj: Object) -> list[str]:
    """A sentence about each key that was meant for us and has no effect, up to a few."""
    found = []
    for field, keys in (("labels", obj.metadata.labels), ("annotations", obj.metadata.annotations)):
        suspects = [key for key in keys if key[:1] == "k"]
        for key in suspects[:_MOST_EXAMINED]:
            if advice := _advice(kind, field, key):
                found.append(f"the {field[:-1]} {key} has no effect: {advice}")
                if len(found) == _MOST_TOLD:
                    return found
    return found


@lru_cache(maxsize=1024)
def _advice(kind: str, field: str, key: str) -> str | None:
    domain, _, name = key.rpartition("/")
    ours = f"{domain}/" == PREFIX
    if ours and name == "malformed":  # `kscheduler snapshot` marks any kind of object so.
        return None
    if name in KNOWN.get((kind, field), ()) if ours else not _resembles_ours(domain):
        return None
    meant = next(iter(get_close_matches(name.lower(), _HOMES, 1, 0.7)), None)
    if meant is None:
        return "this release of kscheduler has no such key" if ours else None
    if _HOMES[meant] == (kind, field):
        return f"did you mean {PREFIX}{meant}?"
    return "{}{} belongs in a {}'s {}".format(PREFIX, meant, *_HOMES[meant])


@lru_cache(maxsize=256)
def _resembles_ours(domain: str) -> bool:
    return SequenceMatcher(None, domain.partition(".")[0], "kscheduler").ratio() > 0.85
