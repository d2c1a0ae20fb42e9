import fcntl
from concurrent.futures import ThreadPoolExecutor

import pytest

from kscheduler.testing import binaries
from kscheduler.testing.process import wait_until


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_callers_at_once_share_one_fetch_and_a_failed_one_is_not_kept(monkeypatch):
    calls, arrivals, lock = [], [], fcntl.flock

    def arrive(*arguments):
        arrivals.append(arguments)
        lock(*arguments)

    def install(specs, prefix):
        calls.append(specs)
        (prefix / "bin").mkdir(parents=True)
        if len(calls) == 1:
            raise binaries.BinariesError("interrupted")
        wait_until(lambda: len(arrivals) == 1 + 4, "the other callers")
        (prefix / "bin/etcd").touch()

    monkeypatch.setattr(binaries, "_install", install)
    monkeypatch.setattr(fcntl, "flock", arrive)
    with pytest.raises(binaries.BinariesError):
        binaries.fetch(["etcd"])
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: (binaries.fetch(["etcd"]) / "etcd").exists(), range(4)))
    assert len(calls) == 2


def test_a_folder_without_the_programs_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").touch()
    with pytest.raises(binaries.BinariesError, match="which has no kube-apiserver"):
        binaries.assets()
