"""Writes containers' cpusets, for cgroup v1 and v2 under the cgroupfs and systemd drivers.

Every path is found by listing real folders below `kubepods`, never built from what a pod says, and
no link is followed from there. So nothing outside the pods' cgroups can be written.
"""

import errno
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from kscheduler.agent import metrics
from kscheduler.agent.confinement import Confinement
from kscheduler.agent.faults import Fault, reading
from kscheduler.api.cpulist import format_cpulist, parse_cpulist

_CPUSET = "cpuset.cpus"
# A kubelet's `cgroupRoot`, such as kind's, is one more level, which systemd repeats in each name.
_ROOTS = ("kubepods", "kubepods.slice", "*/kubepods", "*.slice/*-kubepods.slice")
_CLASS = re.compile(r"(?:.+-)?(?:burstable|besteffort)(?:\.slice)?")
_POD = re.compile(r"pod(?P<plain>.+)|.*kubepods(?:-\w+)?-pod(?P<escaped>\w+)\.slice")
_GONE = (errno.ENOENT, errno.ENODEV)


def enforce(root: Path, wanted: Mapping[str, Confinement], online: frozenset[int]) -> None:
    """Writes only what differs. If some pod fails, raises Fault after doing all the others."""
    pinned = {uid for uid, confinement in wanted.items() if confinement.pinned}
    if (root / "cpuset").is_dir():
        confine, lift = _confine_v1, _lift_v1
        pods, throttled = _pods(root / "cpuset"), _pods(root / "cpu") if pinned else {}
    else:
        confine, lift = partial(_confine_v2, online), _lift_v2
        pods = throttled = _pods(root)
    if pods is None:
        raise Fault(f"there is no kubepods cgroup under {root}")
    jobs = [partial(confine, pods[uid], wanted[uid].cpus) for uid in wanted if uid in pods]
    jobs += [partial(lift, folder) for uid, folder in (throttled or {}).items() if uid in pinned]
    if faults := [fault for job in jobs if (fault := _attempt(job))]:
        raise Fault(min(faults))


def _attempt(job: Callable[[], None]) -> str | None:
    try:
        job()
    except OSError as error:
        # A cgroup can go at any moment. A file missing from one that stays is a fault.
        if error.errno not in _GONE or Path(error.filename or "").parent.exists():
            return f"cannot set {error.filename}: {error.strerror}"
    except Fault as fault:
        return str(fault)
    return None


def _pods(hierarchy: Path) -> dict[str, Path] | None:
    """Each pod's cgroup, by UID; None if the hierarchy is not the kubelet's."""
    with reading(hierarchy):
        roots = [path for name in _ROOTS for path in hierarchy.glob(name) if not path.is_symlink()]
        top = [child for root in roots for child in _children(root)]
        classes = [folder for folder in top if _CLASS.fullmatch(folder.name)]
        folders = top + [child for folder in classes for child in _children(folder)]
    matches = ((_POD.fullmatch(folder.name), folder) for folder in folders)
    pods = {m["plain"] or m["escaped"].replace("_", "-"): folder for m, folder in matches if m}
    return pods if roots else None


def _confine_v2(online: frozenset[int], pod: Path, cpus: frozenset[int]) -> None:
    for container in _children(pod):
        if (_cpuset(container) or online) != cpus:  # An empty set is no limit.
            _write(container / _CPUSET, format_cpulist(cpus))


def _confine_v1(pod: Path, cpus: frozenset[int]) -> None:
    """A child's CPUs must lie within its parent's: widen from the top, narrow from the bottom."""
    present = {folder: _cpuset(folder) for folder in _descendants(pod)}
    if all(held == cpus for held in present.values()):
        return
    if (pod / _CPUSET).exists() and not cpus <= (held := _cpuset(pod)):
        _write(pod / _CPUSET, format_cpulist(held | cpus))
    parents = {folder.parent for folder in present}
    for folder, held in present.items():
        if folder in parents and not cpus <= held:
            present[folder] = held | cpus
            _write(folder / _CPUSET, format_cpulist(held | cpus))
    for folder, held in reversed(present.items()):
        if held != cpus:
            _write(folder / _CPUSET, format_cpulist(cpus))


def _lift_v2(pod: Path) -> None:
    for path in _existing(pod, "cpu.max"):
        quota, _, period = path.read_text().strip().partition(" ")
        if quota != "max":
            _write(path, f"max {period}".strip())


def _lift_v1(pod: Path) -> None:
    for path in _existing(pod, "cpu.cfs_quota_us"):
        if path.read_text().strip() != "-1":
            _write(path, "-1")


def _existing(pod: Path, name: str) -> list[Path]:
    return [folder / name for folder in (pod, *_children(pod)) if (folder / name).exists()]


def _children(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return [folder / entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]


def _descendants(folder: Path) -> Iterator[Path]:
    """Parents come before their children."""
    pending = _children(folder)
    while pending:
        yield (current := pending.pop())
        pending += _children(current)


def _cpuset(folder: Path) -> frozenset[int]:
    text = (folder / _CPUSET).read_text(errors="replace")
    with reading(folder / _CPUSET):
        return parse_cpulist(text)


def _write(path: Path, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW)
    try:
        os.write(descriptor, text.encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        os.close(descriptor)
    metrics.CGROUP_WRITES.inc()
