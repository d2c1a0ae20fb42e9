"""What the comparison with kube-scheduler does not reach: arguments and missing kinds."""

import pytest

from kscheduler.api.errors import UserError
from kscheduler.api.workloads import NAMESPACE, SERVICE
from tests.harness import Harness, node, pod, profile
from tests.storage import HOST, manifest

RULE = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
WEB = {"app": "web"}


def listing(*constraints):
    return {"defaultingType": "List", "defaultConstraints": list(constraints)}


def shunning(labels, **more):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": labels}, **more}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


@pytest.mark.parametrize(
    ("plugin", "args", "why"),
    [
        ("PodTopologySpread", {"defaultConstraints": [RULE]}, "need defaultingType: List"),
        ("PodTopologySpread", listing(RULE, RULE), "two of defaultConstraints"),
        ("PodTopologySpread", listing(RULE | {"maxSkew": 0}), "maxSkew"),
        ("PodTopologySpread", listing({"maxSkew": 1}), "needs maxSkew, topologyKey"),
        ("PodTopologySpread", listing(RULE | {"labelSelector": {}}), "remove labelSelector"),
        ("PodTopologySpread", listing(RULE | {"whenUnsatisfiable": "Never"}), "Never"),
        ("InterPodAffinity", {"hardPodAffinityWeight": 101}, "hardPodAffinityWeight"),
    ],
)
def test_bad_arguments_stop_the_start(plugin, args, why):
    with pytest.raises(UserError, match=why):
        Harness(profile=profile(args={plugin: args}))


def test_default_spreading_follows_the_services_as_they_change():
    pods = [pod("old", labels=WEB, nodeName="a"), pod("p", labels=WEB)]
    hard = profile(args={"PodTopologySpread": listing(RULE)})
    harness = Harness(node("a"), node("b", pods=0), *pods, profile=hard)
    harness.apply(manifest("Service", "web", spec={"selector": WEB})).settle()
    assert harness.node_of("p") is None
    harness.apply(manifest("Service", "web", spec={"selector": {"app": "db"}})).settle()
    assert harness.node_of("p") == "a"


@pytest.mark.parametrize(("args", "placed"), [({}, "a"), (listing(RULE), None)])
def test_without_services_only_hard_defaults_hold_a_pod(args, placed):
    settings = profile(args={"PodTopologySpread": args})
    harness = Harness(node("a"), pod("p", labels=WEB), profile=settings, unavailable=[SERVICE])
    assert harness.settle().node_of("p") == placed


def test_without_namespaces_only_pods_that_a_namespace_selector_concerns_are_held():
    paid = {"namespaceSelector": {"matchLabels": {"paid": "yes"}}}
    pods = [
        pod("objector", nodeName="a", affinity=shunning(WEB, **paid)),
        pod("maybe-unwelcome", labels=WEB),
        pod("selective", affinity=shunning({"app": "db"}, **paid)),
        pod("any-namespace", affinity=shunning({"app": "db"}, namespaceSelector={})),
        pod("plain"),
    ]
    harness = Harness(node("a"), *pods, profile=profile(), unavailable=[NAMESPACE]).settle()
    held = {name for name, place in harness.placements.items() if not place}
    assert held == {"maybe-unwelcome", "selective"}
    assert "cannot read namespaces" in harness.message("selective")
