import base64
import json
import os
import sys

import pytest

from kscheduler.kube import credentials, kubeconfig
from kscheduler.kube.client import ConnectError
from kscheduler.server.certificates import issue
from kscheduler.testing.control_plane import SERVER_NAME
from kscheduler.testing.process import wait_until
from tests.integration.proxy import Tunnel

EXEC_VERSION = "client.authentication.k8s.io/v1"
PLUGIN = """
import json, os, pathlib, sys
folder = pathlib.Path(sys.argv[1])
with (folder / "calls").open("a") as calls:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=calls)
status = json.loads((folder / os.environ["STATUS_FILE"]).read_text())
print(json.dumps({"apiVersion": sys.argv[2], "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture(autouse=True)
def eager_reloads(monkeypatch):
    monkeypatch.setattr(credentials, "_MIN_RELOAD_SECONDS", 0)


@pytest.fixture
def who(background):
    def ask(client):
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        review = json.loads(background.run(client.request("POST", path, {})))
        return review["status"]["userInfo"]["username"].rpartition(":")[2]

    return ask


@pytest.fixture
def connect(background, cluster):
    return lambda user=None, **more: background.connect(cluster.write_kubeconfig(user, more))


@pytest.fixture
def plugin(tmp_path):
    """Sets what the credential plugin prints, and gives the kubeconfig's user."""

    def issuing(**status):
        (tmp_path / "status").write_text(json.dumps(status))
        command = {"command": sys.executable, "args": ["-c", PLUGIN, str(tmp_path), EXEC_VERSION]}
        env = [{"name": "STATUS_FILE", "value": "status"}]
        return {
            "exec": {**command, "apiVersion": EXEC_VERSION, "env": env, "provideClusterInfo": True}
        }

    return issuing


def encoded(data):
    return base64.b64encode(data).decode()


def test_a_client_certificate_in_the_kubeconfig(cluster, connect, who):
    pair = issue("alice", authority=cluster.authority)
    user = {
        "client-certificate-data": encoded(pair.certificate),
        "client-key-data": encoded(pair.key),
    }
    assert who(connect(user)) == "alice"


def test_a_client_certificate_in_files_that_rotate(cluster, connect, who, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    certificate, key = cluster.new_file("user.crt"), cluster.new_file("user.key")

    def become(name):
        pair = issue(name, authority=cluster.authority)
        certificate.write_bytes(pair.certificate)
        key.write_bytes(pair.key)

    become("alice")
    client = connect({"client-certificate": certificate.name, "client-key": key.name})
    assert who(client) == "alice"
    become("bob")
    assert who(client) == "bob"


def test_a_token_file_is_read_again_and_may_vanish(cluster, connect, who, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    file = tmp_path / "token"
    file.write_text(cluster.service_account_token("first") + "\n")
    client = connect({"tokenFile": str(file)})
    assert who(client) == "first"
    file.write_text(cluster.service_account_token("second"))
    assert who(client) == "second"
    file.unlink()
    assert who(client) == "second"


def test_a_refused_token_is_replaced_at_once(cluster, connect, who, tmp_path):
    file = tmp_path / "token"
    file.write_text("revoked")
    client = connect({"tokenFile": str(file)})
    file.write_text(cluster.token)
    assert who(client) == "admin"


def test_a_plugin_runs_once_for_a_token_that_lasts(cluster, connect, plugin, who, tmp_path):
    client = connect(plugin(token=cluster.token, expirationTimestamp="2999-01-01T00:00:00Z"))
    assert [who(client), who(client)] == ["admin", "admin"]
    [call] = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    assert call["spec"]["cluster"]["server"] == cluster.server
    assert base64.b64decode(call["spec"]["cluster"]["certificate-authority-data"]).startswith(b"--")


def test_a_plugin_runs_again_when_its_token_expires(cluster, connect, plugin, who):
    client = connect(plugin(token=cluster.token, expirationTimestamp="2001-01-01T00:00:00Z"))
    plugin(token=cluster.service_account_token("next"))
    assert who(client) == "next"


def test_a_plugin_may_give_a_certificate(cluster, connect, plugin, who):
    pair = issue("carol", authority=cluster.authority)
    user = plugin(clientCertificateData=pair.certificate.decode(), clientKeyData=pair.key.decode())
    assert who(connect(user)) == "carol"


def test_impersonation(cluster, connect, who):
    assert who(connect({"token": cluster.token, "as": "dave", "as-groups": ["a", "b"]})) == "dave"


def test_the_first_file_of_a_merged_kubeconfig_wins(
    background, cluster, who, tmp_path, monkeypatch
):
    first = tmp_path / "first"
    token = cluster.service_account_token("merged")
    context = {"name": "mine", "context": {"cluster": "test", "user": "test"}}
    users = [{"name": "test", "user": {"token": token}}]
    first.write_text(json.dumps({"current-context": "mine", "contexts": [context], "users": users}))
    files = [tmp_path / "absent", first, cluster.kubeconfig]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert who(background.connect()) == "merged"


def test_in_cluster(background, cluster, who, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.service_account_token("pod"))
    (tmp_path / "ca.crt").write_bytes(cluster.authority.certificate)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    assert who(background.connect()) == "pod"


def test_the_server_is_checked_under_tls_server_name(background, connect, who):
    assert who(connect(**{"tls-server-name": SERVER_NAME})) == "admin"
    with pytest.raises(ConnectError, match="certificate is not trusted: Hostname mismatch"):
        background.run(connect(**{"tls-server-name": "other.invalid"}).check())


def test_another_authority_is_refused_unless_checks_are_off(background, connect, who):
    stranger = {"certificate-authority-data": encoded(issue("stranger").certificate)}
    with pytest.raises(ConnectError, match="certificate is not trusted"):
        background.run(connect(**stranger).check())
    assert who(connect(**stranger, **{"insecure-skip-tls-verify": True})) == "admin"


def test_proxy_url_with_a_login(cluster, connect, who):
    with Tunnel(cluster) as tunnel:
        proxy = f"http://me:s3cret@127.0.0.1:{tunnel.port}"
        assert who(connect(**{"proxy-url": proxy, "tls-server-name": SERVER_NAME})) == "admin"
        [request] = wait_until(lambda: tunnel.requests)
    assert (request.method, request.path) == ("CONNECT", f"127.0.0.1:{cluster.port}")
    assert request.headers["proxy-authorization"] == "Basic " + encoded(b"me:s3cret")
    assert "authorization" not in request.headers


@pytest.mark.parametrize("user", [{"token": "wrong"}, {}])
def test_bad_credentials_are_named_as_such(background, connect, user):
    with pytest.raises(ConnectError, match="refused our credentials"):
        background.run(connect(user).check())
