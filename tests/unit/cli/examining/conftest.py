import pytest

from tests.commands import on_objects


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def run(tmp_path):
    return lambda words, *objects, profile=None: on_objects(tmp_path, words, objects, profile)


@pytest.fixture
def simulate(run):
    return lambda *objects, profile=None: run("simulate -o json", *objects, profile=profile)
