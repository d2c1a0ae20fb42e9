"""All that a plugin sees. The names exported here are public. No I/O."""

from kscheduler.framework.arrays import Ints, Mask, Rows
from kscheduler.framework.changes import PENDING_POD, Action, Change, Helps, Hint, Tracker
from kscheduler.framework.client import ApiError, Client
from kscheduler.framework.columns import Category, Coded, Column, Grid, PodIndex
from kscheduler.framework.diagnosis import Diagnosis, Nomination, Refusal
from kscheduler.framework.handle import Handle, WaitingPod
from kscheduler.framework.node_info import NodeInfo
from kscheduler.framework.nodes import Cluster, Nodes
from kscheduler.framework.nominations import awaits_room
from kscheduler.framework.plugin import (
    BindPlugin,
    FilterPlugin,
    PermitPlugin,
    Plugin,
    PostBindPlugin,
    PostFilterPlugin,
    PreBindPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    QueueSortPlugin,
    ReservePlugin,
    ScorePlugin,
)
from kscheduler.framework.pod_counts import pods_matching, pods_under
from kscheduler.framework.scores import MAX_SCORE, WeightedResource, scale_to_highest
from kscheduler.framework.state import CycleState, StateKey
from kscheduler.framework.status import Code, Status
from kscheduler.framework.store import Store
from kscheduler.framework.summary import NodeSummary, Usage, ZoneSummary
from kscheduler.framework.verdict import Verdict

__all__ = [
    "MAX_SCORE",
    "PENDING_POD",
    "Action",
    "ApiError",
    "BindPlugin",
    "Category",
    "Change",
    "Client",
    "Cluster",
    "Code",
    "Coded",
    "Column",
    "CycleState",
    "Diagnosis",
    "FilterPlugin",
    "Grid",
    "Handle",
    "Helps",
    "Hint",
    "Ints",
    "Mask",
    "NodeInfo",
    "NodeSummary",
    "Nodes",
    "Nomination",
    "PermitPlugin",
    "Plugin",
    "PodIndex",
    "PostBindPlugin",
    "PostFilterPlugin",
    "PreBindPlugin",
    "PreEnqueuePlugin",
    "PreFilterPlugin",
    "PreScorePlugin",
    "QueueSortPlugin",
    "Refusal",
    "ReservePlugin",
    "Rows",
    "ScorePlugin",
    "StateKey",
    "Status",
    "Store",
    "Tracker",
    "Usage",
    "Verdict",
    "WaitingPod",
    "WeightedResource",
    "ZoneSummary",
    "awaits_room",
    "pods_matching",
    "pods_under",
    "scale_to_highest",
]
