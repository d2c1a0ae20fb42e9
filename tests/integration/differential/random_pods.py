"""Random nodes, namespaces, controllers and pods."""

from tests.storage import HOST, ZONE, manifest

NAMESPACES = {"default": {}, "blue": {"team": "a"}, "green": {"team": "b", "paid": "yes"}}
APPS = ("web", "db", "cache")
ZONES = ("z1", "z2", "z3")
IMAGES = {"small:1": 30, "big:latest": 900, "host:5000/huge:latest": 2500, "mid@sha256:ab": 300}
_KEYS = (HOST, ZONE, ZONE, "rack")


def some(rng, **options):
    """Each option is a chance and a value."""
    return {key: value for key, (chance, value) in options.items() if rng.random() < chance}


def node(rng, name):
    labels = {HOST: name} if rng.random() < 0.95 else {}
    labels |= {ZONE: rng.choice(ZONES)} if rng.random() < 0.85 else {}
    labels |= some(rng, rack=(0.8, rng.choice(("r1", "r2", ""))), tier=(0.7, rng.choice("123")))
    amounts = {"cpu": rng.choice(("4", "8", "16")), "memory": "32Gi", "pods": "30"}
    taint = {"key": "special", "effect": rng.choice(("NoSchedule", "PreferNoSchedule"))}
    images = [
        {"names": [image, f"other-{image}"], "sizeBytes": mib << 20}
        for image, mib in IMAGES.items()
        if rng.random() < 0.4
    ]
    return manifest(
        "Node",
        name,
        metadata={"labels": labels},
        spec=some(rng, taints=(0.25, [taint]), unschedulable=(0.05, True)),
        status={"capacity": amounts, "allocatable": amounts, "images": images},
    )


def surroundings(rng):
    """Namespaces first. Then what default spreading takes its selectors from."""
    for name, labels in NAMESPACES.items():
        if name != "default":
            yield manifest("Namespace", name, metadata={"labels": labels})
    for namespace in NAMESPACES:
        where = {"metadata": {"namespace": namespace}}
        for number in range(rng.randrange(3)):
            selector = some(rng, app=(0.8, rng.choice(APPS)), version=(0.3, rng.choice("12")))
            spec = {"selector": selector, "clusterIP": "None"}
            yield manifest("Service", f"service-{number}", spec=spec, **where)
        for app in APPS:
            labels = {"app": app}
            containers = [{"name": "app", "image": "app"}]
            template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
            kind, api_version = _CONTROLLERS[app]
            selector = labels if api_version == "v1" else {"matchLabels": labels}
            spec = {"selector": selector, "template": template}
            yield manifest(kind, app, api_version, spec=spec, **where)


_CONTROLLERS = {
    "web": ("ReplicaSet", "apps/v1"),
    "db": ("StatefulSet", "apps/v1"),
    "cache": ("ReplicationController", "v1"),
}


def pod(rng, name, fussiness=1.0):
    """`fussiness` scales the chance of each rule about where it may run."""
    app = rng.choice(APPS)
    kind, api_version = _CONTROLLERS[app]
    owner = {"apiVersion": api_version, "kind": kind, "name": app, "uid": "u", "controller": True}
    metadata = {
        "namespace": rng.choice(("default", "default", *NAMESPACES)),
        "labels": some(rng, app=(0.95, app), version=(0.7, rng.choice("12"))),
        **some(rng, ownerReferences=(0.5, [owner])),
    }
    tiers = {"key": "tier", "operator": rng.choice(("In", "NotIn")), "values": ["1", "2"]}
    nodes = {_REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [tiers]}]}}
    affinity = some(
        rng,
        nodeAffinity=(0.15 * fussiness, nodes),
        podAffinity=(0.3 * fussiness, _terms(rng)),
        podAntiAffinity=(0.3 * fussiness, _terms(rng)),
    )
    spec = some(
        rng,
        initContainers=(0.2, [_container(rng, "init")]),
        nodeSelector=(0.1 * fussiness, {"tier": rng.choice("123")}),
        tolerations=(0.3, [{"key": "special", "operator": "Exists"}]),
        topologySpreadConstraints=(0.45 * fussiness, _constraints(rng)),
    )
    spec["containers"] = [_container(rng, f"c{i}") for i in range(rng.choice((1, 1, 2)))]
    return manifest("Pod", name, metadata=metadata, spec=spec | {"affinity": affinity})


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _container(rng, name):
    image = rng.choice(("absent", "small:1", "big", "host:5000/huge", "mid@sha256:ab"))
    requests = some(rng, cpu=(0.8, rng.choice(("100m", "500m", "1"))), memory=(0.8, "1Gi"))
    return {"name": name, "image": image, "resources": {"requests": requests}}


def _selection(rng, *key_lists):
    """A label selector, which may be absent or empty, and perhaps one of the lists of keys."""
    if rng.random() < 0.05:
        return {}
    operator = rng.choice(("In", "In", "NotIn", "Exists", "DoesNotExist"))
    values = rng.sample(APPS, 2) if operator.endswith("In") else []
    expression = {"key": "app", "operator": operator, "values": values}
    by_label = {"matchLabels": {"app": rng.choice(APPS)}}
    selector = rng.choices((by_label, {"matchExpressions": [expression]}, {}), (6, 3, 1))[0]
    keys = {rng.choice(key_lists): ["version"]} if rng.random() < 0.25 else {}
    return {"labelSelector": selector, **keys}


def _term(rng):
    teams = rng.choice(({}, {"matchLabels": {"team": "a"}}, {"matchLabels": {"paid": "yes"}}))
    return {
        "topologyKey": rng.choice(_KEYS),
        **_selection(rng, "matchLabelKeys", "mismatchLabelKeys"),
        **some(
            rng,
            namespaces=(0.25, rng.sample(list(NAMESPACES), rng.choice((1, 2)))),
            namespaceSelector=(0.35, teams),
        ),
    }


def _terms(rng):
    required = [_term(rng) for _ in range(rng.choice((0, 0, 1, 1, 2)))]
    preferred = [
        {"weight": rng.randint(1, 100), "podAffinityTerm": _term(rng)}
        for _ in range(rng.choice((0, 1, 2)))
    ]
    return {_REQUIRED: required, _PREFERRED: preferred}


def rules(rng):
    """Spread constraints without their selectors."""
    pairs = [(k, a) for k in (HOST, ZONE, "rack") for a in ("DoNotSchedule", "ScheduleAnyway")]
    return [
        {
            "topologyKey": key,
            "whenUnsatisfiable": action,
            "maxSkew": rng.choice((1, 1, 2, 3)),
            **some(
                rng,
                minDomains=(0.3 * (action == "DoNotSchedule"), rng.randint(1, 5)),
                nodeAffinityPolicy=(0.4, rng.choice(("Honor", "Ignore"))),
                nodeTaintsPolicy=(0.5, rng.choice(("Honor", "Ignore"))),
            ),
        }
        for key, action in rng.sample(pairs, rng.choice((1, 2, 3)))
    ]


def _constraints(rng):
    return [rule | _selection(rng, "matchLabelKeys") for rule in rules(rng)]


def arguments(rng):
    affinity = {
        "hardPodAffinityWeight": rng.choice((0, 10, 100)),
        "ignorePreferredTermsOfExistingPods": rng.random() < 0.5,
    }
    spread = {"defaultingType": "List", "defaultConstraints": rules(rng)}
    return some(rng, InterPodAffinity=(0.4, affinity), PodTopologySpread=(0.3, spread))
