import ssl
from contextlib import suppress

import pytest

from kscheduler.kube.tls import client_context
from kscheduler.server.certificates import host_names, issue
from kscheduler.server.settings import KeyFiles, Serving, ServingError, openssl_ciphers
from kscheduler.server.tls import server_context


def handshake(serving, host=None, newest=ssl.TLSVersion.TLSv1_3):
    """The client's end of a connection made in memory."""
    context = client_context(b"", verify=False)
    context.maximum_version = newest
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=host)
    server = server_context(serving).wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client


def serving(**settings):
    return Serving("127.0.0.1", 1, **settings)


@pytest.fixture
def files(tmp_path):
    def write(name, issued_for=(), hosts=()):
        pair = issue(name, issued_for)
        (tmp_path / f"{name}.crt").write_bytes(pair.certificate)
        (tmp_path / f"{name}.key").write_bytes(pair.key)
        return KeyFiles(str(tmp_path / f"{name}.crt"), str(tmp_path / f"{name}.key"), hosts)

    return write


@pytest.mark.parametrize(
    ("suite", "chosen"),
    [
        ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"),
        ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", "ECDHE-ECDSA-CHACHA20-POLY1305"),
        ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "ECDHE-RSA-AES256-GCM-SHA384"),
    ],
)
def test_only_the_named_suites_are_used(suite, chosen):
    ciphers = openssl_ciphers(f"TLS_AES_128_GCM_SHA256,TLS_RSA_WITH_RC4_128_SHA,{suite}")
    assert handshake(serving(ciphers=ciphers), newest=ssl.TLSVersion.TLSv1_2).cipher()[0] == chosen


@pytest.mark.parametrize(
    "settings",
    [
        {"min_version": ssl.TLSVersion.TLSv1_3},
        {"ciphers": openssl_ciphers("TLS_AES_128_GCM_SHA256")},
    ],
)
def test_tls_1_2_can_be_shut_out(settings):
    assert handshake(serving(**settings)).version() == "TLSv1.3"
    with pytest.raises(ssl.SSLError):
        handshake(serving(**settings), newest=ssl.TLSVersion.TLSv1_2)


@pytest.mark.parametrize(
    ("host", "name"),
    [("a.example", "exact"), ("b.example", "wild"), ("c.example", "told"), ("other", "default")],
)
def test_a_certificate_is_chosen_by_host_name(files, host, name):
    named = (
        files("wild", ["*.example"]),
        files("exact", ["a.example", "c.example"]),
        files("told", hosts=("c.example",)),
    )
    client = handshake(serving(key_files=files("default"), named_key_files=named), host)
    presented = ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True))
    assert host_names(presented.encode())[0] == name


def test_unusable_files_are_named(files):
    one, other = files("one"), files("other")
    with pytest.raises(ServingError, match=r"other\.key are not a PEM certificate and its key"):
        server_context(serving(key_files=KeyFiles(one.certificate, other.key)))
    with pytest.raises(ServingError, match=r"\.absent: No such file"):
        server_context(serving(key_files=KeyFiles(one.certificate, one.key + ".absent")))
