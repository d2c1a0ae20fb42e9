"""Manifests of storage objects, for tests in memory and on a real API server."""

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER = "disks.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
# The volume controller may see a claim before its volume, and then waits this long.
EAGER = "--pvclaimbinder-sync-period=1s"


def manifest(kind, name, api_version="v1", *, metadata=None, **body):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _storage(kind, name, **body):
    return manifest(kind, name, "storage.k8s.io/v1", **body)


def storage_class(name, provisioner=DRIVER, *, waits=True, zones=()):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    body = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": allowed}
    return _storage("StorageClass", name, **body)


def claim(name, class_name="", size="1Gi", mode="ReadWriteOnce", *, metadata=None, **spec):
    spec = {"accessModes": [mode], "storageClassName": class_name, **spec}
    spec["resources"] = {"requests": {"storage": size}}
    return manifest("PersistentVolumeClaim", name, metadata=metadata, spec=spec)


def on(key, *values):
    """A volume's node affinity."""
    need = {"key": key, "operator": "In", "values": list(values)}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [need]}]}}


def volume(name, class_name="", size="1Gi", mode="ReadWriteOnce", *, labels=None, **spec):
    source = spec.pop("source", {"csi": {"driver": DRIVER, "volumeHandle": name}})
    spec = {"accessModes": [mode], "storageClassName": class_name, **source, **spec}
    spec["capacity"] = {"storage": size}
    metadata, status = {"labels": labels or {}}, {"phase": "Available"}
    return manifest("PersistentVolume", name, metadata=metadata, spec=spec, status=status)


def paired(name, mode="ReadWriteOnce", **more):
    """A volume and a claim of this name that name each other, for the controller to bind."""
    reference = {"namespace": "default", "name": name}
    return [
        volume(name, mode=mode, claimRef=reference, **more),
        claim(name, mode=mode, volumeName=name),
    ]


def bound(name, *mode, **more):
    """As `paired`, where no controller runs."""
    its_volume, its_claim = paired(name, *mode, **more)
    its_claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return [its_volume, its_claim]


def csi_node(name, limits, migrated=()):
    drivers = [
        {"name": driver, "nodeID": name, "allocatable": {"count": count}}
        for driver, count in limits.items()
    ]
    notes = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(migrated)}
    return _storage("CSINode", name, metadata={"annotations": notes}, spec={"drivers": drivers})


def csi_driver(name=DRIVER, *, tracks_capacity=True):
    return _storage("CSIDriver", name, spec={"storageCapacity": tracks_capacity})


def capacity(name, class_name, size, topology, **more):
    body = {"storageClassName": class_name, "capacity": size, "nodeTopology": topology, **more}
    return _storage("CSIStorageCapacity", name, **body)


def attachment(volume_name, node):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return _storage("VolumeAttachment", f"{volume_name}-{node}", spec=spec)


def using(*claims):
    """A pod's `volumes`."""
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def provisioned(stored_claim, affinity=None):
    """The volume that a provisioner makes for a claim, by default on its selected node."""
    metadata, spec = stored_claim["metadata"], stored_claim["spec"]
    made = volume(
        f"made-{metadata['uid']}",
        spec["storageClassName"],
        spec["resources"]["requests"]["storage"],
        spec["accessModes"][0],
        claimRef={key: metadata[key] for key in ("namespace", "name", "uid")},
        volumeMode=spec["volumeMode"],
        nodeAffinity=affinity or on(HOST, metadata["annotations"][SELECTED_NODE]),
    )
    return made | {"status": {}}
