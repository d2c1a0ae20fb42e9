"""The resource-topology-exporter's attributes that say in which zone each container is."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from xxhash import xxh64_intdigest

from kscheduler.api.topology import Attribute, Topology
from kscheduler.numa.ledger.exporters import numa_zones

METADATA = "topology.node.k8s.io/numaplacement-metadata"
VECTOR = "topology.node.k8s.io/numaplacement-vector"

_DIGITS = [chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"&<>\\']
_FINAL_DIGITS = 64

Container = tuple[str, str, str]  # Namespace, pod and container.


def container_zones(topology: Topology, containers: Iterable[Container]) -> dict[Container, int]:
    """Zone ids, given all containers that hold something. Empty if the data does not fit them."""
    version, *fields = _value(topology.attributes, METADATA).split("::")
    metadata = dict(field.partition("=")[::2] for field in fields)
    if version != "npv0v001" or metadata.get("ve") != "leb89":
        return {}
    ordered = sorted(containers, key=lambda names: xxh64_intdigest("\0".join(names).encode()))
    try:
        zones = dict.fromkeys(ordered, int(metadata["bn"]))
        for id_, zone in numa_zones(topology).items():
            for position in accumulate(_numbers(_value(zone.attributes, VECTOR))):
                zones[ordered[position]] = id_
        return zones if int(metadata["cc"]) == len(ordered) else {}
    except (LookupError, ValueError):
        return {}


def _value(attributes: tuple[Attribute, ...], name: str) -> str:
    return next((attribute.value for attribute in attributes if attribute.name == name), "")


def _numbers(text: str) -> Iterator[int]:
    carried = None
    for digit in map(_DIGITS.index, text):
        if digit >= _FINAL_DIGITS:
            carried = (carried or 0) * (len(_DIGITS) - _FINAL_DIGITS) + digit - _FINAL_DIGITS
        else:
            yield digit if carried is None else _FINAL_DIGITS * (1 + carried) + digit
            carried = None
    if carried is not None:
        raise ValueError("the last number is cut short")
