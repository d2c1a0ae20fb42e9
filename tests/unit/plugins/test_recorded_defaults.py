"""The default plugins together, against decisions recorded from kube-scheduler 1.34."""

import gzip
import json

import pytest

from tests.harness import Harness, profile
from tests.shared import ROOT


def recorded(name):
    with gzip.open(ROOT / "tests/recordings/default" / name) as lines:
        return [json.loads(line, object_hook=defaulted) for line in lines]


def defaulted(part):
    """The API server makes a limit the request where there is none."""
    return part | {"requests": part["limits"] | part["requests"]} if "limits" in part else part


@pytest.mark.parametrize("name", ["default-pods.jsonl.gz", "resize-pods.jsonl.gz"])
def test_feasible_nodes_and_total_scores_are_the_recorded_ones(name):
    ours, theirs = {}, {}
    for case in recorded(name):
        [(pod, feasible)] = case["expect"].items()
        scores = Harness(*case["objects"], profile=profile()).scores(pod)
        ours[case["id"]] = scores if len(scores) > 1 else sorted(scores)
        theirs[case["id"]] = case["scores"] or sorted(feasible)
    assert ours == theirs
