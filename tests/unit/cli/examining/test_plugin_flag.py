import pytest

from kscheduler.framework import FilterPlugin, Status
from kscheduler.testing import node, pod, profile

FLAG = f"--plugin={__name__}:Closed"


class Closed(FilterPlugin):
    def filter_node(self, state, pod, node):
        return Status.unschedulable("node(s) were closed")


@pytest.mark.parametrize(
    ("own", "runs"),
    [
        (None, True),
        (profile(), True),
        (profile("Closed"), True),
        ({"plugins": {"multiPoint": {"disabled": [{"name": "Closed"}]}}}, False),
    ],
)
def test_the_plugin_runs_unless_the_file_says_otherwise(run, own, runs):
    ran = run(f"simulate {FLAG}", node("a"), pod("p"), profile=own)
    assert (ran.status, "node(s) were closed" in ran.words) == (int(runs), runs)


def test_a_plugin_that_cannot_be_imported_is_bad_input(run):
    ran = run("simulate --plugin absent:Closed", node("a"), pod("p"))
    assert ran.status == 2
    assert "cannot load the plugin absent:Closed: ModuleNotFoundError" in ran.err
