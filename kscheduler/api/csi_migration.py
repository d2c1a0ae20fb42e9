"""In-tree disks, as the CSI drivers that took them over see them."""

from typing import NamedTuple

from msgspec.structs import replace

from kscheduler.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from kscheduler.api.storage import PersistentVolume
from kscheduler.api.topology_labels import BETA_REGION, BETA_ZONE, REGION, ZONE, label_values
from kscheduler.api.volumes import InTreeSources


class Migration(NamedTuple):
    plugin: str
    driver: str
    zone_key: str = ""  # The driver's own label for a zone, if volumes are translated to it.


_AWS = Migration("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
_AZURE = Migration("kubernetes.io/azure-disk", "disk.csi.azure.com")
_CINDER = Migration(
    "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
_GCE = Migration("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
_PORTWORX = Migration("kubernetes.io/portworx-volume", "pxd.portworx.com")

DRIVER_OF_PLUGIN = {m.plugin: m.driver for m in (_AWS, _AZURE, _CINDER, _GCE, _PORTWORX)}


def migrated_disk(source: InTreeSources) -> tuple[Migration, str] | None:
    """Who serves the disk now, and its handle there; None if this is no such disk."""
    if source.aws_elastic_block_store:
        return _AWS, source.aws_elastic_block_store.volume_id.rpartition("/")[2]
    if source.azure_disk:
        return _AZURE, source.azure_disk.disk_uri
    if source.cinder:
        return _CINDER, source.cinder.volume_id
    if source.gce_persistent_disk:
        return _GCE, source.gce_persistent_disk.pd_name
    if source.portworx_volume:
        return _PORTWORX, source.portworx_volume.volume_id
    return None


def migrated_affinity(volume: PersistentVolume, zone_key: str) -> NodeSelector | None:
    """The volume's affinity with its zone, or else its zone label, put under the driver's key."""
    terms = (volume.affinity and volume.affinity.node_selector_terms) or ()
    keys = {requirement.key for term in terms for requirement in term.match_expressions}
    in_affinity = [key for key in (ZONE, BETA_ZONE) if key in keys]
    in_labels = [key for key in (ZONE, BETA_ZONE) if key in volume.labels]
    if not (in_affinity or in_labels):
        return volume.affinity
    zone = (in_affinity or in_labels)[0]
    renamed = {zone: zone_key, BETA_REGION: REGION if zone == BETA_ZONE else BETA_REGION}
    added = () if in_affinity else (Requirement(zone_key, "In", label_values(volume.labels[zone])),)

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        own = (replace(r, key=renamed.get(r.key, r.key)) for r in term.match_expressions)
        return NodeSelectorTerm((*own, *added))

    return NodeSelector(tuple(map(translated, terms or (NodeSelectorTerm(),))))
