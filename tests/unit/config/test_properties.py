"""Whatever a file holds, it gives runnable profiles or a ConfigError of one line."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscheduler.config import POINTS, ConfigError, names, parse, resolve
from kscheduler.config.decoding import decode
from kscheduler.config.errors import Place
from kscheduler.config.schema import RawConfiguration
from kscheduler.framework.registry import Registry
from tests.shapes import any_json, shaped_like

HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
REGISTRY = Registry()
FOREIGN = [*names.ALIASES, *names.SUCCESSORS, *names.FIT_STRATEGIES, *names.PASSED_OVER]

plugin_names = st.sampled_from([*REGISTRY, *FOREIGN, "*"])
entries = st.lists(st.fixed_dictionaries({"name": plugin_names}), max_size=2)
plugin_sets = st.fixed_dictionaries({"enabled": entries, "disabled": entries})
profiles = st.fixed_dictionaries(
    {
        "plugins": st.dictionaries(
            st.sampled_from(["multiPoint", "score", "filter"]) | st.sampled_from(POINTS),
            plugin_sets,
            max_size=2,
        ),
        "pluginConfig": st.lists(
            st.fixed_dictionaries({"name": plugin_names, "args": st.just({}) | any_json}),
            max_size=1,
        ),
    }
)


def is_one_plain_line(error):
    return str(error).startswith("f: ") and str(error).isprintable()


@given(shaped_like(RawConfiguration) | profiles.map(lambda each: HEAD | {"profiles": [each]}))
def test_any_document(document):
    try:
        resolved = resolve(parse(document, "f"), REGISTRY, lambda notice: None)
    except ConfigError as error:
        assert is_one_plain_line(error)
        return
    for profile in resolved:
        assert len(profile.points["queueSort"]) == 1
        for point, plugins in profile.points.items():
            assert len(set(plugins)) == len(plugins)
            assert all(point in REGISTRY[name].points for name in plugins)


@pytest.mark.parametrize("name", [name for name in REGISTRY if REGISTRY[name].args])
@given(data=st.data())
def test_any_arguments(name, data):
    struct = REGISTRY[name].args
    try:
        assert isinstance(decode(data.draw(shaped_like(struct)), struct, Place("f")), struct)
    except ConfigError as error:
        assert is_one_plain_line(error)
