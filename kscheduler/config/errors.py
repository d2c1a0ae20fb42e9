"""How a mistake in a file is reported."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from kscheduler.api.errors import UserError

_LONGEST_QUOTE = 80


class ConfigError(UserError):
    """A mistake in the configuration: its file, its key's path and what would be right."""

    def __init__(self, source: str, path: str, problem: str) -> None:
        super().__init__(Place(source, path).say(problem))
        self.source = source
        self.path = path
        self.problem = problem


@dataclass(frozen=True)
class Place:
    """A key in a file. `place / "name"` and `place / 0` lead further in."""

    source: str
    path: str = ""

    def __truediv__(self, step: str | int) -> "Place":
        suffix = f"[{step}]" if isinstance(step, int) else f".{step}"
        return Place(self.source, (self.path + suffix).lstrip("."))

    def say(self, message: str) -> str:
        return printable(": ".join(part for part in (self.source, self.path, message) if part))

    def error(self, problem: str) -> ConfigError:
        return ConfigError(self.source, self.path, problem)


def printable(text: str) -> str:
    """With control characters written out, so that they cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(value: object) -> str:
    """A value from a file, cut short for a message."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def closest(word: object, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that the word is most likely a misspelling of."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word)[:_LONGEST_QUOTE].lower(), by_lower, 1, cutoff)
    return by_lower[matches[0]] if matches else None


def advice(word: object, choices: Iterable[str]) -> str:
    """What to write in place of a word that is not among the choices."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"did you mean {match!r}?"
    return f"use one of {', '.join(map(repr, choices))}" if choices else "remove it"
