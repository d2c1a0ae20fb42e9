"""The example plugin's package, and the demo."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kscheduler.testing import node, pod
from kscheduler.testing.process import Process
from tests.commands import EXAMPLES
from tests.shared import ROOT


@pytest.mark.parametrize("packaged", [True, False])
def test_the_example_plugin_schedules(api, run_scheduler, tmp_path, packaged):
    folder, flags = EXAMPLES / "plugin", ["--plugin=kscheduler_racks:Racks"]
    (profile,) = yaml.safe_load((folder / "profile.yaml").read_bytes())["profiles"]
    if packaged:
        source = shutil.copytree(folder, tmp_path / "source")
        folder, flags = tmp_path / "site", []
        install = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={folder}", source]
        subprocess.run(install, check=True)
    racks = {"a": 64, "b": 64, "c": 4}
    api.create_all(
        node(rack, cpus, labels={"example.com/rack": rack}) for rack, cpus in racks.items()
    )
    scheduler = run_scheduler(profile, flags=flags, env={"PYTHONPATH": str(folder)})
    api.create(pod("wishes", {"cpu": 2}, annotations={"example.com/rack": "c"}))
    api.create(pod("barred", nodeSelector={"example.com/rack": "b"}))
    assert scheduler.wait_until_bound("wishes")["spec"]["nodeName"] == "c"
    scheduler.wait_until_refused("barred", saying="1 node(s) were in a closed rack")


@pytest.fixture
def demo(tmp_path):
    (tmp_path / "scratch").mkdir()
    env = {"KSCHEDULER_VENV": sys.prefix, "TMPDIR": str(tmp_path / "scratch"), "COLUMNS": "80"}
    with Process(
        [ROOT / "hack" / "demo"], tmp_path / "demo.log", env | {"PYTHONUNBUFFERED": "1"}
    ) as running:
        yield running
        running.stop()


def children(process):
    pid = process.child.pid
    listing = Path(f"/proc/{pid}/task/{pid}/children")
    if not listing.exists():
        pytest.skip("this system does not list a process's children")
    return [int(each) for each in listing.read_text().split()]


def test_the_demo_shows_where_each_pod_lands(demo, tmp_path):
    assert demo.child.wait(600) == 0, demo.output
    words = " ".join(demo.output.split())
    assert "upf-1 8 cpu, 8Gi memory worker-2 1 " in words
    assert "analytics 12 cpu, 16Gi memory (waits)" in words
    assert "with 6 CPUs it fits zone 0 of worker-1" in words
    assert not list((tmp_path / "scratch").iterdir())


def test_the_demo_cleans_up_when_interrupted(demo, tmp_path):
    started = demo.wait_until(lambda: len(found := children(demo)) >= 2 and found, "the API server")
    demo.child.send_signal(signal.SIGTERM)
    assert demo.wait() == 130
    assert not list((tmp_path / "scratch").iterdir())
    for pid in started:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
