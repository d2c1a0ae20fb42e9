"""Runs the examples in README.md and docs/.

- A `console` block is run if its commands need no cluster, and must show their very output.
  A line of `...` stands for any lines.
- A `python` block that begins with `# NAME.py` is saved under that name, and the tests are run.
- A `yaml` block that is a whole KubeSchedulerConfiguration must load.
"""

import re
import shlex
import subprocess
import sys

import pytest

from kscheduler import framework
from tests.commands import kscheduler
from tests.shared import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    return [(page.name, text) for page in PAGES for text in fence.findall(page.read_text())]


def sessions():
    for page, text in blocks("console"):
        for part in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, _, output = part.partition("\n")
            if re.match(r"kscheduler .*-f config/", command) and "--cluster" not in command:
                yield pytest.param(command, output, id=f"{page}: {command.split()[1]}")


@pytest.mark.parametrize(("command", "output"), list(sessions()))
def test_a_command_prints_what_the_page_shows(command, output, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    words = shlex.split(command)[1:]
    monkeypatch.syspath_prepend(ROOT / "config" / "examples" / "plugin")
    ran = kscheduler(*words)
    lines = output.rstrip("\n").splitlines()
    pattern = "".join(r"(?:.*\n)*" if x.strip() == "..." else re.escape(x) + "\n" for x in lines)
    assert re.fullmatch(pattern, ran.err + ran.out), ran.err + ran.out


def test_the_configurations_load(tmp_path):
    whole = [(page, text) for page, text in blocks("yaml") if "kind: KubeSchedulerConf" in text]
    assert whole
    for page, text in whole:
        (tmp_path / page).write_text(text)
        ran = kscheduler("config", "check", tmp_path / page)
        assert ran.status == 0, ran.err


def test_the_python_examples_pass_as_a_suite_of_their_own(cluster, tmp_path):
    files = {m[1]: text for _, text in blocks("python") if (m := re.match(r"# (\w+\.py)\n", text))}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    suite = [sys.executable, "-m", "pytest", f"--kscheduler-kubeconfig={cluster.kubeconfig}"]
    done = subprocess.run(suite, cwd=tmp_path, capture_output=True, text=True)
    tests = sum(text.count("\ndef test_") for text in files.values())
    assert f" {tests} passed" in done.stdout, done.stdout + done.stderr


def test_the_plugin_page_names_all_that_the_framework_exports():
    text = (ROOT / "docs" / "plugins.md").read_text()
    assert [name for name in framework.__all__ if not re.search(rf"\b{name}\b", text)] == []
