import argparse
import json
import logging
import re
import subprocess

import pytest

from kscheduler.cli import logs, run, run_flags
from kscheduler.cli.main import main
from kscheduler.config import parse
from kscheduler.testing.binaries import assets

HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
FILE = {
    **HEAD,
    "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf", "qps": 7, "burst": 9},
    "leaderElection": {"leaderElect": False, "resourceName": "ours", "retryPeriod": "3s"},
}


@pytest.fixture(autouse=True)
def process_left_as_found(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(run.gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(run.signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    yield
    logging.root.setLevel(level)
    logging.captureWarnings(False)


def parser():
    configured = argparse.ArgumentParser(allow_abbrev=False)
    run.configure(configured)
    return configured


def with_flags(*flags):
    return run_flags.overridden(parse(FILE, "file"), parser().parse_args(flags))


def test_without_flags_the_file_stands():
    assert with_flags() == parse(FILE, "file")


def test_flags_beat_the_file():
    flags = "--leader-elect --leader-elect-lease-duration=1m --kubeconfig= --kube-api-qps -1"
    configuration = with_flags(*flags.split())
    election, connection = configuration.leader_election, configuration.client_connection
    assert (election.leader_elect, election.lease_duration) == (True, 60)
    assert (election.resource_name, election.retry_period) == ("ours", 3)
    assert (connection.kubeconfig, connection.qps, connection.burst) == ("", -1, 9)


@pytest.mark.parametrize("flags", ["-v=4", "-v 4", "--v=4", "--v 4"])
def test_verbosity_is_spelt_as_for_klog(flags):
    assert parser().parse_args(flags.split()).verbosity == 4


def test_every_flag_of_the_real_kube_scheduler_is_accepted():
    usage = subprocess.check_output([assets() / "kube-scheduler", "--help"], text=True)
    theirs = set(re.findall(r"^ +(?:-., )?(--[a-z0-9-]+)", usage, re.MULTILINE))
    assert len(theirs) > 50
    assert theirs - parser()._option_string_actions.keys() == {"--version"}  # main answers that.


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--leader-elect=maybe", "neither true nor false"),
        ("--leader-elect-retry-period=2", "not a duration"),
        ("--leader-elect-resource-name=a/b", "not a name"),
        ("--secure-port=70000", "not a port"),
        ("--bind-address=here", "'here' does not appear to be"),
        ("--tls-min-version=1.2", "VersionTLS12"),
        ("--tls-cipher-suites=AES128-SHA", "not a cipher suite"),
        ("--tls-sni-cert-key=one.crt", "CERT,KEY"),
        ("--write-config-to=out.yaml", "kscheduler config check"),
    ],
)
def test_a_bad_value_is_explained(capsys, flag, cause):
    with pytest.raises(SystemExit, match="2"):
        parser().parse_args([flag])
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "profile", "cause"),
    [
        ("--config=absent.yaml", {}, "absent.yaml"),
        ("", {"plugins": {"filter": {"enabled": [{"name": "NodeNam"}]}}}, "'NodeName'?"),
        ("", {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"x": 1}}]}, "args"),
        ("", {"schedulerName": "default-scheduler"}, "--replace-default-scheduler"),
        ("--leader-elect-resource-name=kube-scheduler", {}, "--replace-default-scheduler"),
        ("--leader-elect-lease-duration=1s", {}, "must be longer than renewDeadline"),
        ("--tls-cert-file=tls.crt", {}, "must be given together"),
        ("", {}, "no kubeconfig at"),
    ],
)
def test_a_failed_start_is_one_line(capsys, tmp_path, flags, profile, cause):
    file = tmp_path / "config.json"
    file.write_text(json.dumps({**HEAD, "profiles": [profile]}))
    assert main([f"--config={file}", "--bind-address=127.0.0.1", *flags.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_message_is_one_line_and_details_need_verbosity(capsys, style):
    logs.start(parser().parse_args([f"--logging-format={style}"]))
    logging.getLogger("kscheduler").debug("detail")
    logging.getLogger("kscheduler").warning("one\n%s", "two")
    [line] = capsys.readouterr().err.splitlines()
    assert r"one\ntwo" in line
