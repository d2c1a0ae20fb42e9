import tempfile
from pathlib import Path

import pytest

from kscheduler.agent.faults import Fault
from kscheduler.agent.pod_resources import read_pod_resources
from kubelet_rig import rpc


def test_a_socket_is_reached_however_long_its_path(tmp_path):
    folder = tmp_path / ("long" * 30)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        folder.symlink_to(short)
        answers = {"GetAllocatableResources": lambda _: {2: [1, 2]}}
        with rpc.serve(Path(short, "kubelet.sock"), answers):
            assert read_pod_resources(folder / "kubelet.sock").cpus == {1, 2}
        with pytest.raises(Fault, match="it is down"):
            read_pod_resources(folder / "kubelet.sock")
