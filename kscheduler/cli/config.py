"""`kscheduler config check`: validates a file as `run` would, and prints what it amounts to."""

import argparse
import sys
from typing import Any

import msgspec
import yaml

from kscheduler.cli import plugin_flag
from kscheduler.config import (
    ConfigError,
    Configuration,
    Profile,
    refuse_default_scheduler,
    resolve,
)


def configure(parser: argparse.ArgumentParser) -> None:
    summary = "validate a KubeSchedulerConfiguration and print its profiles; needs no cluster"
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    check = actions.add_parser("check", help=summary, description=summary, allow_abbrev=False)
    check.add_argument(
        "file", metavar="FILE", nargs="?", help="YAML or JSON (default: the built-in profile)"
    )
    plugin_flag.add_flag(check)


def execute(args: argparse.Namespace) -> int:
    configuration, registry = plugin_flag.configured(args.file, args)
    notices: list[str] = []
    profiles = resolve(configuration, registry, notices.append)
    try:
        refuse_default_scheduler(configuration)
    except ConfigError as error:
        notices.append(str(error))
    for notice in notices:
        print(f"notice: {notice}", file=sys.stderr)
    report = {**_settings(configuration), "profiles": [_describe(each) for each in profiles]}
    yaml.safe_dump(report, sys.stdout, sort_keys=False, default_flow_style=None)
    return 0


def _settings(configuration: Configuration) -> dict[str, Any]:
    election = configuration.leader_election
    lease = {
        "resourceNamespace": election.resource_namespace,
        "resourceName": election.resource_name,
        "leaseDuration": f"{election.lease_duration:g}s",
        "renewDeadline": f"{election.renew_deadline:g}s",
        "retryPeriod": f"{election.retry_period:g}s",
    }
    return {
        "clientConnection": msgspec.to_builtins(configuration.client_connection),
        "leaderElection": {"leaderElect": election.leader_elect}
        | (lease if election.leader_elect else {}),
        "podInitialBackoffSeconds": configuration.pod_initial_backoff_seconds,
        "podMaxBackoffSeconds": configuration.pod_max_backoff_seconds,
    }


def _describe(profile: Profile) -> dict[str, Any]:
    plugins: dict[str, Any] = {
        point: dict(profile.weights) if point == "score" else list(names)
        for point, names in profile.points.items()
        if names
    }
    args = {name: _plain(value) for name, value in profile.args.items()}
    return {"schedulerName": profile.name, "plugins": plugins, "args": args}


def _plain(value: object) -> Any:
    """Unlike `msgspec.to_builtins`, keeps the fields that are at their defaults."""
    if isinstance(value, msgspec.Struct):
        fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return {name: _plain(item) for name, item in fields if item not in (None, msgspec.UNSET)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return msgspec.to_builtins(value)
