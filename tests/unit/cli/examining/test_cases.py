"""Every placement case beside the checkout, through `simulate`."""

import gzip
import json

import pytest
import yaml

from kscheduler.testing import profile
from tests.shared import shared_file


def listed(name):
    path = shared_file(f"cases/{name}")
    if path.suffix == ".gz":
        return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


@pytest.mark.parametrize(
    ("name", "plugin"),
    [
        ("nrt-pods.yaml", "NodeResourceTopologyMatch"),
        ("fleet-pods.yaml", "NodeResourceTopologyMatch"),
        ("default-pods.jsonl.gz", None),
        ("resize-pods.jsonl.gz", None),
    ],
)
def test_each_pod_gets_a_node_that_the_case_allows(simulate, name, plugin):
    wrong = {}
    for case in listed(name):
        own = profile(plugin, args={plugin: case.get("args") or {}}) if plugin else {}
        ran = simulate(*case["objects"], profile=own)
        for pod, allowed in case["expect"].items():
            if ran.nodes[pod] not in (allowed or [None]):
                wrong[case["id"]] = ran.pods[pod]
    assert wrong == {}


def test_koordinator_cases(simulate):
    plugin, wrong = "NodeNUMAResource", {}
    alone = {"disabled": [{"name": "*"}], "enabled": [{"name": plugin}]}
    text = shared_file("cases/koordinator-pods.yaml").read_bytes()
    for case in yaml.load_all(text, yaml.CSafeLoader):
        own = profile(plugin, args={plugin: case.get("args") or {}}, score=alone)
        got, expect = simulate(*case["objects"], profile=own).pods["pending"], case["expect"]
        zones = sorted(zone["node"] for zone in expect.get("numaNodeResources") or ())
        if (
            got["node"] != expect["node"]
            or expect.get("reason", "") not in (got["reason"] or "")
            or (zones and got["zones"] != zones)
        ):
            wrong[case["name"]] = got
    assert wrong == {}
