"""Repeat an analysis in each level of a column."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import OptionError
from twophase.data.columns import Coded, read_levels
from twophase.data.frames import column_of
from twophase.design.parts import DesignParts
from twophase.formula.encoder import checked_factor
from twophase.inference.estimates import Estimates

_MOST_GROUPS = 100


def read_groups(frame: pd.DataFrame, by: Any) -> Coded:
    if not isinstance(by, str):
        raise OptionError(f"by= names one column, and {by!r} does not. Cross several beforehand.")
    name = by if by in frame.columns else by.removeprefix("~").strip()
    groups = checked_factor(read_levels(column_of(frame, name), name), name)
    if len(groups.levels) > _MOST_GROUPS:
        raise ValueError(f"by={by!r} has {len(groups.levels):,} levels. Cut it into groups first.")
    return groups


def _subgroups(parts: DesignParts, by: str, subset: Any) -> Iterator[tuple[Any, pd.Series]]:
    """Each level's flag, which is missing where the level or the subset is."""
    groups, size = read_groups(parts.data, by), len(parts.data)
    inside, unknown = parts.subgroup(subset) or (np.ones(size, bool), np.zeros(size, bool))
    for position, level in enumerate(groups.levels):
        is_level = groups.codes == position
        if (inside & is_level).any():
            is_open = ((groups.codes < 0) & (inside | unknown)) | (is_level & unknown)
            flag = pd.arrays.BooleanArray(inside & is_level, is_open)
            yield level, pd.Series(flag, parts.data.index, name=by)


def by_group(
    parts: DesignParts, by: str, subset: Any, analysis: Callable[[Any], Estimates]
) -> Estimates:
    """One table, with the level first in each row's name."""
    tables = {}
    for level, flag in _subgroups(parts, by, subset):
        try:
            tables[level] = analysis(flag)
        except ValueError as error:
            raise type(error)(f"Where {by} is {level!r}: {error}") from None
    if not tables:
        raise ValueError(f"No sampled row is in the subset and has a value of {by!r}.")
    first, every = next(iter(tables.values())), tables.values()
    rows = {
        (level, *(name if isinstance(name, tuple) else [name])): row
        for level, table in tables.items()
        for name, row in table.rows.items()
    }
    return replace(
        first,
        title=f"{first.title}, by {by}",
        rows=rows,
        facts=[fact for fact in first.facts if all(fact in table.facts for table in every)],
        notes=list(dict.fromkeys(note for table in every for note in table.notes)),
        extra={name: [v for table in every for v in table.extra[name]] for name in first.extra},
        label=[by, *(first.label or [None])],
        counts=None if first.counts is None else [n for table in every for n in table.counts or ()],
    )
