"""kscheduler.testing itself."""

from kscheduler.api.topology import TOPOLOGY
from kscheduler.testing import crds
from tests.integration.kube.objects import pod, topology


def test_a_wipe_removes_what_finalizers_and_grace_periods_would_keep(api, cluster):
    api.create({"kind": "Namespace", "metadata": {"name": "team"}})
    stubborn = pod("stubborn", nodeName="worker")
    stubborn["metadata"] |= {"namespace": "team", "finalizers": ["example.com/hold"]}
    api.create_all([stubborn, topology("worker")])
    cluster.wipe()
    assert api.find("Namespace", "team") is None
    assert api.items("Pod") == api.items("NodeResourceTopology") == []


def test_a_wipe_puts_back_what_was_changed_or_removed(api, cluster):
    api.patch("Namespace", "default", {"metadata": {"labels": {"team": "a"}}})
    api.delete("ClusterRole", "view")
    crds.install(api, TOPOLOGY, ["v1alpha2"])
    cluster.wipe()
    assert "team" not in api.get("Namespace", "default")["metadata"]["labels"]
    assert api.find("ClusterRole", "view")
    assert api.serves("/apis/topology.node.k8s.io/v1alpha1/noderesourcetopologies")


def test_an_object_is_created_with_its_status(api):
    api.create({**pod("web"), "status": {"phase": "Running"}})
    assert api.get("Pod", "web")["status"]["phase"] == "Running"
