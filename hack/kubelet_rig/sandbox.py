"""Moves the rig into private namespaces. All its processes and files end with them."""

import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

from . import mounts
from .basics import RigError

STATE_DIR = Path("/run/kubelet-rig")
# The kubelet refuses 127.0.0.1 as a node address, so loopback gets a second one.
NODE_IP = "192.0.2.1"

_MARKER = "KUBELET_RIG_SANDBOX"
_NAMESPACES = ["--map-root-user", "--mount", "--net", "--pid", "--cgroup", "--ipc", "--uts"]
UNSHARE = ["unshare", *_NAMESPACES, "--kill-child", "--mount-proc"]
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1


def enter() -> None:
    """Restart this program as process 1 of new namespaces. Returns only there."""
    if not os.environ.pop(_MARKER, None):
        command = [*UNSHARE, sys.executable]
        os.execvpe(command[0], [*command, *sys.orig_argv[1:]], {**os.environ, _MARKER: "1"})
    if os.getpid() != 1 or Path("/proc/self/uid_map").read_text().split()[2] != "1":
        raise RigError("not inside private namespaces")
    mounts.mount("tmpfs", "/run")  # also hides the host's runtime and D-Bus sockets
    STATE_DIR.mkdir()
    _start_loopback()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


def _start_loopback() -> None:
    with socket.socket() as sock:
        fcntl.ioctl(sock, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(NODE_IP))
        fcntl.ioctl(sock, _SIOCSIFADDR, address)
