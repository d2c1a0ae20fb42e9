import json
import sys

from tests.e2e.fleet_trials import NODES


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(8 if metafunc.config.getoption("--long") else 1))


def test_preemption_and_gangs_on_real_kubelets(rig, tmp_path, seed):
    """One test, since the trials share a control plane that lives in the rig's namespaces."""
    nodes = tmp_path / "nodes.jsonl"
    nodes.write_text("\n".join(map(json.dumps, NODES)))
    result = rig.run("up", nodes, sys.executable, "-m", "tests.e2e.fleet_trials", seed)
    assert result.returncode == 0, result.stderr
