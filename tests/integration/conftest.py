"""`cluster`, `api` and `run_scheduler` come from kscheduler.testing.fixtures.

Here the scheduler runs under the chart's ServiceAccount, so a missing permission fails a test.
"""

import pytest
import yaml

from tests.shared import ROOT

ACCESS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")


@pytest.fixture(scope="session")
def control_plane(control_plane):
    for manifest in yaml.safe_load_all((ROOT / "config/kscheduler.yaml").read_text()):
        if manifest["kind"] in ACCESS:
            control_plane.api.apply(manifest)
    control_plane.keep()
    return control_plane


@pytest.fixture
def scheduler_user(cluster):
    return {"token": cluster.service_account_token("kscheduler", "kube-system")}
