"""The volumes in a pod's spec."""

from kscheduler.api.meta import Part


class ClaimSource(Part, frozen=True):
    claim_name: str = ""


class Volume(Part, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
