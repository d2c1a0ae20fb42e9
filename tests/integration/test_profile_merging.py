"""Random profiles, merged by us and by the real kube-scheduler, which logs its plugins."""

import json
import random
import socket
import subprocess

import pytest

from kscheduler.config import POINTS, PluginInfo, parse, resolve
from kscheduler.config.names import DEFAULT_PLUGINS, ORIGINAL_POINTS
from kscheduler.framework.registry import Registry
from kscheduler.testing.binaries import assets

HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
ESSENTIAL = ("PrioritySort", "DefaultBinder")


def merged_by_kube_scheduler(profiles, folder):
    """For each profile, each point's list of (plugin, weight), less DynamicResources."""
    (file := folder / "config.json").write_text(json.dumps(HEAD | {"profiles": profiles}))
    with socket.socket() as unused:  # It needs an address, and exits before it connects.
        unused.bind(("127.0.0.1", 0))
        flags = [f"--master=http://127.0.0.1:{unused.getsockname()[1]}", "--secure-port=0"]
        flags += [f"--config={file}", f"--write-config-to={folder / 'out'}"]
        command = [assets() / "kube-scheduler", *flags, "-v=2", "--logging-format=json"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-2000:]
    lines = [json.loads(line) for line in done.stderr.splitlines() if '"Plugins":' in line]
    if not lines:
        pytest.skip("this kube-scheduler is too old to log its plugins")
    return [{point: listed(line["Plugins"], point) for point in POINTS} for line in lines]


def listed(plugins, point):
    enabled = plugins[point[0].upper() + point[1:]]["Enabled"] or ()
    return [
        (each["Name"], each["Weight"]) for each in enabled if each["Name"] != "DynamicResources"
    ]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """The plugins that kube-scheduler has at each point."""
    [profile] = merged_by_kube_scheduler([], tmp_path_factory.mktemp("stock"))
    return {point: [name for name, _ in plugins] for point, plugins in profile.items()}


def random_set(rng, names, always=()):
    def entry(name):
        return {"name": name} | ({"weight": rng.randrange(5)} if rng.random() < 0.6 else {})

    some = rng.sample(names, rng.randrange(len(names) + 1) // 2)
    others = rng.sample([*names, "*", "Absent"], rng.randrange(3))
    return {"enabled": [entry(n) for n in (*some, *always)], "disabled": [entry(n) for n in others]}


def random_profile(rng, stock, name):
    optional = {p: [n for n in names if n not in ESSENTIAL] for p, names in stock.items()}
    plugins = {p: random_set(rng, names) for p, names in optional.items() if names}
    plugins = {point: each for point, each in plugins.items() if rng.random() < 0.6}
    everything = sorted({name for names in optional.values() for name in names})
    plugins["multiPoint"] = random_set(rng, everything, ESSENTIAL)
    return {"schedulerName": name, "plugins": plugins}


def test_profiles_merge_as_in_kube_scheduler(stock, tmp_path, long):
    rng = random.Random(1)
    profiles = [random_profile(rng, stock, f"p{i}") for i in range(2000 if long else 200)]
    profiles.append({"schedulerName": "plain"})
    catalog = {
        entry.name: PluginInfo(frozenset(p for p in POINTS if entry.name in stock[p]), None)
        for entry in DEFAULT_PLUGINS
    }
    ours = resolve(parse(HEAD | {"profiles": profiles}, "f"), catalog, lambda notice: None)
    theirs = merged_by_kube_scheduler(profiles, tmp_path)
    for written, profile, expected in zip(profiles, ours, theirs, strict=True):
        given = {
            point: [(name, profile.weights[name] if point == "score" else 0) for name in names]
            for point, names in profile.points.items()
        }
        assert given == expected, written


def test_our_plugins_may_be_enabled_wherever_kube_schedulers_may(stock):
    registry = Registry()
    refused = [
        (name, point)
        for point, names in stock.items()
        for name in names
        if point not in (*registry[name].points, *ORIGINAL_POINTS.get(name, ()))
    ]
    assert refused == []
