"""KubeSchedulerConfiguration: read a file, default it, validate it and work out its profiles."""

from kscheduler.config.configuration import (
    ClientConnection,
    Configuration,
    LeaderElection,
    builtin,
    parse,
    refuse_default_scheduler,
)
from kscheduler.config.durations import parse_duration
from kscheduler.config.errors import ConfigError
from kscheduler.config.files import load
from kscheduler.config.profiles import PluginInfo, Profile, resolve
from kscheduler.config.schema import POINTS

__all__ = [
    "POINTS",
    "ClientConnection",
    "ConfigError",
    "Configuration",
    "LeaderElection",
    "PluginInfo",
    "Profile",
    "builtin",
    "load",
    "parse",
    "parse_duration",
    "refuse_default_scheduler",
    "resolve",
]
