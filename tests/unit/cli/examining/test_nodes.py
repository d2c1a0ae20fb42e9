import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from kscheduler.numa.ledger.fingerprint import ATTRIBUTE, fingerprint
from kscheduler.testing import machine, node, pod, profile
from tests.commands import EXAMPLES, kscheduler

GPU = "example.com/gpu"


def only(ran):
    (view,) = ran.json["nodes"]
    return view


def test_used_in_flight_and_free_with_the_age_of_the_report(run):
    own, report = machine("a", {"cpu": (10, 6)}, {"cpu": (10, 1)})
    written = (datetime.now(UTC) - timedelta(hours=5, minutes=1)).isoformat()
    report["metadata"]["managedFields"] = [{"manager": "nfd", "time": written}]
    report["attributes"].append({"name": ATTRIBUTE, "value": fingerprint([])})
    flying = pod("p", {"cpu": 2, "memory": "1Gi"}, guaranteed=True, nodeName="a")
    view = only(run("nodes -o json", own, report, flying))
    assert view["zones"][0]["resources"]["cpu"] == {
        "allocatable": 10,
        "used": 4,
        "inFlight": 2,
        "free": 4,
    }
    assert view["largestAlignedPod"] == {"cpu": 4}
    assert view["reportAgeSeconds"] > 5 * 3600
    text = run("nodes", own, report, flying).out
    assert "[########++++........] 4 of 10 free, 2 in flight" in text
    assert "single-numa-node, container scope, reported by exporter 5h ago" in text


@pytest.mark.parametrize(
    ("options", "shared", "expected"),
    [
        ({}, 0, {"cpu": 7, GPU: 1}),
        ({"labels": {"kscheduler.io/full-pcpus-only": "2"}}, 0, {"cpu": 6, GPU: 1}),
        ({"policy": "best-effort"}, 0, {"cpu": 7, GPU: 1}),
        ({"policy": "none"}, 0, None),
        ({}, 13, {"cpu": 3, GPU: 1}),
    ],
)
def test_the_largest_pod_is_one_that_the_filters_pass(run, options, shared, expected):
    zones = machine("a", {"cpu": (8, 2), GPU: (2, 0)}, {"cpu": (8, 7), GPU: (2, 1)}, **options)
    unpinned = pod("p", {"cpu": shared}, nodeName="a")
    assert only(run("nodes -o json", *zones, unpinned))["largestAlignedPod"] == expected


def test_a_node_whose_zones_we_pick(run):
    own, report = machine("a", {"cpu": 4, "memory": "8Gi"}, {"cpu": 4, "memory": "8Gi"})
    detail = [{"id": n, "core": n // 2, "socket": n // 4, "node": n // 4} for n in range(8)]
    annotations = {"node.koordinator.sh/cpu-topology": json.dumps({"detail": detail})}
    report |= {"attributes": [], "metadata": {"name": "a", "annotations": annotations}}
    view = only(run("nodes -o json", own, report))
    assert (view["reporter"], view["largestAlignedPod"]) == (
        "koordlet",
        {"cpu": 4, "memory": 8 << 30},
    )


@pytest.mark.parametrize(("latency", "non_reclaim"), [(35, True), (5, False)])
def test_a_regions_state_follows_its_service_profile(run, latency, non_reclaim):
    text = (EXAMPLES / "katalyst.yaml").read_text().replace("current: 35", f"current: {latency}")
    lending = profile("NUMAExclusive", args={"NUMAExclusive": {"enableReclaim": True}})
    (note,) = only(run("nodes -o json", *yaml.safe_load_all(text), profile=lending))["zones"][0][
        "notes"
    ]
    assert note.startswith("exclusive to default/ledger-0")
    assert ("non-reclaim" in note) == non_reclaim


@pytest.mark.parametrize("zones", [2, 8, 16])
def test_many_nodes_get_a_line_each_within_80_columns(run, zones):
    names = [f"ip-10-0-{n}-1.eu-west-1.compute.internal" for n in range(21)]
    objects = [each for name in names for each in machine(name, *[{"cpu": (64, 63)}] * zones)]
    lines = run("nodes", *objects, node("bare")).out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("63 CPUs" in line for line in lines) == 21
    assert sum(line.count("[#.") for line in lines) == 21 * zones
    assert "No zones are known for bare." in lines
    assert "63 of 64 free" in run(f"nodes {names[3]}", *objects).out


def test_names_may_follow_the_files():
    ran = kscheduler("nodes", "-o", "json", "-f", EXAMPLES / "cluster.yaml", "worker-2", "gpu-1")
    assert [view["name"] for view in ran.json["nodes"]] == ["worker-2", "gpu-1"]


def test_an_unknown_node_or_a_profile_without_zones_is_bad_input(run):
    assert "no node worker-9; did you mean worker-1?" in run("nodes worker-9", node("worker-1")).err
    assert "no profile has a plugin that reads zones" in run("nodes", node("a"), profile={}).err
