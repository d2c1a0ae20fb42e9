"""Something that stands between a cluster and aligned pods. It is the JSON form of `doctor`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

Severity = Literal["fault", "warning"]


class Finding(msgspec.Struct, frozen=True):
    severity: Severity
    check: str
    problem: str
    remedy: str
    commands: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()  # The nodes, pods or permissions concerned.

    def about(self, *objects: str) -> "Finding":
        return replace(self, objects=objects)


def gathered(findings: Iterable[Finding]) -> list[Finding]:
    """Those that say the same become one. Faults come first."""
    objects: defaultdict[Finding, set[str]] = defaultdict(set)
    for finding in findings:
        objects[finding.about()].update(finding.objects)
    merged = (finding.about(*sorted(names)) for finding, names in objects.items())
    return sorted(merged, key=lambda finding: finding.severity != "fault")
