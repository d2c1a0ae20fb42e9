import pytest

from kscheduler.framework import FilterPlugin, Status
from kscheduler.scheduler.guard import PluginError
from kscheduler.testing import machine, node, pod, try_plugin
from kscheduler_plugins.node_resource_topology_match import NodeResourceTopologyMatch


class Lonely(FilterPlugin):
    def filter_node(self, state, pod, node):
        return Status.unschedulable("it has company") if node.pod_count else Status.success()


class Broken(FilterPlugin):
    def filter_node(self, state, pod, node):
        raise KeyError("oops")


def test_the_plugin_alone_decides():
    huge = pod("p", {"cpu": 999})
    trial = try_plugin(Lonely, huge, node("a"), node("b"), pod("other", nodeName="b"))
    assert trial == ({"b": "it has company"}, {"a": 0})


def test_it_gets_its_arguments_and_the_kinds_that_it_watches():
    objects = *machine("tight", {"cpu": 4}), *machine("roomy", {"cpu": 16}), node("unknown")
    args = {"scoringStrategy": {"type": "MostAllocated"}, "nodePolicies": {"unknown": "Reject"}}
    aligned = pod("p", {"cpu": 4, "memory": "1Gi"}, guaranteed=True)
    refused, scores = try_plugin(NodeResourceTopologyMatch, aligned, *objects, args=args)
    assert list(refused) == ["unknown"]
    assert scores["tight"] > scores["roomy"]


def test_its_exception_is_the_cause():
    with pytest.raises(PluginError) as raised:
        try_plugin(Broken, pod("p"), node("a"))
    assert isinstance(raised.value.__cause__, KeyError)
