import json

import pytest

from tests.e2e.agent_trials import TRIALS


def test_the_agent_beside_real_kubelets(rig):
    """One test, since the trials share a control plane that lives in the rig's namespaces."""
    result = rig.python("-m", "tests.e2e.agent_trials", rig.binaries)
    assert result.returncode == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert list(outcomes) == [trial.__name__ for trial in TRIALS]
    if failures := [f"{name}:\n{why}" for name, why in outcomes.items() if why]:
        pytest.fail("\n".join(failures), pytrace=False)
