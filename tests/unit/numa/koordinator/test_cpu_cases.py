import json

import pytest

from kscheduler.numa.koordinator.cpus import Chooser, Pinning, narrow
from kscheduler.numa.koordinator.layout import cpu_mask, parse_layout
from kscheduler.numa.koordinator.ledger import cpulist
from tests.koordlet import cpu_detail
from tests.shared import shared_file

CASES = json.loads(shared_file("cases/koordinator-cpusets.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    shape = case["topology"]
    sizes = ("sockets", "numaNodesPerSocket", "coresPerNumaNode", "threadsPerCore")
    detail = cpu_detail(*map(shape.get, sizes), interleaved=shape["layout"] == "interleaved")
    layout = parse_layout(json.dumps({"detail": detail}))
    pinning = Pinning(case["bindPolicy"], case["required"], case["exclusivePolicy"])
    held = [(cpu_mask(entry["cpuset"]), entry["exclusivePolicy"]) for entry in case["allocated"]]
    free = layout.all & ~sum(cpus for cpus, _ in held)
    rivals = sum(cpus for cpus, policy in held if policy == pinning.exclusive)
    chooser = Chooser(layout, pinning, case["strategy"] == "MostAllocated", rivals)

    answer = chooser.choose(narrow(layout, free, pinning), case["request"])

    if case["expect"]["cpuset"] is None:
        assert answer.reasons == (case["expect"]["reason"],)
    else:
        assert cpulist(answer) == case["expect"]["cpuset"]
