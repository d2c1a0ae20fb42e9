import pytest

from tests.harness import Harness, node, pod

RESTART = {"name": "c", "restartPolicyRules": [{"action": "RestartAllContainers"}]}
NEEDS = {
    "RestartAllContainersOnContainerExits": {"initContainers": [RESTART]},
    "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    "VolumeBindMountOptions": {
        "containers": [{"name": "c", "volumeMounts": [{"bindMountOptions": ["noexec"]}]}]
    },
}


def declaring(name, *features):
    manifest = node(name)
    manifest["status"]["declaredFeatures"] = list(features)
    return manifest


@pytest.mark.parametrize("feature", NEEDS)
def test_a_pod_waits_for_a_node_that_declares_its_feature(feature):
    objects = node("old"), declaring("new", "Another"), pod("p", **NEEDS[feature])
    harness = Harness(*objects, profile={}).settle()
    assert "2 node(s) didn't match Pod's required features" in harness.message("p")
    harness.apply(declaring("new", "Another", "YetAnother"), node("older")).advance(60)
    assert len(harness.outcomes("p")) == 1
    assert harness.apply(declaring("new", feature)).settle().node_of("p") == "new"


@pytest.mark.parametrize("feature", NEEDS)
def test_on_a_cluster_without_the_feature_no_node_is_refused(feature):
    assert Harness(node("a"), pod("p", **NEEDS[feature]), profile={}).settle().node_of("p")


def test_a_pod_that_uses_none_goes_anywhere():
    plain = {"name": "c", "restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{}]}
    objects = node("a"), declaring("b", "Another"), pod("p", containers=[plain], hostUsers=False)
    assert Harness(*objects, profile={}).scores("p").keys() == {"a", "b"}
