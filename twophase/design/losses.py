"""Keep an analysis's complete rows, and make up for the others."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from twophase.arrays import Array, tally
from twophase.checks import choose, counted, listing, warn
from twophase.data.columns import Column, Columns, code, is_missing
from twophase.design.balance import Balance
from twophase.design.domain import Domain
from twophase.design.schemes.scheme import Scheme
from twophase.design.strata import Strata, separates

_REWEIGHTED = (
    "They count as not sampled, and the weights of the rows that are like them in stratum{} are "
    "raised. This assumes that being lost depends on nothing else."
)
_CLASSES = 5  # into which an outcome with more values is cut


def _outcome_classes(outcome: Column, cells: Array, lost: Array, counts: Array) -> Array:
    """Numbered from 1. A cell is one class if one of its classes would keep too few rows."""
    coded = code(outcome)
    classes = np.maximum(coded.codes, 0)
    if len(coded.levels) > _CLASSES:
        people = tally(classes, counts)
        classes = ((np.cumsum(people) - people / 2) * _CLASSES // people.sum()).astype(np.intp)[
            classes
        ]
    size, groups = _CLASSES * (cells.max() + 1), _CLASSES * cells + classes
    gone, kept = (tally(groups, counts * each, size) for each in (lost, ~lost))
    is_short = np.bincount(np.arange(size) // _CLASSES, (gone > 0) & (kept < 2)) > 0
    return 1 + np.where(is_short[cells], 0, classes)


def make_up_for(
    scheme: Scheme, lost: Array, inside: Array, unknown: Array, outcome: Column | None
) -> tuple[Scheme, Array]:
    """The scheme without the lost rows, and the groups within which they were made up for.

    Rows go in turn: those whose subgroup is `unknown`, those without an outcome, and the rest.
    """
    classes, kept, cells = 1 * inside, np.ones(len(lost), dtype=bool), scheme.cells
    steps = [(unknown, np.ones(len(lost), dtype=np.intp)), (lost, classes)]
    if outcome is not None and (lost & (known := inside & ~is_missing(outcome) & ~unknown)).any():
        own = _outcome_classes(outcome[known], cells[known], lost[known], scheme.counts[known])
        if not separates(cells[known], own):
            classes = classes.copy()
            classes[known] = own
            steps[1:] = [(lost & ~known, 1 * inside), (lost, classes)]
    for rows, within in steps:
        if rows[kept].any():
            is_plain = bool(np.all(within[kept] == 1))
            scheme = scheme.without(rows[kept], None if is_plain else within[kept])
            kept &= ~rows
    return scheme, (_CLASSES + 1) * cells + classes


def what_losses_depend_on(
    frame: pd.DataFrame, lost: Array, groups: Array, counts: Array, skipped: Collection[str]
) -> str:
    """A warning, if within their groups the lost rows clearly differ in a known column."""
    groups, grouped = np.unique(groups, return_inverse=True)[1], counts.max() > 1
    kept, sizes = np.flatnonzero(~lost), tally(groups, counts)
    balance = Balance(frame, kept, groups, sizes, skipped, None, counts if grouped else None)
    # A column that is lost along with the others says nothing of why.
    names = [name for name in balance.unbalanced if frame[name][lost].isna().mean() < 0.5]
    if not names:
        return ""
    return (
        f"Being lost clearly depends on {listing(names)}, so leaving these rows out can bias the "
        f"results. For a regression or a mean, pass missing='impute' with auxiliary={names[:6]!r}."
    )


def select(
    scheme: Scheme,
    strata: Strata,
    frame: pd.DataFrame,
    columns: Columns,
    subgroup: tuple[Array, Array] | None,
    missing: str,
    outcome: str | None,
    is_weighted: bool,
) -> Domain:
    """Keep the subgroup's complete rows. The others in it count as not sampled.

    `subgroup` says which rows are inside, and for which that is unknown. `outcome` is one of the
    `columns`.
    """
    choose("missing", missing, ("drop", "raise"))
    size = len(scheme.weights)
    if subgroup is None:
        subgroup = np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
    inside, unknown = subgroup
    gaps = {name: gap for name, c in columns.items() if (gap := is_missing(c) & inside).any()}
    named = {repr(name): gap for name, gap in gaps.items()}
    named |= {"the subset": unknown} if unknown.any() else {}
    lost = np.logical_or.reduce([unknown, *gaps.values()])
    if not (inside & ~lost).any():
        cause = f"missing values in {listing(named, 12, quote=False)}" if named else "the subset"
        raise ValueError(f"No sampled row is left, because of {cause}.")
    note, caution, whole = "", "", scheme
    if named:
        where = [f"{name} in {int(scheme.counts @ gap):,}" for name, gap in named.items()]
        note = f"{counted(int(scheme.counts @ lost), 'sampled row')} with missing values"
        note += f" ({listing(where, 12, quote=False, separator=', ')})"
        if missing == "raise":
            raise ValueError(f"There are {note}. Fill them in, or pass missing='drop'.")
        counts, values = scheme.counts, columns[outcome] if outcome and is_weighted else None
        try:
            scheme, groups = make_up_for(scheme, lost, inside, unknown, values)
        except ValueError as error:
            raise type(error)(f"There are {note}. {error}") from None
        message = f"Left out {note}."
        if is_weighted:
            caution = what_losses_depend_on(frame, lost, groups, counts, {*gaps, outcome or ""})
            message += f" {_REWEIGHTED.format(' and outcome' if outcome else '')} {caution}"
        warn(message.rstrip())
    rows, inside = np.flatnonzero(~lost), inside[~lost]
    used = slice(None) if inside.all() else np.flatnonzero(inside)
    return Domain(scheme, strata, rows[used], used, note, caution, kept=rows, whole=whole)
