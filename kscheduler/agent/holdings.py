"""What a pod has been given by the kubelet's managers."""

from dataclasses import dataclass
from typing import NamedTuple

from kscheduler.api.agent_report import MemoryBlock


class Device(NamedTuple):
    resource: str
    id: str


@dataclass(frozen=True)
class Holdings:
    cpus: frozenset[int] = frozenset()
    devices: frozenset[Device] = frozenset()
    memory: tuple[MemoryBlock, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.cpus or self.devices or self.memory)

    def __or__(self, other: "Holdings") -> "Holdings":
        return Holdings(
            self.cpus | other.cpus, self.devices | other.devices, self.memory + other.memory
        )


NOTHING = Holdings()
