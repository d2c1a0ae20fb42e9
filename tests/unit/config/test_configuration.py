import json
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kscheduler.api.errors import UserError
from kscheduler.config import (
    ClientConnection,
    ConfigError,
    LeaderElection,
    builtin,
    load,
    parse,
    parse_duration,
    refuse_default_scheduler,
)

HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
BARE = HEAD | {"profiles": [{"schedulerName": "mine"}]}


def configured(text):
    return parse(HEAD | yaml.safe_load(text), "f")


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "data": data}


def test_defaults_are_kube_schedulers_but_for_the_names():
    for configuration in (parse(HEAD, "f"), builtin()):
        assert configuration.client_connection == ClientConnection("", 50, 100)
        assert configuration.leader_election == LeaderElection(
            True, 15, 10, 2, "leases", "kscheduler", "kube-system"
        )
        assert configuration.pod_initial_backoff_seconds == 1
        assert configuration.pod_max_backoff_seconds == 10
        assert [each.scheduler_name for each in configuration.profiles] == ["kscheduler"]


def test_settings_are_read():
    configuration = configured("""
        clientConnection: {kubeconfig: /k, qps: -1, burst: 7}
        leaderElection: {leaseDuration: 1m30s, renewDeadline: 1m, retryPeriod: 500ms,
                         resourceName: a, resourceNamespace: b}
        podInitialBackoffSeconds: 3
        podMaxBackoffSeconds: 3
    """)
    assert configuration.client_connection == ClientConnection("/k", -1, 7)
    assert configuration.leader_election == LeaderElection(True, 90, 60, 0.5, "leases", "a", "b")
    assert configuration.pod_initial_backoff_seconds == configuration.pod_max_backoff_seconds == 3


def test_null_zero_and_empty_stand_for_the_default():
    text = """
        clientConnection: {qps: 0, burst: 0, kubeconfig: null}
        leaderElection: {leaderElect: null, leaseDuration: 0s, resourceName: ""}
        profiles:
        extenders: []
    """
    assert configured(text) == parse(HEAD, "f")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("profile: []", "f: unknown key 'profile'; did you mean 'profiles'?"),
        (
            "profiles: [{plugins: {multipoint: {}}}]",
            "f: profiles[0].plugins: unknown key 'multipoint'; did you mean 'multiPoint'?",
        ),
        (
            "clientConnection: {zzz: 1}",
            "f: clientConnection: unknown key 'zzz'; use one of 'kubeconfig', 'qps', 'burst', ",
        ),
        ("kind: KubeSchedulerConfig", "f: kind: unknown value 'KubeSchedulerConfig'; did you mean"),
        ("apiVersion: kubescheduler.config.k8s.io/v2", "f: apiVersion: unknown value"),
        ("profiles: {}", "f: profiles: Expected `array`, got `object`"),
        ("clientConnection: {qps: fast}", "f: clientConnection.qps: Expected `float`, got `str`"),
        ("clientConnection: {qps: .nan}", "f: clientConnection.qps: Expected `float`"),
        ("clientConnection: {burst: -1}", "f: clientConnection.burst: Expected `int` >= 0"),
        ("percentageOfNodesToScore: 101", "f: percentageOfNodesToScore: Expected `int` <= 100"),
        ("podInitialBackoffSeconds: 11", "f: podMaxBackoffSeconds: must be at least"),
        (
            "leaderElection: {retryPeriod: '2'}",
            "f: leaderElection.retryPeriod: '2' is not a duration such as '15s'",
        ),
        ("leaderElection: {leaseDuration: 10s}", "f: leaderElection: leaseDuration (10s) must be"),
        ("leaderElection: {retryPeriod: 9s}", "f: leaderElection: renewDeadline (10s) must be"),
        ("leaderElection: {resourceLock: endpoints}", "f: leaderElection: resourceLock is"),
        ("profiles: [schedulerName: 'a ']", "f: profiles[0].schedulerName: 'a ' has spaces"),
        ("profiles: [{}, {}]", "f: profiles[1].schedulerName: two profiles are named 'kscheduler'"),
        (
            "extenders: [{urlPrefix: 'http://a.example'}, {urlPrefix: 'http://b.example'}]",
            "f: extenders: extenders are not supported ('http://a.example', 'http://b.example')",
        ),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(text, message):
    with pytest.raises(ConfigError) as caught:
        configured(text)
    assert str(caught.value).startswith(message)


def test_a_lease_is_checked_only_once_it_is_used():
    election = configured("leaderElection: {leaderElect: false, leaseDuration: 1s}").leader_election
    with pytest.raises(UserError, match="leaseDuration"):
        replace(election, leader_elect=True)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("apiVersion: kubescheduler.config.k8s.io/v1beta1", "read as v1"),
        ("apiVersion: kubescheduler.config.k8s.io/v1beta2", "read as v1"),
        ("apiVersion: kubescheduler.config.k8s.io/v1beta3", "read as v1"),
        ("healthzBindAddress: 0.0.0.0:10251", "use --bind-address and --secure-port"),
        ("leaderElection: {resourceLock: endpointsleases}", "only the Lease is locked"),
        ("profiles: []", "no NUMA plugin"),
    ],
)
def test_notices(text, notice):
    [given] = parse(BARE | yaml.safe_load(text), "f").notices
    assert notice in given


@pytest.mark.parametrize(
    "text",
    [
        "profiles: [{schedulerName: a}, {schedulerName: default-scheduler}]",
        "leaderElection: {resourceName: kube-scheduler}",
    ],
)
def test_kube_schedulers_names_need_the_flag(text):
    with pytest.raises(ConfigError, match="--replace-default-scheduler"):
        refuse_default_scheduler(configured(text))


def test_kube_schedulers_lease_may_be_named_if_it_is_not_taken():
    text = "leaderElection: {leaderElect: false, resourceName: kube-scheduler}"
    assert refuse_default_scheduler(configured(text)) is None


@pytest.mark.parametrize(
    "documents",
    [
        [BARE],
        [{"kind": "Namespace"}, None, "text", BARE],
        [config_map(other="a: [", any_key=yaml.safe_dump(BARE)), {"kind": "Deployment"}],
        [config_map(a=json.dumps(BARE, indent="\t"))],
        [config_map(a="\ufeff" + yaml.safe_dump(BARE, line_break="\r\n"))],
        [{"kind": "List", "items": [config_map(), config_map(a=yaml.safe_dump(BARE))]}],
    ],
)
def test_the_configuration_is_found_among_other_documents(tmp_path, documents):
    (path := tmp_path / "f").write_text(yaml.safe_dump_all(documents))
    assert [each.scheduler_name for each in load(path).profiles] == ["mine"]


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([], "no configuration here"),
        ([config_map(a="b")], "no configuration here"),
        ([BARE, config_map(a=yaml.safe_dump(BARE))], "2 configurations in one file"),
        ([{"kind": HEAD["kind"]}], "missing required field `apiVersion`"),
        ([config_map(a=yaml.safe_dump(HEAD) + "kind: x")], r"key 'a'\): line 3: the key 'kind' is"),
        ([BARE | {"padding": "x" * (4 << 20)}], "larger than the limit of 4 MiB"),
    ],
)
def test_files_without_one_configuration(tmp_path, documents, message):
    (path := tmp_path / "f").write_text("\n".join(map(json.dumps, documents)))
    with pytest.raises(ConfigError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("15s", 15), ("1h2m3s", 3723), ("1.5m", 90), ("250ms", 0.25)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@given(st.text("0123456789.+-hmsnuµ d") | st.text())
def test_any_text_is_a_duration_or_is_refused(text):
    try:
        assert 0 <= parse_duration(text) < float("inf")
    except ValueError as error:
        assert "is not a duration" in str(error)
