"""The pytest fixtures. Override `control_plane_options` or `scheduler_user` to change them.

pytest loads this module in every run, so the control plane is imported only once it is wanted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kscheduler.testing.api import Api
    from kscheduler.testing.control_plane import ControlPlane, Options
    from kscheduler.testing.scheduler import SchedulerProcess


@pytest.fixture(scope="session")
def control_plane_options() -> Options:
    """How the session's control plane is started."""
    from kscheduler.testing.control_plane import Options

    return Options()


@pytest.fixture(scope="session")
def control_plane(control_plane_options: Options) -> Iterator[ControlPlane]:
    """The session's etcd and kube-apiserver. Tests use it through `cluster`."""
    from kscheduler.testing.control_plane import control_plane as running

    with running(control_plane_options) as plane:
        yield plane


@pytest.fixture
def cluster(control_plane: ControlPlane) -> Iterator[ControlPlane]:
    """The control plane, wiped after the test."""
    yield control_plane
    control_plane.wipe()


@pytest.fixture
def api(cluster: ControlPlane) -> Api:
    """The administrator's client."""
    return cluster.api


@pytest.fixture
def scheduler_user(cluster: ControlPlane) -> Mapping[str, Any]:
    """Who the scheduler is, as the `user` of a kubeconfig: the administrator."""
    return {"token": cluster.token}


@pytest.fixture
def run_scheduler(
    cluster: ControlPlane, scheduler_user: Mapping[str, Any]
) -> Iterator[Callable[..., SchedulerProcess]]:
    """Starts schedulers that last for the test, and whose logs are shown if it fails.

    `run_scheduler(*profiles, **settings)` runs with that configuration, and a bare
    `run_scheduler()` with the built-in profile.
    """
    from kscheduler.testing.scheduler import COMMAND, SchedulerProcess, configuration

    started: list[SchedulerProcess] = []

    def run(
        *profiles: Mapping[str, Any],
        flags: Sequence[str] = (),
        kubeconfig: Path | None = None,
        command: Sequence[str] = COMMAND,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
        **settings: Any,
    ) -> SchedulerProcess:
        kubeconfig = kubeconfig or cluster.write_kubeconfig(scheduler_user)
        config = configuration(kubeconfig, *profiles, **settings) if profiles or settings else None
        if config is None:
            plain = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--kube-api-qps=-1"]
            flags = [*plain, *flags]
        log = cluster.new_file("kscheduler.log")
        started.append(SchedulerProcess(cluster.api, log, flags, config, command=command, env=env))
        if wait:
            started[-1].wait_until_ready()
        return started[-1]

    yield run
    for scheduler in started:
        scheduler.kill()
        print(f"--- {scheduler.name}\n{scheduler.output[-20_000:]}")
