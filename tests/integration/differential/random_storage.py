"""Random classes, volumes and claims, all in the default namespace."""

from tests.integration.differential.random_pods import ZONES, some
from tests.storage import (
    DRIVER,
    HOST,
    NO_PROVISIONER,
    SELECTED_NODE,
    ZONE,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    on,
    storage_class,
    using,
    volume,
)

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS_PLUGIN, EBS_DRIVER = "kubernetes.io/aws-ebs", "ebs.csi.aws.com"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
BOUND = [f"bound-{i}" for i in range(14)]
WAITING = [f"waiting-{i}" for i in range(10)]
DOOMED = "doomed"  # To be deleted. Its finalizer keeps it terminating.
_BROKEN = ["absent", "immediate", "classless", "lost", DOOMED]
_MODES = ("ReadWriteOnce",) * 4 + ("ReadWriteMany", "ReadWriteOncePod")


def label_for_storage(rng, node):
    labels = node["metadata"]["labels"]
    zone = labels.get(ZONE, rng.choice(ZONES))
    labels |= {key: zone for key in (BETA_ZONE, EBS_ZONE) if rng.random() < 0.5}
    labels[HOST] = node["metadata"]["name"]


def storage(rng, nodes, pair):
    """`pair` makes a claim and its volume."""
    yield from _drivers(rng, nodes)
    for name in BOUND:
        yield from pair(name, rng.choice(_MODES), **_whereabouts(rng, name, nodes))
        if rng.random() < 0.3:
            yield attachment(name, rng.choice(nodes))
    # With two volumes of one size, kube-scheduler would choose at random.
    for size in rng.sample(range(1, 30), 14):
        yield _free_volume(rng, size, nodes)
    for name in WAITING:
        yield _waiting_claim(rng, name, nodes)
    yield claim("immediate", "at-once")
    yield claim("classless", "unheard-of")
    yield bound("lost")[1]
    yield from pair(DOOMED)


def volumes(rng):
    """A pod's."""
    pool = BOUND * 3 + WAITING * 3 + _BROKEN
    chosen = using(*dict.fromkeys(rng.sample(pool, rng.choice((0, 1, 1, 1, 2, 2, 3)))))
    if rng.random() < 0.35:
        chosen.append({"name": "inline", **_inline(rng)})
    return chosen


def _drivers(rng, nodes):
    yield storage_class("local", NO_PROVISIONER)
    yield storage_class("at-once", waits=False)
    yield storage_class("zonal", zones=rng.sample(ZONES, 2))
    yield storage_class(
        "tracked", "tracked.example.com", zones=rng.sample(ZONES, rng.choice((0, 2)))
    )
    yield storage_class("in-tree", EBS_PLUGIN)
    yield csi_driver("tracked.example.com")
    yield csi_driver(tracks_capacity=False)
    for name in nodes:
        if rng.random() < 0.85:
            limits = {d: rng.randint(0, 3) for d in (DRIVER, EBS_DRIVER) if rng.random() < 0.8}
            yield csi_node(name, limits, [EBS_PLUGIN] * (rng.random() < 0.7))
        zones = {"key": ZONE, "operator": "In", "values": rng.sample(ZONES, 1)}
        topologies = ({"matchLabels": {HOST: name}}, {"matchExpressions": [zones]}, None, {})
        topology = rng.choices(topologies, (12, 2, 2, 1))[0]
        largest = some(rng, maximumVolumeSize=(0.3, f"{rng.randint(1, 20)}Gi"))
        yield capacity(name, "tracked", f"{rng.randint(1, 20)}Gi", topology, **largest)


def _affinity(rng, nodes):
    field = {"key": "metadata.name", "operator": "In", "values": [rng.choice(nodes)]}
    outside = {"key": ZONE, "operator": "NotIn", "values": [rng.choice(ZONES)]}
    options = (
        on(HOST, *rng.sample(nodes, rng.choice((1, 1, 3)))),
        on(ZONE, *rng.sample(ZONES, rng.choice((1, 2)))),
        on(BETA_ZONE, *rng.sample(ZONES, 2)),
        {"required": {"nodeSelectorTerms": [{"matchExpressions": [outside]}]}},
        {"required": {"nodeSelectorTerms": [{"matchFields": [field]}]}},
        None,
    )
    return rng.choices(options, (4, 3, 1, 1, 1, 4))[0]


def _whereabouts(rng, name, nodes):
    zones = "__".join(rng.sample(ZONES, rng.choice((1, 2))))
    ebs = {"awsElasticBlockStore": {"volumeID": f"aws://z1/vol-{rng.choice((name, 1))}"}}
    return some(
        rng,
        labels=(0.35, {rng.choice((ZONE, BETA_ZONE)): zones}),
        nodeAffinity=(0.7, _affinity(rng, nodes)),
        source=(0.3, rng.choice((ebs, ebs, {"nfs": {"server": "nfs", "path": "/"}}))),
    )


def _free_volume(rng, size, nodes):
    return volume(
        f"free-{size}",
        rng.choice(("local", "local", "local", "zonal", "tracked")),
        f"{size}Gi",
        rng.choice(_MODES),
        nodeAffinity=_affinity(rng, nodes),
        **some(
            rng,
            labels=(0.5, {"speed": "fast"}),
            volumeMode=(0.15, "Block"),
            volumeAttributesClassName=(0.1, "gold"),
        ),
    )


def _waiting_claim(rng, name, nodes):
    class_name = rng.choice(("local", "local", "zonal", "tracked", "tracked", "in-tree"))
    selected = {"annotations": {SELECTED_NODE: rng.choice(nodes)}}
    more = some(
        rng,
        selector=(0.2, {"matchLabels": {"speed": "fast"}}),
        volumeMode=(0.1, "Block"),
        metadata=(0.15 * (class_name != "local"), selected),
    )
    return claim(name, class_name, f"{rng.randint(1, 20)}Gi", rng.choice(_MODES), **more)


def _inline(rng):
    access = {"readOnly": rng.random() < 0.5}
    monitors = rng.sample(("m1", "m2", "m3"), rng.choice((1, 2)))
    template = {"spec": claim("template", "zonal")["spec"]}
    options = (
        {"gcePersistentDisk": {"pdName": "disk", **access}},
        {"awsElasticBlockStore": {"volumeID": f"vol-{rng.choice('12')}", **access}},
        {
            "iscsi": {
                "targetPortal": "portal",
                "iqn": "iqn.2001-04.com.example:a",
                "lun": 0,
                **access,
            }
        },
        {"rbd": {"monitors": monitors, "image": "image", **access}},
        {"configMap": {"name": "settings"}},
        {"ephemeral": {"volumeClaimTemplate": template}},
    )
    return rng.choices(options, (3, 5, 3, 3, 1, 1))[0]
