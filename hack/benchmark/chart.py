"""Draws CPU per pod, beside kube-scheduler's, as SVG."""

from collections.abc import Mapping

from benchmark.race import Run
from benchmark.stage import OURS, PEER

_COLOURS = {PEER: "#9aa3ad", OURS: "#1f6feb"}
_WIDTH, _LEFT, _LONGEST, _TOP, _BAR, _GROUP = 720, 150, 430, 58, 16, 46


def chart(results: Mapping[str, Mapping[str, Run]]) -> str:
    most = max(run.cpu_ms_per_pod for runs in results.values() for run in runs.values())
    height = _TOP + _GROUP * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#24292f">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="30" font-size="15" font-weight="bold">'
        "Scheduler CPU per pod, in milliseconds (less is better)</text>",
    ]
    for group, (title, runs) in enumerate(results.items()):
        top = _TOP + group * _GROUP
        parts.append(f'<text x="16" y="{top + _BAR + 4}">{title}</text>')
        for index, (which, run) in enumerate(runs.items()):
            y, length = top + index * (_BAR + 1), round(_LONGEST * run.cpu_ms_per_pod / most)
            parts += [
                f'<rect x="{_LEFT}" y="{y}" width="{length}" height="{_BAR}" '
                f'fill="{_COLOURS[which]}"/>',
                f'<text x="{_LEFT + length + 6}" y="{y + _BAR - 3}">'
                f"{run.cpu_ms_per_pod:.1f} {which}</text>",
            ]
    return "\n".join([*parts, "</svg>", ""])
