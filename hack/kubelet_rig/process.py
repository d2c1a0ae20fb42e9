"""A child process with a log file."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from .basics import RigError, T, wait_for


class Process:
    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        self.log = log
        self._command = command
        self.start()

    @property
    def pid(self) -> int:
        return self._child.pid

    def start(self) -> None:
        """May be called again after `stop`. The log goes on."""
        with self.log.open("ab") as out:
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )

    def stop(self) -> None:
        self._child.kill()
        self._child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait_for(self, what: str, probe: Callable[[], T | None], timeout: float = 60) -> T:
        """Like `basics.wait_for`, but fails as soon as the process dies, and quotes its log."""

        def checked() -> T | None:
            if self._child.poll() is not None:
                raise RigError(f"process exited while waiting for {what}")
            return probe()

        try:
            return wait_for(what, checked, timeout)
        except RigError as error:
            tail = self.log.read_text(errors="replace")[-3000:]
            raise RigError(f"{error}\nend of {self.log.name}:\n{tail}") from None
