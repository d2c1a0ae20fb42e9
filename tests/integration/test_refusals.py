"""A real Deployment, on nodes whose kubelets refuse its pods for a reason that no report shows."""

from collections import Counter

from tests.zoned import container, machine

REFUSED = {
    "phase": "Failed",
    "reason": "TopologyAffinityError",
    "message": "Pod was rejected: Resources cannot be allocated with Topology locality",
}


def deployment(replicas):
    labels = {"app": "refused"}
    pod = {"schedulerName": "kscheduler", "containers": [container("app", 4)]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": spec}


def test_a_deployment_leaves_one_failed_pod_on_each_node_and_then_waits(
    cluster, api, run_scheduler
):
    for name in ("a", "b", "c"):
        api.create_all(machine(name, {"cpu": 16}, {"cpu": 16}))
    cluster.start_controller_manager("deployment,replicaset")
    scheduler = run_scheduler()
    api.create(deployment(replicas=1))

    def refuse_until_a_pod_waits():
        for pod in api.items("Pod", fields="status.phase=Pending"):
            if pod["spec"].get("nodeName"):
                api.patch("Pod", pod["metadata"]["name"], {"status": REFUSED}, subresource="status")
            elif conditions := pod["status"].get("conditions"):
                return conditions[0]["message"]
        return None

    message = scheduler.wait_until(refuse_until_a_pod_waits)
    assert "3 node(s) had a kubelet that refused a like pod with TopologyAffinityError" in message
    failed = api.items("Pod", fields="status.phase=Failed")
    assert Counter(pod["spec"]["nodeName"] for pod in failed) == {"a": 1, "b": 1, "c": 1}
