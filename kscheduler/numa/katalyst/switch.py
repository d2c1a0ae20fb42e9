"""The node switch, which allows any reclaiming at all."""

import re
from collections.abc import Iterable
from functools import lru_cache

from kscheduler.api.katalyst import QoSConfiguration
from kscheduler.api.node import Node
from kscheduler.api.selectors import Requirement, Selector, matches

_COMMA = re.compile(r",(?![^(]*\))")
_TERM = re.compile(
    r"!\s*(?P<absent>[\w./-]+)"
    r"|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>[\w.-]*)"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[\w\s.,-]*)\))?",
    re.ASCII,
)
_OPERATORS = {
    None: "Exists",
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    "<": "Lt",
    ">": "Gt",
}


def node_switch(node: Node, configurations: Iterable[QoSConfiguration], default: bool) -> bool:
    """What the node's AdminQoSConfiguration says, if it has one and that says anything.

    One that names the node beats one that selects it by label, which beats one for all nodes.
    Among equals the highest priority wins, and then the first by name.
    """
    ranked = [(rank, c.spec.priority, c) for c in configurations if (rank := _closeness(c, node))]
    if not ranked:
        return default
    *_, chosen = min(ranked, key=lambda entry: (-entry[0], -entry[1], entry[2].key))
    settings = chosen.spec.config.reclaimed_resource_config
    return default if not settings or settings.enable_reclaim is None else settings.enable_reclaim


def configuration_fault(configuration: QoSConfiguration) -> str | None:
    try:
        parse_selector(configuration.spec.node_label_selector)
    except ValueError as fault:
        return f"nodeLabelSelector selects no node: {fault}"
    return None


def _closeness(configuration: QoSConfiguration, node: Node) -> int:
    """0 if the configuration is not for this node."""
    spec = configuration.spec
    if names := spec.ephemeral_selector.node_names:
        return 3 if node.name in names else 0
    if not spec.node_label_selector.strip():
        return 1
    try:
        return 2 if matches(parse_selector(spec.node_label_selector), node.labels) else 0
    except ValueError:
        return 0


@lru_cache(maxsize=256)
def parse_selector(text: str) -> Selector:
    """A label selector as kubectl takes it. Raises ValueError."""
    return tuple(_requirement(term.strip()) for term in _COMMA.split(text)) if text.strip() else ()


def _requirement(term: str) -> Requirement:
    if not (match := _TERM.fullmatch(term)):
        raise ValueError(f"{term[:60]!r} is not a selector, such as pool=db or pool in (a, b)")
    if match["absent"]:
        return Requirement(match["absent"], "DoesNotExist")
    values = (match["value"] or match["values"] or "").split(",")
    operator = _OPERATORS[match["sign"] or match["word"]]
    return Requirement(match["key"], operator, tuple(value.strip() for value in values))
