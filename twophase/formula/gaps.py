"""Stand-ins for missing values, by which a learner keeps every row."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.data.columns import Coded, Column, Columns, is_missing


def typical_value(column: Column) -> Any:
    """The commonest level, or the median, which is one of the values."""
    if isinstance(column, Coded):
        return column.levels[np.bincount(column.codes[column.codes >= 0]).argmax()]
    known = np.asarray(column)[~np.isnan(column)]
    return float(np.partition(known, (len(known) - 1) // 2)[(len(known) - 1) // 2])


def with_gaps_filled(columns: Columns, values: dict[str, Any]) -> Columns:
    """Each column with its own value in its gaps."""
    filled = dict(columns)
    for name, value in values.items():
        column = columns[name]
        if not (gaps := is_missing(column)).any():
            continue
        if isinstance(column, Coded):
            levels = column.levels if value in column.levels else (*column.levels, value)
            codes = np.where(gaps, levels.index(value), column.codes)
            filled[name] = replace(column, codes=codes, levels=levels)
        else:
            filled[name] = np.where(gaps, value, column).view(type(column))
    return filled


def flag_of(name: str) -> str:
    """The column that says where another holds a stand-in. It travels with the predictors."""
    return f"{name} is missing"


def flags_of(columns: Columns) -> Columns:
    """For those that have gaps."""
    gaps = {name: is_missing(column) for name, column in columns.items()}
    return {flag_of(n): Coded(1 * gap, (False, True)) for n, gap in gaps.items() if gap.any()}


def flagged_rows(columns: Columns, names: Iterable[str]) -> Array:
    """Where any of these columns holds a stand-in."""
    flagged = np.zeros(len(next(iter(columns.values()))), dtype=bool)
    for name in names:
        if isinstance(flag := columns.get(flag_of(name)), Coded):
            flagged |= flag.codes == 1
    return flagged


def with_borrowed_values(columns: Columns) -> Columns:
    """Each gap gets another row's value, so that knots and spreads stay those of the known ones."""
    filled = dict(columns)
    for name, column in columns.items():
        if (gaps := is_missing(column)).all():
            raise ValueError(f"Column {name!r} is missing in every row used. Leave it out.")
        if gaps.any():
            known, rows = np.flatnonzero(~gaps), np.arange(len(gaps))
            rows[gaps] = known[np.linspace(0, len(known) - 1, gaps.sum()).astype(np.intp)]
            filled[name] = column[rows]
    return filled | flags_of(columns)


def with_whole_rows(columns: Columns, names: Collection[str]) -> Columns:
    """A stand-in beside a real value could make log(a - b) undefined, so both are borrowed."""
    if len(names) < 2 or (gaps := flagged_rows(columns, names)).all() or not gaps.any():
        return columns
    rows = np.where(gaps, gaps.argmin(), np.arange(len(gaps)))
    return {name: columns[name][rows] for name in names}
