"""Custom resource definitions that accept any content, malformed content included."""

from collections.abc import Sequence
from typing import Any

from kscheduler.api.meta import Kind
from kscheduler.testing.api import Api, Json
from kscheduler.testing.process import wait_until

_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


def definition(kind: Kind[Any], versions: Sequence[str] = (), *, status: bool = False) -> Json:
    """For these versions, or all of the kind's. `status` adds that subresource."""
    served = versions or kind.versions
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{kind.group}",
            # The API server refuses a group under k8s.io without this.
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == served[0],
                    "schema": _ANYTHING,
                    "subresources": {"status": {}} if status else {},
                }
                for version in served
            ],
        },
    }


def install(
    api: Api, kind: Kind[Any], versions: Sequence[str] = (), *, status: bool = False
) -> None:
    """Define the kind, and wait until it is served."""
    api.apply(definition(kind, versions, status=status))
    wait_until_served(api, kind, versions)


def wait_until_served(api: Api, kind: Kind[Any], versions: Sequence[str] = ()) -> None:
    """Discovery and the objects themselves become available separately."""
    roots = [f"/apis/{kind.api_version(version)}" for version in versions or kind.versions]
    paths = [*roots, *(f"{root}/{kind.plural}" for root in roots)]
    wait_until(lambda: all(map(api.serves, paths)), f"{kind.plural} to be served")
