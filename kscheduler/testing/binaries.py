"""Where the control plane's programs come from: the machine, or conda-forge."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from kscheduler.api.errors import UserError

KUBERNETES_VERSION = "1.34"


class BinariesError(UserError):
    """A program that the tests need cannot be had."""


def assets(version: str | None = None) -> Path:
    """A folder with etcd and kube-apiserver: of this version, else $KUBEBUILDER_ASSETS if set."""
    folder = os.environ.get("KUBEBUILDER_ASSETS")
    if version or not folder:
        return fetch([f"kubernetes-server {version or KUBERNETES_VERSION}.*", "etcd"])
    if missing := [name for name in ("etcd", "kube-apiserver") if not Path(folder, name).exists()]:
        raise BinariesError(f"KUBEBUILDER_ASSETS is {folder}, which has no {' or '.join(missing)}")
    return Path(folder)


def program(name: str, package: str) -> Path:
    """A program from $KUBEBUILDER_ASSETS or PATH, else from this conda-forge package."""
    found = shutil.which(name, path=os.environ.get("KUBEBUILDER_ASSETS")) or shutil.which(name)
    return Path(found) if found else fetch([package]) / name


def fetch(specs: Sequence[str]) -> Path:
    """The `bin` folder of these conda-forge packages, installed once into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kscheduler")
    prefix = cache / hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:16]
    complete = prefix / ".complete"
    cache.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted fetch left.
            _install(specs, prefix)
            complete.touch()
    return prefix / "bin"


def _install(specs: Sequence[str], prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise BinariesError(
            "fetching programs needs py-rattler: install kscheduler[testing], "
            "or set KUBEBUILDER_ASSETS to a folder with etcd and kube-apiserver"
        ) from None

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # Rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise BinariesError(f"cannot fetch {', '.join(specs)} from conda-forge: {cause}") from error
