"""Filter by columns: the nodes that are rejected, those of last resort, and the undecided."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce

import numpy as np

from kscheduler.api.alignment import PREFERRED
from kscheduler.api.requests import Items
from kscheduler.framework import Mask, Rows, Verdict
from kscheduler.numa.kubelet import node as model
from kscheduler.numa.kubelet.causes import Cause, Refusal, Want
from kscheduler_plugins.node_resource_topology_match import columns
from kscheduler_plugins.node_resource_topology_match.columns import KINDS, LARGEST, TOTAL, ZONES
from kscheduler_plugins.node_resource_topology_match.rules import (
    UNKNOWN,
    barred,
    modes,
    no_room,
)
from kscheduler_plugins.node_resource_topology_match.survey import ALIGNING, Survey
from kscheduler_plugins.node_resource_topology_match.tracking import ledger_of

Reasons = Iterable[tuple[str, Rows]]

_UNALIGNED = KINDS[model.NONE] | KINDS[UNKNOWN]
_FEW = 16  # Up to so many nodes each get the model's own words.


def screen(
    survey: Survey,
    elsewhere: Mask | None,
    young: Mask | None,
    reason_of: Callable[[int], str],
    blamed: Callable[[], None],
) -> Verdict:
    """`elsewhere`: where another plugin aligns the pod. `young`: where a report may be to come.

    If the pod fits nowhere, `reason_of` is asked about single rows, and `blamed` is told that some
    node was turned down for its zones alone.
    """
    kinds = _kinds_by_mode(survey)
    must_align = kinds["Aligned"] if survey.request.alignment == PREFERRED else ~0
    unchecked = kinds["Allow"] & ~must_align
    shut = kinds["Reject"] | must_align & _UNALIGNED
    special = [mask for mask in (survey.opaque, young) if mask is not None]
    if elsewhere is not None and (shut | must_align) & survey.present:
        special.append(elsewhere & survey.having((shut | must_align) & sum(KINDS.values())))
    passed = _passed(survey, unchecked, must_align & ALIGNING)
    open_ = ~passed
    verdict = Verdict.all_pass()
    plain = ~reduce(np.logical_or, special) if special else None
    for kind, bit in KINDS.items():
        if bit & shut & survey.present:
            mask = survey.having(bit) if plain is None else survey.having(bit) & plain
            verdict &= Verdict.reject(mask, barred(kind), unresolvable=True)
            open_ &= ~mask
    if open_.any():
        short = _short(
            survey,
            open_ if plain is None else open_ & plain,
            partial(_reasons, survey, reason_of, blamed),
        )
        verdict &= short
        open_ &= ~short.rejections[0].mask
    if plain is not None:
        open_ |= ~plain
    if open_.any():
        verdict &= Verdict.undecided(open_, survey.fitting.view(np.uint8))
    if kinds["Fallback"] & survey.present:
        fallback = survey.having(kinds["Fallback"])
        verdict &= Verdict.last_resort(fallback if elsewhere is None else fallback > elsewhere)
    return verdict


def _kinds_by_mode(survey: Survey) -> dict[str, int]:
    kinds = dict.fromkeys(("Predict", "Aligned", "Fallback", "Allow", "Reject"), 0)
    for kind, mode in modes(survey.request.args).items():
        kinds[mode] |= KINDS[kind]
    return kinds


def _passed(survey: Survey, unchecked: int, must_align: int) -> Mask:
    passed = survey.placed
    if survey.present & must_align:
        passed = passed & (survey.pinned() | ~survey.having(must_align))
    if survey.present & KINDS[model.NONE]:
        passed = passed | (survey.fitting & survey.having(KINDS[model.NONE]))
    if survey.present & (unchecked | KINDS[UNKNOWN]):
        passed = passed | survey.having(unchecked | KINDS[UNKNOWN])
    return passed


def _short(survey: Survey, among: Mask, reasons: Callable[[Rows], Reasons]) -> Verdict:
    shortfalls = survey.shortfalls()
    masks = [mask for _, _, mask in (*shortfalls, *survey.exhausted())]
    rejected = among & reduce(np.logical_or, masks, np.zeros_like(among))
    too_large = np.zeros_like(among)
    for _, amounts, mask in shortfalls if rejected.any() else ():
        for name, amount in amounts:
            largest = survey.room(name)[LARGEST]
            too_large |= mask & (largest < amount) & (largest > 0)
    return Verdict.reject(rejected, reasons, unresolvable=too_large)


def _reasons(
    survey: Survey, reason_of: Callable[[int], str], blamed: Callable[[], None], rows: Rows
) -> Reasons:
    blamed()
    if len(rows) <= _FEW:
        return [(reason_of(row), rows[at : at + 1]) for at, row in enumerate(rows.tolist())]
    groups = []
    for mask, refusal in _causes(survey):
        if len(part := rows[mask[rows]]) and (ledger := ledger_of(survey.nodes[part[0]])):
            groups.append((no_room(ledger.kubelet, refusal(part)), part))
            rows = rows[~mask[rows]]
    return groups


def _causes(survey: Survey) -> Iterator[tuple[Mask, Callable[[Rows], Refusal]]]:
    """Each kind of shortage: where it holds, and how to put it for the best of some such nodes."""
    for subject, amounts, mask in survey.shortfalls():
        for item in amounts:
            lacking = mask & (survey.first_fit((item,), False) == 0)
            yield lacking, partial(_in_one_zone, survey, subject, (item,))
        yield mask, partial(_in_one_zone, survey, subject, amounts)
    for name, amount, mask in survey.exhausted():
        yield mask, partial(_in_all_zones, survey, name, amount)


def _in_one_zone(survey: Survey, subject: str, amounts: Items, rows: Rows) -> Refusal:
    wants = []
    for name, amount in amounts:
        best = survey.room(name, False)[ZONES:].max(axis=0)[rows]
        if len(pinned := best[best < columns.UNLIMITED]):
            wants.append(Want(name, amount, (int(pinned.max()),)))
    return Refusal(Cause.NO_ROOM, subject, tuple(wants))


def _in_all_zones(survey: Survey, name: str, amount: int, rows: Rows) -> Refusal:
    best = int(survey.room(name)[TOTAL][rows].max())
    return Refusal(Cause.EXHAUSTED, "pod", (Want(name, amount, (best,)),))
