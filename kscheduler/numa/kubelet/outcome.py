"""What the model answers about one pod on one node."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kscheduler.numa.kubelet.causes import Refusal
from kscheduler.numa.kubelet.holding import Holding, Units
from kscheduler.numa.kubelet.merge import Hint
from kscheduler.numa.kubelet.node import Kubelet, State


class Grant(NamedTuple):
    """What one container gets, with what it reuses."""

    container: str
    hint: Hint
    devices: Units  # Empty in an outcome that several orders of random picks may lead to.
    cpus: int
    memory: int  # A zone set.


class Admitted(Struct, frozen=True):
    state: State  # Just after the admission, while init containers still hold their memory.
    holding: Holding
    grants: tuple[Grant, ...]  # Empty if the admission is proven, but `holding` is an estimate.


Outcome = Admitted | Refusal


class Outcomes(Struct, frozen=True):
    """If `listed` has no refusal, the kubelet admits the pod whichever devices it picks."""

    listed: Sequence[Outcome]  # That of the lowest picks comes first.
    complete: bool  # If not, the admissions among them are a sample.
    widest: int  # The pod takes no more zones than this.


def all_of(kubelet: Kubelet, listed: Sequence[Outcome]) -> Outcomes:
    zones = [o.holding.zones(kubelet).bit_count() for o in listed if isinstance(o, Admitted)]
    return Outcomes(listed, True, max(zones, default=0))
