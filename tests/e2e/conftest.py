import os
from pathlib import Path

import pytest

from tests.e2e.rig import Rig, obstacle


@pytest.fixture(scope="session")
def rig():
    if why := obstacle():
        pytest.skip(why)
    binaries = Path(os.environ.get("KUBEBUILDER_ASSETS", ""))
    if not (binaries / "kubelet").is_file():
        pytest.skip("KUBEBUILDER_ASSETS names no folder with a kubelet")
    return Rig(binaries)
