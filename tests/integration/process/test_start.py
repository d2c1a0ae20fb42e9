"""What a user sees when the scheduler starts, or cannot."""

import socket

import pytest

from kscheduler.api.topology import TOPOLOGY
from kscheduler.testing import crds
from kscheduler.testing.process import LOOPBACK, wait_until
from tests.integration.kube.objects import bind_role, grant, service_account
from tests.integration.process import fleet
from tests.integration.proxy import Answer, Hold


@pytest.fixture
def last_words(run_scheduler):
    def fail(**options):
        scheduler = run_scheduler(wait=False, **options)
        assert scheduler.wait() == 2
        [line] = scheduler.output.splitlines()
        return line

    return fail


def test_a_wrong_token(cluster, last_words):
    line = last_words(kubeconfig=cluster.write_kubeconfig({"token": "s3cret"}))
    assert f"{cluster.server} refused our credentials" in line
    assert "s3cret" not in line


def test_no_permission_to_list_nodes(cluster, last_words):
    kubeconfig = cluster.write_kubeconfig({"token": cluster.service_account_token("nobody")})
    assert 'cannot list resource "nodes"' in last_words(kubeconfig=kubeconfig)


def test_an_unreachable_server(last_words):
    with socket.socket() as ours:  # Bound but not listening, so it refuses connections.
        ours.bind((LOOPBACK, 0))
        server = f"https://{LOOPBACK}:{ours.getsockname()[1]}"
        line = last_words(flags=[f"--master={server}"])
    assert line == f"kscheduler: cannot reach the API server at {server}: Connection refused"


def test_a_port_that_is_taken(run_scheduler):
    with socket.create_server((LOOPBACK, 0)) as taken:
        scheduler = run_scheduler(flags=[f"--secure-port={taken.getsockname()[1]}"], wait=False)
        assert scheduler.wait() == 2
    assert "Address already in use" in scheduler.output.splitlines()[-1]
    assert "Traceback" not in scheduler.output


def test_an_old_server_and_flags_without_effect_get_a_warning(proxy, run_scheduler):
    proxy.on("GET", "^/version", Answer({"gitVersion": "v1.28.15-eks-1"}))
    flags = ["--profiling", "--feature-gates=A=true"]
    output = run_scheduler(kubeconfig=proxy.kubeconfig, flags=flags).output
    assert "WARNING Kubernetes before 1.29 is not supported" in output
    assert "no effect here: --profiling, --feature-gates" in output


def test_nothing_is_bound_before_all_is_listed_and_sigterm_ends_that_wait(
    api, proxy, run_scheduler
):
    held = proxy.on("GET", "/noderesourcetopologies", Hold())
    fleet.add_nodes(api)
    api.create(fleet.pod("early", "zoned"))
    scheduler = run_scheduler(kubeconfig=proxy.kubeconfig, wait=False)
    scheduler.wait_until(lambda: held.hits and proxy.seen("GET", "/pods.*watch=true"))
    assert scheduler.stop() == 0
    assert not fleet.bound(api)


def test_events_hold_up_no_bind(api, proxy, run_scheduler):
    held = proxy.on("POST", "/events", Hold())
    fleet.add_nodes(api)
    fleet.add_pods(api)
    scheduler = run_scheduler(kubeconfig=proxy.kubeconfig)
    fleet.wait_until_full(api, scheduler)
    held.fault.release()
    placed = sum(fleet.NODES.values())
    scheduler.wait_until(lambda: len(api.items("Event", fields="reason=Scheduled")) == placed)


def test_what_existing_installs_grant_is_enough(api, cluster, run_scheduler):
    account, reading = service_account("existing"), ["get", "list", "watch"]
    bind_role(api, account, "system:kube-scheduler")
    grant(
        api,
        account,
        {"apiGroups": [TOPOLOGY.group], "resources": [TOPOLOGY.plural], "verbs": reading},
        {"apiGroups": ["storage.k8s.io"], "resources": ["storageclasses"], "verbs": reading},
    )
    kubeconfig = cluster.write_kubeconfig({"token": cluster.service_account_token("existing")})
    fleet.add_nodes(api)
    fleet.add_pods(api)
    # That role reaches no lease but kube-scheduler's.
    lease = ["--leader-elect", "--leader-elect-resource-name=kube-scheduler"]
    scheduler = run_scheduler(kubeconfig=kubeconfig, flags=[*lease, "--replace-default-scheduler"])
    fleet.wait_until_full(api, scheduler)
    scheduler.wait_until(lambda: api.items("Event", fields="reason=FailedScheduling"))
    assert scheduler.stop() == 0
    assert "Released the lease" in scheduler.output


@pytest.mark.parametrize("version", TOPOLOGY.versions)
def test_the_topology_crd_may_come_later(api, run_scheduler, version):
    api.delete("CustomResourceDefinition", f"{TOPOLOGY.plural}.{TOPOLOGY.group}")
    api.create(fleet.node("plain-0"))
    wait_until(lambda: not api.serves(f"/apis/{TOPOLOGY.group}"))
    scheduler = run_scheduler()
    api.create(fleet.pod("first", "plain"))
    scheduler.wait_until_bound("first")

    crds.install(api, TOPOLOGY, [version])
    api.create({**fleet.topology("zoned-0"), "apiVersion": TOPOLOGY.api_version(version)})
    aligned = fleet.pod("aligned", "zoned")
    aligned["metadata"]["annotations"] = {"kscheduler.io/numa-alignment": "SingleZone"}
    api.create_all([fleet.node("zoned-0"), aligned])
    scheduler.wait_until_bound("aligned")  # It waits for as long as the node's zones are unknown.
