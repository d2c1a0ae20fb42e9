"""Pods come and go on a real API server, while the scheduler's memory is watched."""

from collections.abc import Iterator
from contextlib import closing

from benchmark import stage, usage, workloads

_NODES, _BATCH = 500, 2000


def soak(pods: int) -> Iterator[tuple[int, float]]:
    """After each batch has come and gone: the pods so far, and the MiB resident."""
    workload = workloads.build("varied", _NODES, _BATCH)
    batch, workload.pending = workload.pending, []
    with stage.staged(workload) as plane, closing(stage.Binds(plane)) as binds:
        scheduler, _ = stage.start(plane, stage.OURS, workload)
        with scheduler:
            for total in range(_BATCH, pods + 1, _BATCH):
                for index, pod in enumerate(batch):
                    pod["metadata"]["name"] = f"pod-{total + index}"
                    pod["metadata"]["labels"] = {"app": f"app-{(total + index) // 50}"}
                    pod["status"] = {"phase": "Pending"}
                stage.store(plane, batch)
                scheduler.wait_until(lambda total=total: binds.count >= total, "the binds", 600)
                plane.wipe()
                plane.etcd.compact()
                yield total, usage.resident_mib(scheduler.child.pid)
