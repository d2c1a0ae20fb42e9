"""The shared placement cases, with the scores and written-back specs that a server cannot show."""

import json

import pytest
import yaml

from kscheduler.api.quantity import amounts
from tests.harness import Harness, profile
from tests.koordlet import SPEC, status
from tests.shared import shared_file

NAME = "NodeNUMAResource"
CASES = list(
    yaml.load_all(shared_file("cases/koordinator-pods.yaml").read_text(), yaml.CSafeLoader)
)


def by_zone(entries):
    return {entry["node"]: amounts(entry["resources"]) for entry in entries or ()}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    alone = {"disabled": [{"name": "*"}], "enabled": [{"name": NAME, "weight": 1}]}
    settings = profile(NAME, args={NAME: case.get("args") or {}}, score=alone)
    cluster, expect = Harness(*case["objects"], profile=settings), case["expect"]
    if "scores" in expect:
        assert cluster.scores("pending") == expect["scores"]

    assert cluster.settle().node_of("pending") == expect["node"]

    annotations = cluster.get("Pod", "pending").annotations
    written = status(annotations)
    assert written.get("cpuset", "") == expect.get("cpuset", "")
    assert by_zone(written.get("numaNodeResources")) == by_zone(expect.get("numaNodeResources"))
    if "resourceSpec" in expect:
        assert json.loads(annotations[SPEC]) == expect["resourceSpec"]
    if not expect["node"]:
        assert expect["reason"] in cluster.message("pending")
