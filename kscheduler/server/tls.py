"""The server's side of TLS. Certificates in files are read again when they are replaced."""

import logging
import ssl
from pathlib import Path

from kscheduler.kube.tls import load_key_pair
from kscheduler.server.certificates import KeyPair, host_names, issue
from kscheduler.server.settings import KeyFiles, Serving, ServingError

log = logging.getLogger(__name__)


def server_context(serving: Serving) -> ssl.SSLContext:
    """Raises ServingError."""
    default = _Rotating(serving, serving.key_files) if serving.key_files else None
    named = [_Rotating(serving, files) for files in serving.named_key_files]
    named.sort(key=lambda each: not each.files.hosts)  # Names that were spelt out come first.

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, host: str | None, _: object) -> None:
        host = host or serving.address
        patterns = (host, "*." + host.partition(".")[2])
        matches = (each for pattern in patterns for each in named if pattern in each.hosts)
        if chosen := next(matches, default):
            connection.context = chosen.current()

    context = default.current() if default else _self_signed(serving)
    context.sni_callback = choose
    return context


class _Rotating:
    def __init__(self, serving: Serving, files: KeyFiles) -> None:
        self.files, self._serving = files, serving
        self._pair: KeyPair | None = None
        self._load()

    def current(self) -> ssl.SSLContext:
        try:
            self._load()
        except ServingError as error:  # The two files are seldom replaced at the same instant.
            log.warning("Keeping the old serving certificate: %s", error)
        return self._context

    def _load(self) -> None:
        files = self.files
        try:
            pair = KeyPair(Path(files.certificate).read_bytes(), Path(files.key).read_bytes())
            if pair != self._pair:
                self._context = _context(self._serving, pair)
                self.hosts = files.hosts or host_names(pair.certificate)
                self._pair = pair
        except (ssl.SSLError, ValueError):
            raise ServingError(
                f"{files.certificate} and {files.key} are not a PEM certificate and its key"
            ) from None
        except OSError as error:
            raise ServingError(f"cannot read {error.filename}: {error.strerror}") from None


def _self_signed(serving: Serving) -> ssl.SSLContext:
    hosts = ["localhost", "127.0.0.1", "::1"]
    context = _context(serving, issue("kscheduler", hosts))
    if serving.ciphers:  # Suites that were chosen for kube-scheduler's own key may all need RSA.
        pair = issue("kscheduler", hosts, elliptic=False)
        load_key_pair(context, pair.certificate, pair.key)
    return context


def _context(serving: Serving, pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = serving.min_version
    if serving.ciphers:
        try:
            context.set_ciphers(":".join(serving.ciphers))
        except ssl.SSLError:
            raise ServingError("OpenSSL offers none of the --tls-cipher-suites") from None
    elif serving.ciphers is not None:  # Only suites of TLS 1.3 were named.
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    load_key_pair(context, pair.certificate, pair.key)
    return context
