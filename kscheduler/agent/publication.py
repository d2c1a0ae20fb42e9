"""What the agent wants its topology object to say, and the patch that makes an object say it.

Objects are handled as plain JSON here, so that the fields of other writers pass through unharmed.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from kscheduler.api.agent_report import AGENT_REPORT, AgentReport
from kscheduler.api.meta import Kind, Object
from kscheduler.api.quantity import CPU, HUGEPAGES, MEMORY, amount
from kscheduler.api.topology import TOPOLOGY, Attribute, Zone

Json = dict[str, Any]

AMOUNTS = ("capacity", "allocatable", "available")


class Stored(Object, frozen=True):
    """A topology object as it is on the server, however malformed."""

    zones: Any = None
    attributes: Any = None
    topology_policies: Any = None

    @property
    def report(self) -> AgentReport | None:
        with suppress(ValueError):
            return AGENT_REPORT.read(self.annotations)
        return None


STORED: Kind[Stored] = replace(TOPOLOGY, type=Stored)  # type: ignore[arg-type, assignment]


@dataclass(frozen=True)
class Publication:
    """In the mappings, None marks a key of ours that must be absent."""

    policy: str
    zones: tuple[Zone, ...]
    annotations: Mapping[str, str | None]
    labels: Mapping[str, str | None] = field(default_factory=dict)
    attributes: Mapping[str, str | None] = field(default_factory=dict)
    owner: Json | None = None
    compared: tuple[str, ...] = AMOUNTS  # The amounts whose change is worth a write.


def manifest(name: str, wanted: Publication, version: str = TOPOLOGY.versions[0]) -> Json:
    metadata = {
        "name": name,
        "labels": _present(wanted.labels),
        "annotations": _present(wanted.annotations),
        "ownerReferences": [wanted.owner] if wanted.owner else None,
    }
    attributes = _attributes({}, wanted)
    return {
        "apiVersion": TOPOLOGY.api_version(version),
        "kind": TOPOLOGY.name,
        "metadata": {key: value for key, value in metadata.items() if value},
        "topologyPolicies": [wanted.policy],
        **({"attributes": list(attributes.values())} if attributes else {}),
        "zones": [_plain(zone) for zone in wanted.zones],
    }


def patch_for(stored: Stored, wanted: Publication) -> Json:
    """A JSON merge patch; empty if the object already says what we want."""
    patch: Json = {}
    if metadata := _metadata(stored, wanted):
        patch["metadata"] = metadata
    if stored.topology_policies != [wanted.policy]:
        patch["topologyPolicies"] = [wanted.policy]
    present = by_name(stored.attributes)
    if (attributes := _attributes(present, wanted)) != present:
        patch["attributes"] = list(attributes.values())
    zones = _zones(stored, wanted)
    if _essence(zones, wanted.compared) != _essence(stored.zones, wanted.compared):
        patch["zones"] = zones
    return patch


def by_name(items: Any) -> dict[str, Json]:
    """The well-formed entries of a list of named things."""
    entries = (item for item in items if isinstance(item, dict)) if isinstance(items, list) else ()
    return {entry["name"]: entry for entry in entries if isinstance(entry.get("name"), str)}


def _metadata(stored: Stored, wanted: Publication) -> Json:
    changes: Json = {
        "labels": {k: v for k, v in wanted.labels.items() if stored.labels.get(k) != v},
        "annotations": {
            key: text
            for key, text in wanted.annotations.items()
            if not _same_json(stored.annotations.get(key), text)
        },
    }
    owners = stored.metadata.owner_references
    if wanted.owner and not any(owner.uid == wanted.owner["uid"] for owner in owners):
        others = [owner for owner in owners if owner.kind != "Node" and not owner.controller]
        changes["ownerReferences"] = [wanted.owner, *_plain(others)]
    return {key: value for key, value in changes.items() if value}


def _same_json(one: str | None, other: str | None) -> bool:
    if one == other or one is None or other is None:
        return one == other
    with suppress(ValueError, RecursionError):
        return bool(msgspec.json.decode(one) == msgspec.json.decode(other))
    return False


def _attributes(present: dict[str, Json], wanted: Publication) -> dict[str, Json]:
    ours = {k: _plain(Attribute(k, value)) for k, value in _present(wanted.attributes).items()}
    return ours | {name: entry for name, entry in present.items() if name not in wanted.attributes}


def _zones(stored: Stored, wanted: Publication) -> list[Json]:
    """Ours, with what others have added to them, and then any sockets or dies of theirs."""
    report = stored.report
    written = {CPU, MEMORY, *(pool.resource for pool in (report.devices if report else ()))}

    def is_theirs(resource: str) -> bool:
        return resource not in written and not resource.startswith(HUGEPAGES)

    present = by_name(stored.zones)
    zones = [_zone(present.pop(zone.name, {}), zone, is_theirs) for zone in wanted.zones]
    return zones + [zone for zone in present.values() if zone.get("type") not in ("Node", None)]


def _zone(present: Json, ours: Zone, is_theirs: Callable[[str], bool]) -> Json:
    resources = {n: entry for n, entry in by_name(present.get("resources")).items() if is_theirs(n)}
    resources |= by_name(_plain(ours.resources))
    return present | _plain(ours) | {"resources": [resources[name] for name in sorted(resources)]}  # type: ignore[no-any-return]


def _essence(zones: Any, compared: tuple[str, ...]) -> object:
    """Equal for lists of zones that differ only in order, or in how amounts are spelt."""
    count = len(zones) if isinstance(zones, list) else None
    return count, {
        name: (
            zone.get("type"),
            by_name(zone.get("costs")),
            {
                resource: [_value(resource, entry.get(key)) for key in compared]
                for resource, entry in by_name(zone.get("resources")).items()
            },
        )
        for name, zone in by_name(zones).items()
    }


def _value(resource: str, quantity: Any) -> object:
    with suppress(ValueError):
        return amount(resource, str(quantity))
    return quantity


def _present(mapping: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in mapping.items() if value is not None}


def _plain(value: object) -> Any:
    """As the server would send it back: with lists, never tuples."""
    return msgspec.json.decode(msgspec.json.encode(value))
