"""kscheduler and kube-scheduler take turns on one backlog, on a real API server."""

import http.client
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from statistics import median
from typing import NamedTuple

from benchmark import stage, usage
from benchmark.objects import Json
from benchmark.workloads import Workload
from kscheduler.testing.control_plane import ControlPlane
from kscheduler.testing.process import LOOPBACK

_PATIENCE = 90  # Seconds without a bind.


class Run(NamedTuple):
    cpu_ms_per_pod: float
    pods_per_second: float
    peak_mib: float
    first_bind_seconds: float
    slowest_probe_seconds: float


class _Sample(NamedTuple):
    bound: int
    wall: float
    cpu: float


def race(workload: Workload, rounds: int, seconds: float) -> dict[str, Run]:
    """Each scheduler's medians."""
    runs: dict[str, list[Run]] = {stage.PEER: [], stage.OURS: []}
    seconds = max(seconds, workload.least_seconds)
    with stage.staged(workload) as plane:
        for _ in range(rounds):
            for which, own in runs.items():
                stage.reset(plane)
                own.append(_run(plane, which, workload, seconds))
                print(f"  {which}: {[round(x, 2) for x in own[-1]]}", file=sys.stderr)
    return {which: Run(*map(median, zip(*own, strict=True))) for which, own in runs.items()}


def _run(plane: ControlPlane, which: str, workload: Workload, seconds: float) -> Run:
    """Figures per pod count from the first bind or eviction, until all are bound or time is up."""
    wanted, probes = len(workload.pending) - workload.hopeless, [0.0]
    binds, began = stage.Binds(plane), time.monotonic()
    scheduler, port = stage.start(plane, which, workload)
    pid = scheduler.child.pid

    def sample() -> _Sample:
        return _Sample(binds.count, time.monotonic(), usage.cpu_seconds(pid))

    with scheduler, closing(binds), _reporting(plane, workload):
        while not binds.begun and time.monotonic() - began < _PATIENCE:
            scheduler.check()
            time.sleep(0.02)
        first = last = sample()
        with _every(0.5, lambda: probes.append(_probe(port))):
            while last.bound < wanted and last.wall - first.wall < seconds:
                scheduler.check()
                time.sleep(0.05)
                last = sample()
        if last.bound == first.bound:
            raise RuntimeError(f"{which} binds nothing:\n{scheduler.output[-2000:]}")
        if last.bound >= wanted:
            time.sleep(2)  # The events and watch traffic that trail the last bind count too.
        pods, cpu = last.bound - first.bound, sample().cpu - first.cpu
        rate, peak = pods / (last.wall - first.wall), usage.resident_mib(pid, peak=True)
    return Run(1000 * cpu / pods, rate, peak, first.wall - began, max(probes))


def _probe(port: int) -> float:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # Self-signed, on loopback.
    began = time.monotonic()
    link = http.client.HTTPSConnection(LOOPBACK, port, timeout=30, context=context)
    with closing(link), suppress(TimeoutError):
        link.request("GET", "/healthz")
        link.getresponse().read()
    return time.monotonic() - began


@contextmanager
def _reporting(plane: ControlPlane, workload: Workload) -> Iterator[None]:
    """Exporters rewrite their objects, each with one zone's free CPUs changed."""
    if not workload.reports_per_minute:
        yield
        return
    serial, threads = count(), 4

    def report() -> None:
        number = next(serial)
        topology: Json = workload.others[number % len(workload.others)]
        zones = topology["zones"]
        zones[0]["resources"][0]["available"] = str(20 + time.monotonic_ns() % 23)
        plane.api.patch(topology["kind"], topology["metadata"]["name"], {"zones": zones})

    with _every(60 * threads / workload.reports_per_minute, report, threads):
        yield


@contextmanager
def _every(period: float, action: Callable[[], None], threads: int = 1) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        due = time.monotonic()
        while not stop.wait(max(0, (due := due + period) - time.monotonic())):
            action()

    running = [threading.Thread(target=repeat) for _ in range(threads)]
    for thread in running:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in running:
            thread.join()
