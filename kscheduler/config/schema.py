"""The keys of a KubeSchedulerConfiguration as they are written, for v1 and its three betas."""

from typing import Annotated, Any, Literal

import msgspec

from kscheduler.api.meta import Part

KIND = "KubeSchedulerConfiguration"
API_VERSION = "kubescheduler.config.k8s.io/v1"
OWN_NAME = "kscheduler"  # Of an unnamed profile, and of the lease.

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]
Percentage = Annotated[int, msgspec.Meta(ge=0, le=100)]


class Entry(Part, frozen=True):
    name: str
    weight: Count = 0


class PluginSet(Part, frozen=True):
    enabled: tuple[Entry, ...] = ()
    disabled: tuple[Entry, ...] = ()

    def disables(self, name: str) -> bool:
        return any(entry.name in (name, "*") for entry in self.disabled)


class Plugins(Part, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()

    def by_point(self) -> dict[str, PluginSet]:
        return dict(zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True))


MULTI_POINT, *_points = Plugins().by_point()
POINTS: tuple[str, ...] = tuple(_points)  # In the order in which a pod meets them.


class PluginConfig(Part, frozen=True):
    name: str
    args: dict[str, Any] = {}


class RawProfile(Part, frozen=True):
    scheduler_name: Annotated[str, msgspec.Meta(min_length=1)] = OWN_NAME
    percentage_of_nodes_to_score: Percentage = 0
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class RawClientConnection(Part, frozen=True):
    kubeconfig: str = ""
    qps: Annotated[float, msgspec.Meta(ge=-1e38, le=1e38)] = 0
    burst: Count = 0
    accept_content_types: str = ""
    content_type: str = ""


class RawLeaderElection(Part, frozen=True):
    leader_elect: bool = True
    lease_duration: str = "0"
    renew_deadline: str = "0"
    retry_period: str = "0"
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class RawConfiguration(Part, frozen=True):
    api_version: Literal[
        "kubescheduler.config.k8s.io/v1",
        "kubescheduler.config.k8s.io/v1beta3",
        "kubescheduler.config.k8s.io/v1beta2",
        "kubescheduler.config.k8s.io/v1beta1",
    ]
    kind: Literal["KubeSchedulerConfiguration"]
    client_connection: RawClientConnection = RawClientConnection()
    leader_election: RawLeaderElection = RawLeaderElection()
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    profiles: tuple[RawProfile, ...] = ()
    extenders: tuple[dict[str, Any], ...] = ()
    health_bind_address: str = msgspec.field(default="", name="healthzBindAddress")
    metrics_bind_address: str = ""
    # These tune kube-scheduler's own workings, and change nothing here.
    parallelism: Positive = 16
    percentage_of_nodes_to_score: Percentage = 0
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False
