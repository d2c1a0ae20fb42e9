"""Runs kscheduler's commands in this process."""

import io
import json
import logging
import math
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from kscheduler.cli import terminal
from kscheduler.cli.main import main
from tests.shared import ROOT

EXAMPLES = ROOT / "config" / "examples"


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def words(self):
        """The output, whatever its line breaks."""
        return " ".join(self.out.split())

    @property
    def pods(self):
        return {pod["name"]: pod for pod in self.json["pods"]}

    @property
    def nodes(self):
        return {name: pod["node"] for name, pod in self.pods.items()}


def kscheduler(*words, progress_every=math.inf):
    """Progress is left out, unless the test asks for it: it shows only on a slow machine."""
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        patch.object(terminal, "PROGRESS_SECONDS", progress_every),
        patch.object(logging.root, "handlers", []),  # As in a process of its own.
    ):
        status = main([str(word) for word in words])
    return Ran(status, out.getvalue(), err.getvalue())


def configuration(*profiles):
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return {**kind, "profiles": list(profiles)}


def on_objects(folder, words, objects, profile=None):
    """Writes the objects, and the profile if there is one, to files for the command."""
    (folder / "objects.json").write_text(json.dumps({"kind": "List", "items": list(objects)}))
    flags = ["-f", folder / "objects.json"]
    if profile is not None:
        (folder / "config.json").write_text(json.dumps(configuration(profile)))
        flags += ["--config", folder / "config.json"]
    return kscheduler(*words.split(), *flags)
