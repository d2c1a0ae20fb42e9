"""A configuration with its defaults filled in, and all that can be checked without the plugins."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from kscheduler.api.errors import UserError
from kscheduler.config.decoding import decode
from kscheduler.config.durations import parse_duration
from kscheduler.config.errors import Place, quoted
from kscheduler.config.schema import (
    API_VERSION,
    KIND,
    OWN_NAME,
    RawClientConnection,
    RawConfiguration,
    RawLeaderElection,
    RawProfile,
)

_RETRY_JITTER = 1.2  # client-go's JitterFactor.
_LEASE_LOCKS = ("leases", "endpointsleases", "configmapsleases")
_BUILTIN_PLUGINS = (
    "NodeResourceTopologyMatch",
    "NodeNUMAResource",
    "NUMAExclusive",
    "Coscheduling",
)


@dataclass(frozen=True)
class ClientConnection:
    kubeconfig: str = ""
    qps: float = 50.0  # Negative: no limit.
    burst: int = 100


@dataclass(frozen=True)
class LeaderElection:
    """Durations are in seconds. `dataclasses.replace` checks the result, so flags may use it."""

    leader_elect: bool = True
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0
    resource_lock: str = "leases"
    resource_name: str = OWN_NAME
    resource_namespace: str = "kube-system"

    def __post_init__(self) -> None:
        if not self.leader_elect:
            return
        if self.resource_lock not in _LEASE_LOCKS:
            raise UserError(f"resourceLock is {quoted(self.resource_lock)}; use 'leases'")
        if self.lease_duration <= self.renew_deadline:
            raise UserError(
                f"leaseDuration ({self.lease_duration:g}s) must be longer than "
                f"renewDeadline ({self.renew_deadline:g}s)"
            )
        if not 0 < self.retry_period * _RETRY_JITTER < self.renew_deadline:
            raise UserError(
                f"renewDeadline ({self.renew_deadline:g}s) must be longer than {_RETRY_JITTER} "
                f"times retryPeriod ({self.retry_period:g}s), which must be above 0"
            )


@dataclass(frozen=True)
class Configuration:
    source: str
    client_connection: ClientConnection
    leader_election: LeaderElection
    pod_initial_backoff_seconds: int
    pod_max_backoff_seconds: int
    profiles: tuple[RawProfile, ...]
    notices: tuple[str, ...] = ()  # `resolve` passes them on with its own.


def parse(document: Mapping[str, Any], source: str) -> Configuration:
    """Checks and defaults one KubeSchedulerConfiguration. `source` names it in errors."""
    place = Place(source)
    raw = decode(document, RawConfiguration, place)
    _refuse_extenders(raw, place / "extenders")
    _check_profile_names(raw, place / "profiles")
    if raw.pod_max_backoff_seconds < raw.pod_initial_backoff_seconds:
        raise (place / "podMaxBackoffSeconds").error(
            f"must be at least podInitialBackoffSeconds ({raw.pod_initial_backoff_seconds})"
        )
    return Configuration(
        source=source,
        client_connection=_client_connection(raw.client_connection),
        leader_election=_leader_election(raw.leader_election, place / "leaderElection"),
        pod_initial_backoff_seconds=raw.pod_initial_backoff_seconds,
        pod_max_backoff_seconds=raw.pod_max_backoff_seconds,
        profiles=raw.profiles or (RawProfile(),),
        notices=tuple(_notices(raw, place)),
    )


def builtin() -> Configuration:
    """What runs when there is no file: the default plugins, the NUMA plugins and gangs."""
    multi_point = {
        "enabled": [{"name": name} for name in _BUILTIN_PLUGINS],
        "disabled": [{"name": "PrioritySort"}],
    }
    profile = {"plugins": {"multiPoint": multi_point}}
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}
    return parse(document, "built-in configuration")


def refuse_default_scheduler(configuration: Configuration) -> None:
    """Raises ConfigError if running this would take kube-scheduler's pods or its lease."""
    place = Place(configuration.source)
    remedy = "choose another name, or pass --replace-default-scheduler to take its place"
    for index, profile in enumerate(configuration.profiles):
        if profile.scheduler_name == "default-scheduler":
            raise (place / "profiles" / index / "schedulerName").error(
                f"'default-scheduler' is kube-scheduler's profile; {remedy}"
            )
    election = configuration.leader_election
    if election.leader_elect and election.resource_name == "kube-scheduler":
        raise (place / "leaderElection" / "resourceName").error(
            f"'kube-scheduler' is kube-scheduler's lease; {remedy}"
        )


def _refuse_extenders(raw: RawConfiguration, place: Place) -> None:
    if raw.extenders:
        names = ", ".join(quoted(extender.get("urlPrefix", "")) for extender in raw.extenders)
        raise place.error(
            f"extenders are not supported ({names}); remove the key, and leave the pods that "
            "need them to kube-scheduler or rewrite them as plugins"
        )


def _check_profile_names(raw: RawConfiguration, place: Place) -> None:
    seen = set()
    for index, profile in enumerate(raw.profiles):
        if " " in profile.scheduler_name or not profile.scheduler_name.isprintable():
            raise (place / index / "schedulerName").error(
                f"{quoted(profile.scheduler_name)} has spaces or control characters; remove them"
            )
        if profile.scheduler_name in seen:
            raise (place / index / "schedulerName").error(
                f"two profiles are named {quoted(profile.scheduler_name)}; give each its own name"
            )
        seen.add(profile.scheduler_name)


def _client_connection(raw: RawClientConnection) -> ClientConnection:
    default = ClientConnection()
    return ClientConnection(raw.kubeconfig, raw.qps or default.qps, raw.burst or default.burst)


def _leader_election(raw: RawLeaderElection, place: Place) -> LeaderElection:
    """As in Go, a zero duration or an empty string stands for the default."""
    given: dict[str, Any] = msgspec.structs.asdict(raw)
    for field in msgspec.structs.fields(raw):
        if field.name in ("lease_duration", "renew_deadline", "retry_period"):
            try:
                given[field.name] = parse_duration(given[field.name])
            except ValueError as error:
                raise (place / field.encode_name).error(str(error)) from None
    try:
        return LeaderElection(**{k: v for k, v in given.items() if v or k == "leader_elect"})
    except UserError as error:
        raise place.error(str(error)) from None


def _notices(raw: RawConfiguration, place: Place) -> Iterator[str]:
    if raw.api_version != API_VERSION:
        yield (place / "apiVersion").say("read as v1, with its default plugins and weights")
    if raw.health_bind_address or raw.metrics_bind_address:
        yield place.say(
            "healthzBindAddress and metricsBindAddress are ignored; "
            "use --bind-address and --secure-port"
        )
    if raw.leader_election.resource_lock in _LEASE_LOCKS[1:]:
        yield (place / "leaderElection" / "resourceLock").say("only the Lease is locked")
    if not raw.profiles:
        yield place.say(f"no profiles: {OWN_NAME!r} has the default plugins and no NUMA plugin")
