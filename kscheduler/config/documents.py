"""Reads YAML and JSON as people save them, and refuses input that would exhaust the reader."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import yaml

from kscheduler.config.errors import ConfigError, quoted

_JSON_SPACE = re.compile(r"[ \t\r\n]*(?:^---(?!\S)[ \t\r\n]*)*", re.MULTILINE)
_EXPONENT = re.compile(r"[-+]?(?:[0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]{1,2}")
_TAG = "tag:yaml.org,2002:"
_MERGE = _TAG + "merge"
_SCALARS = {
    _TAG + kind: getattr(yaml.constructor.SafeConstructor(), f"construct_yaml_{kind}")
    for kind in ("null", "bool", "int", "float")
}


@dataclass(frozen=True)
class Limits:
    size: int  # Bytes in the file.
    depth: int = 64  # Lists and mappings inside one another.
    aliased: int = 1 << 20  # Characters that YAML aliases may stand for, in all.
    unique_keys: bool = False  # Refuse a repeated key; otherwise its last value counts.


@dataclass(frozen=True)
class Document:
    value: Any
    line: int  # Where it starts, from 1.


def read_documents(path: str | PathLike[str], limits: Limits) -> list[Document]:
    """The documents of a file that are not empty."""
    try:
        with open(path, "rb") as file:
            data = file.read(limits.size + 1)
    except OSError as error:
        raise ConfigError(str(path), "", f"cannot read the file: {error.strerror}") from None
    return parse_documents(data, str(path), limits)


def parse_documents(data: bytes, source: str, limits: Limits) -> list[Document]:
    """Like `read_documents`, for a file's content."""
    if len(data) > limits.size:
        raise ConfigError(source, "", f"larger than the limit of {limits.size / 2**20:g} MiB")
    try:
        text = as_text(data)
        return [document for document in _parse(text, limits) if document.value is not None]
    except yaml.MarkedYAMLError as error:
        raise ConfigError(source, *_describe(error, text)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ConfigError(source, f"line {line}", error.reason) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(source, f"line {line}", "not text; save the file as UTF-8") from None
    except ValueError as error:
        raise ConfigError(source, "", str(error)) from None


def as_text(data: bytes) -> str:
    """Files that were joined with `cat` have their byte-order marks at the starts of lines."""
    return data.decode(json.detect_encoding(data)).replace("\n\ufeff", "\n")


def _parse(text: str, limits: Limits) -> list[Document]:
    # JSON is all but a subset of YAML, so the YAML reader also words what is wrong with bad JSON.
    try:
        return list(_json_documents(text, limits))
    except (ValueError, RecursionError):
        _check_limits(text, limits)
        return list(_yaml_documents(text, limits))


def _describe(error: yaml.MarkedYAMLError, text: str) -> tuple[str, str]:
    mark, start = error.problem_mark, error.context_mark
    context = f" ({error.context} on line {start.line + 1})" if error.context and start else ""
    if mark and text[mark.index : mark.index + 1] == "\t":
        context = "; indent YAML with spaces, not tabs"
    return f"line {mark.line + 1}" if mark else "", f"{error.problem}{context}"


def _json_documents(text: str, limits: Limits) -> Iterator[Document]:
    hook = _unique_dict if limits.unique_keys else None
    decoder = json.JSONDecoder(object_pairs_hook=hook, parse_float=_number)
    line, start, end = 1, 0, 0
    while (space := _JSON_SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        value, end = decoder.raw_decode(text, start)
        if not isinstance(value, dict | list) or _deeper_than(value, limits.depth):
            raise ValueError("not a JSON document within the limits")
        yield Document(value, line)


def _number(written: str | float) -> int | float:
    """Kubernetes takes 2.0 and 1e3 for whole numbers."""
    number = float(written)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("repeated key")
    return mapping


def _deeper_than(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


@dataclass
class _Extent:
    """A YAML node as it would be with its aliases written out."""

    anchor: str | None
    size: int = 1
    height: int = 0


def _check_limits(text: str, limits: Limits) -> None:
    """Works on the flat stream of events, since building a deep tree overflows the C stack."""
    anchors: dict[str | None, _Extent] = {}
    parents = [_Extent(None)]
    aliased = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            node = anchors[event.anchor] = _Extent(event.anchor, len(event.value) + 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            parents.append(_Extent(event.anchor, height=1))
            node = _Extent(None)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = parents.pop()
            anchors[node.anchor] = node
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _fault(event, f"the alias *{event.anchor} has no finished anchor before it")
            node = anchors[event.anchor]
            aliased += node.size
        else:
            continue
        if aliased > limits.aliased:
            raise _fault(event, f"aliases expand past the limit of {limits.aliased} characters")
        if len(parents) - 1 + node.height > limits.depth:
            raise _fault(event, f"nested deeper than the limit of {limits.depth} levels")
        parents[-1].size += node.size
        parents[-1].height = max(parents[-1].height, node.height + 1)


def _fault(at: yaml.Event | yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)  # type: ignore[arg-type]


def _yaml_documents(text: str, limits: Limits) -> Iterator[Document]:
    for node in yaml.compose_all(text, Loader=yaml.CSafeLoader):
        yield Document(_value(node, limits), node.start_mark.line + 1)


def _value(node: yaml.Node, limits: Limits) -> Any:
    """Only what JSON could hold, as in Kubernetes: dates and keys of any look are strings."""
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, limits)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, limits) for item in node.value]
    return _scalar(node)


def _scalar(node: Any) -> Any:
    """As Go's YAML has it, and PyYAML does not: 1e3 is a number, and 12:30 is none."""
    construct = _SCALARS.get(node.tag)
    if construct is None or ":" in node.value:
        return (
            _number(node.value)
            if not node.style and _EXPONENT.fullmatch(node.value)
            else node.value
        )
    try:
        value = construct(node)
        return _number(value) if isinstance(value, float) else value
    except (ValueError, LookupError, OverflowError):
        kind = node.tag.removeprefix(_TAG)
        raise _fault(node, f"{quoted(node.value)} is not a valid {kind}") from None


def _mapping(node: yaml.MappingNode, limits: Limits) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, item in node.value:
        value = _value(item, limits)
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be a string")
        if key.tag == _MERGE:
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _fault(key, "only mappings can be merged with <<")
                merged |= {name: each for name, each in source.items() if name not in merged}
        elif limits.unique_keys and key.value in own:
            raise _fault(key, f"the key {quoted(key.value)} is repeated")
        else:
            own[key.value] = value
    return merged | own if merged else own
