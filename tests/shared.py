"""Files beside the checkout that are not part of the project, and are read in place."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def shared_file(name):
    """The file's path. Skips the calling test, or module, if it is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is not beside this checkout", allow_module_level=True)
    return path
