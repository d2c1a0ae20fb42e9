"""Scenarios for the kubelet's rules that `generate` seldom or never reaches.

Some have written steps. The others put random pods on a machine that `generate` would not draw.
"""

from collections.abc import Iterator
from itertools import product

from .basics import Json
from .machine import Machine, build_machine

_GPU, _NIC = "example.com/gpu", "example.com/nic"
_ALIASES = {"gpu": _GPU, "huge": "hugepages-1Gi", "small": "hugepages-2Mi"}
_ALIGNING = ("single-numa-node", "restricted", "best-effort")
_SCOPES = ("container", "pod")


def scenarios() -> list[Json]:
    written = [*_overhead(), *_init_only_kind(), *_too_large(), *_traces(), *_spread_cpus()]
    drawn = [*_odd_devices(), *_two_page_sizes(), *_odd_machines(), *_random_spreads()]
    return written + [{**scenario, "seed": seed} for seed, scenario in enumerate(drawn)]


def _kubelet(policy: str, scope: str = "container", memory: bool = True, **more: object) -> Json:
    pinned_memory = {
        "memoryManagerPolicy": "Static",
        "systemReserved": {"memory": "1Gi"},
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
    }
    return {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": scope,
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        **(pinned_memory if memory else {}),
        **more,
    }


def _scenario(name: str, note: str, machine: Machine, kubelet: Json, *steps: Json) -> Json:
    full_name = f"{name}-{kubelet['topologyManagerPolicy']}-{kubelet['topologyManagerScope']}"
    scenario = {"id": full_name, "note": note, "machine": machine, "kubelet": kubelet}
    return {**scenario, "steps": list(steps)} if steps else scenario


def _container(name: str, cpu: object = "100m", memory: str = "128Mi", **more: object) -> Json:
    """Guaranteed. Its name tells its role: `init...`, `sidecar...`, or else an app container."""
    limits = {"cpu": str(cpu), "memory": memory} | {_ALIASES[k]: str(v) for k, v in more.items()}
    container = {"name": name, "image": "stub", "resources": {"requests": limits, "limits": limits}}
    return {**container, "restartPolicy": "Always"} if name.startswith("sidecar") else container


def _admit(name: str, *containers: Json, **more: object) -> Json:
    spec: Json = dict(more)
    for container in containers:
        early = container["name"].startswith(("init", "sidecar"))
        spec.setdefault("initContainers" if early else "containers", []).append(container)
    return {"op": "admit", "pod": {"metadata": {"name": name}, "spec": spec}}


def _delete(name: str) -> Json:
    return {"op": "delete", "name": name}


def _overhead() -> Iterator[Json]:
    extra = {"runtimeClassName": "heavy", "overhead": {"cpu": "1", "memory": "1Gi"}}
    for scope in _SCOPES:
        yield _scenario(
            "overhead",
            "A pod that fills a zone exactly still fits with overhead, which is never pinned.",
            build_machine(),
            _kubelet("single-numa-node", scope),
            _admit("fills", _container("app", 8, "16Gi"), **extra),
            _admit("small", _container("app", 2, "1Gi"), **extra),
        )


def _init_only_kind() -> Iterator[Json]:
    for policy, role in product(_ALIGNING, ("init", "sidecar")):
        yield _scenario(
            f"{role}-only-kind",
            "The pod's hint leaves out a page size that no app container names.",
            build_machine(hugepages={"hugepages-1Gi": [0, 4]}),
            _kubelet(policy, "pod"),
            _admit("unnamed", _container(role, 1, huge="2Gi"), _container("app", 1)),
            _delete("unnamed"),
            _admit("named", _container(role, 1, huge="2Gi"), _container("app", 1, huge="1Gi")),
            _admit("filler", _container("app", 7)),
            _admit("lucky", _container(role, 1, huge="1Gi"), _container("app", 1)),
        )


def _too_large() -> Iterator[Json]:
    for policy, scope in product((*_ALIGNING, "none"), _SCOPES):
        yield _scenario(
            "too-large",
            "The managers refuse a pod that exceeds the machine before the node-level fit can.",
            build_machine(devices={_GPU: [0, 1]}),
            _kubelet(policy, scope),
            _admit("cpus", _container("app", 17)),
            _admit("devices", _container("app", gpu=3)),
            _admit("memory", _container("app", memory="40Gi")),
            _admit("holder", _container("app", 6, gpu=1)),
            _admit("cpus-left", _container("app", 10)),
            _admit("devices-left", _container("app", gpu=2)),
            _admit("second", _container("app0", 2, gpu=1), _container("app1", 9)),
            _admit("fits", _container("app", 2, gpu=1)),
        )


def _traces() -> Iterator[Json]:
    wide = _admit("wide", _container("app", memory="20Gi"))
    probes = [
        _admit("probe-wide", _container("app", memory="2Gi")),
        _admit("probe-narrow", _container("app", 2, "1Gi", gpu=1)),
    ]
    machine = build_machine(devices={_GPU: [1, 1]})
    for policy in ("best-effort", "none"):
        yield _scenario(
            "refusal-shifts-split",
            "A refused pod's block drains the upper zone, and its release refills the lower.",
            machine,
            _kubelet(policy),
            wide,
            _admit("refused", _container("app0", memory="4Gi"), _container("app1", 16)),
            *probes,
        )
    # The device's zone is in a group, and only zone 2 can offer memory alone. No set is preferred
    # by both, so best-effort settles on one zone of the group.
    machine = build_machine(zones=3, hugepages={"hugepages-1Gi": [2, 2, 2]}, devices={_GPU: [1, 1]})
    wide = _admit("wide", _container("app", huge="3Gi"))
    inside = _admit("inside", _container("app", 2, "1Gi", gpu=1))
    refused = _admit("refused", _container("app0", 2, "1Gi", gpu=1), _container("app1", 24))
    for name, note, steps in (
        ("refusal-changes-group", "A refused pod's block regroups a zone.", [refused]),
        (
            "inner-block-leaves",
            "A one-zone block leaves a wider group.",
            [inside, _delete("inside")],
        ),
        ("outer-block-leaves", "A group's wide block leaves first.", [inside, _delete("wide")]),
    ):
        yield _scenario(name, note, machine, _kubelet("best-effort"), wide, *steps, *probes)


def _spreading(policy: str, whole_cores: bool) -> Json:
    options = {"distribute-cpus-across-numa": "true", "full-pcpus-only": str(whole_cores).lower()}
    options = {name: value for name, value in options.items() if value == "true"}
    return _kubelet(policy, memory=False, cpuManagerPolicyOptions=options)


def _spread_cpus() -> Iterator[Json]:
    for policy, whole_cores in product(("none", "restricted"), (False, True)):
        steps = [_admit("small", _container("app", 2))]
        for count in (17, 18, 19, 20, 22, 23, 25, 26, 28):
            steps += [_admit(f"p{count}", _container("app", count)), _delete(f"p{count}")]
        yield _scenario(
            "spread-cores" if whole_cores else "spread-threads",
            "distribute-cpus-across-numa over three and four zones, with remainders.",
            build_machine(zones=4, sockets=2),
            _spreading(policy, whole_cores),
            *steps,
        )


def _random_spreads() -> Iterator[Json]:
    for policy, zones, whole_cores in product(("none", "best-effort"), (4, 6), (False, True)):
        yield _scenario(
            f"spread-{zones}-{'cores' if whole_cores else 'threads'}",
            "distribute-cpus-across-numa on a fragmented machine.",
            build_machine(zones=zones, sockets=2, cores_per_zone=3, memory_gib_per_zone=64),
            _spreading(policy, whole_cores),
        )


def _odd_devices() -> Iterator[Json]:
    for policy, scope in product(_ALIGNING, _SCOPES):
        shared: list[int | list[int] | None] = [0, [0, 1], [0, 1], [1, 2], 2, [2, 3], [2, 3], 3]
        yield _scenario(
            "shared-devices",
            "Devices that belong to several zones.",
            build_machine(zones=4, sockets=2, devices={_GPU: shared}),
            _kubelet(policy, scope, memory=scope == "pod"),
        )
        machine = build_machine(devices={_GPU: [0, 0, 0, 1, 1, 1], _NIC: [0, 1]})
        for index in (0, 3):
            machine["devices"][index]["healthy"] = False
        note = "Unhealthy devices are never given out, but count towards the minimum width."
        steps = [_admit(f"p{n}", _container("app", gpu=n)) for n in (3, 2, 1)]
        yield _scenario(
            "sick-devices", note, machine, _kubelet(policy, scope, memory=False), *steps
        )


def _two_page_sizes() -> Iterator[Json]:
    pages = {"hugepages-1Gi": [4, 2, 0, 4], "hugepages-2Mi": [512, 1024, 1024, 0]}
    for policy, scope, zones in product(("best-effort", "restricted"), _SCOPES, (3, 4)):
        yield _scenario(
            f"two-page-sizes-{zones}",
            "The merge uses the memory manager's list once for each kind.",
            build_machine(zones=zones, hugepages=pages),
            _kubelet(policy, scope),
        )


def _odd_machines() -> Iterator[Json]:
    for policy in _ALIGNING:
        machine = build_machine(zones=3, devices={_GPU: [0, 1, 2, 2]})
        machine["cpus"] = [cpu for cpu in machine["cpus"] if cpu["numa"] != 2]
        yield _scenario("no-cpus", "A zone with no CPUs.", machine, _kubelet(policy))

        machine = build_machine(zones=3)
        machine["zones"][1]["memory"] = 0
        yield _scenario("no-memory", "A zone with no memory.", machine, _kubelet(policy))

        machine = build_machine(zones=2, sockets=2)
        machine["cpus"] = [cpu for cpu in machine["cpus"] if cpu["id"] not in (3, 11, 14)]
        yield _scenario("offline", "A core and a thread are offline.", machine, _kubelet(policy))

        machine = build_machine(zones=2, sockets=2)
        machine["zones"][1]["id"] = 8
        for cpu in machine["cpus"]:
            cpu["numa"] *= 8
        yield _scenario("gaps", "The zones are 0 and 8.", machine, _kubelet(policy))

        many = {"max-allowable-numa-nodes": "16"}
        yield _scenario(
            "ten-zones",
            "More zones than the kubelet allows by default.",
            build_machine(zones=10, sockets=2, cores_per_zone=2),
            _kubelet(policy, memory=False, topologyManagerPolicyOptions=many),
        )
