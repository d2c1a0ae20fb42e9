"""The volumes in a pod's spec."""

from kscheduler.api.containers import Presence
from kscheduler.api.meta import Part


class ClaimSource(Part, frozen=True):
    claim_name: str = ""


class GceDisk(Part, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class DiskById(Part, frozen=True, rename={"volume_id": "volumeID"}):
    volume_id: str = ""


class AzureDisk(Part, frozen=True, rename={"disk_uri": "diskURI"}):
    disk_uri: str = ""


class IscsiDisk(Part, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RbdImage(Part, frozen=True):
    monitors: tuple[str, ...] | None = None
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class InTreeSources(Part, frozen=True):
    """The disks that CSI drivers have taken over. A pod or a PersistentVolume may name one."""

    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    gce_persistent_disk: GceDisk | None = None
    portworx_volume: DiskById | None = None


class Volume(InTreeSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Presence | None = None
    iscsi: IscsiDisk | None = None
    rbd: RbdImage | None = None
