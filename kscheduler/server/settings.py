"""Where and how to serve, in kube-scheduler's terms. Cheap to import, unlike the server."""

import re
import ssl
from dataclasses import dataclass

from kscheduler.api.errors import UserError

# Python's ssl module has given up on the versions before 1.2.
TLS_VERSIONS = {
    "VersionTLS10": ssl.TLSVersion.TLSv1_2,
    "VersionTLS11": ssl.TLSVersion.TLSv1_2,
    "VersionTLS12": ssl.TLSVersion.TLSv1_2,
    "VersionTLS13": ssl.TLSVersion.TLSv1_3,
}
_TLS13_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
_SUITE = re.compile(r"TLS_(?:(ECDHE_(?:ECDSA|RSA))|RSA)_WITH_(\w+)")
_CIPHERS = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_256_CBC_SHA": "AES256-SHA",
    "AES_128_CBC_SHA256": "AES128-SHA256",
    "CHACHA20_POLY1305": "CHACHA20-POLY1305",
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    "3DES_EDE_CBC_SHA": "DES-CBC3-SHA",
    "RC4_128_SHA": "RC4-SHA",
}


class ServingError(UserError):
    """The endpoints cannot be served as the flags ask."""


@dataclass(frozen=True)
class KeyFiles:
    certificate: str
    key: str
    hosts: tuple[str, ...] = ()  # The names that it serves; by default, those it was issued for.


@dataclass(frozen=True)
class Serving:
    address: str
    port: int
    key_files: KeyFiles | None = None  # Without any, a self-signed certificate is made.
    named_key_files: tuple[KeyFiles, ...] = ()
    min_version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_2
    ciphers: tuple[str, ...] | None = None  # For TLS 1.2, by OpenSSL's names.


def openssl_ciphers(suites: str) -> tuple[str, ...]:
    """Go's names, with commas between. As in Go, the suites of TLS 1.3 cannot be chosen."""
    names = (name.strip() for name in suites.split(","))
    return tuple(_openssl_name(name) for name in names if name not in _TLS13_SUITES)


def _openssl_name(suite: str) -> str:
    match = _SUITE.fullmatch(suite)
    if not match or match[2] not in _CIPHERS:
        raise ValueError(
            f"{suite!r} is not a cipher suite such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
        )
    exchange = f"{match[1].replace('_', '-')}-" if match[1] else ""
    return exchange + _CIPHERS[match[2]]
