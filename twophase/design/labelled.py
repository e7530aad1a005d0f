"""Match a user's numbers for each stratum to the strata, by label and never by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.columns import read_levels, read_numbers
from twophase.data.frames import as_frame, no_such_column, study_frame
from twophase.design.strata import Strata
from twophase.formula.formula import require_complete


def by_stratum(table: Any, strata: Strata, what: str, column: str, *, additive: bool) -> Array:
    """One number for each cell, NaN where the table has none.

    `table` is a frame with the stratum columns and `column`, a Series or dict indexed by
    stratum, or a crosstab. If the numbers are `additive`, a finer table is summed.
    """
    labels, values = _long_form(table, strata.names, what, column)
    numbers = read_numbers(values, what)
    require_complete({what: numbers}, "every stratum needs a number")
    coded = {name: read_levels(labels[name], name) for name in strata.names}
    require_complete(dict(coded), f"every row of {what} must name its stratum")
    cells = strata.locate(list(coded.values()))
    if not additive:
        labels = labels[strata.names]

    def named(rows: Array) -> str:
        records = labels.loc[rows, strata.names].drop_duplicates().to_dict("records")
        parts = (", ".join(f"{k}={v!r}" for k, v in record.items()) for record in records)
        return listing((f"({part})" for part in parts), 4, quote=False)

    if (repeated := labels.duplicated().to_numpy()).any():
        raise ValueError(f"{what} lists {named(repeated)} more than once. Give one row for each.")
    if additive and (stray := (cells < 0) & (numbers != 0)).any():
        raise ValueError(
            f"{what} has the strata {named(stray)}, but no row is in them; the rows are in "
            f"{strata.labels(np.ones(len(strata)))}. Correct the labels, drop any margins, or "
            "merge a stratum in which nobody was sampled with a similar one."
        )
    found = cells >= 0
    result = np.bincount(cells[found], numbers[found], len(strata)).astype(float)
    result[np.bincount(cells[found], minlength=len(strata)) == 0] = np.nan
    return result


def for_every_stratum(table: Any, strata: Strata, what: str, column: str, additive: bool) -> Array:
    numbers = by_stratum(table, strata, what, column, additive=additive)
    if np.isnan(numbers).any():
        raise ValueError(
            f"{what} has no entry for the stratum {strata.labels(np.isnan(numbers))}. "
            "Add it, or correct its label."
        )
    return numbers


def _long_form(
    table: Any, names: list[str], what: str, column: str
) -> tuple[pd.DataFrame, pd.Series]:
    if isinstance(table, Mapping) and column not in table:
        table = pd.Series(table).rename_axis(names)
    if not isinstance(table, pd.Series):
        if np.ndim(table) < 2 and not isinstance(table, Mapping):
            raise TypeError(
                f"{what} is matched to the strata by label, so a bare number or list will not do. "
                f"Pass a frame with the columns {listing([*names, column])}, or a Series or dict "
                "indexed by stratum."
            )
        if isinstance(table, pd.DataFrame) and set(table.columns.names) & set(names):
            table = table.fillna(0).melt(ignore_index=False, value_name=column)
        frame = study_frame(as_frame(table, what), what)
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
        for name in (*names, column):
            if name not in frame.columns:
                raise ValueError(f"In {what}: {no_such_column(name, frame.columns)}")
        return frame.drop(columns=column), frame[column]
    if len(names) == 1 and list(table.index.names) == [None]:
        table = table.rename_axis(names)
    if not set(names) <= set(table.index.names):
        raise ValueError(
            f"{what} is indexed by {listing(table.index.names)}, but the strata are "
            f"{listing(names)}. Name its index after them."
        )
    return table.index.to_frame(index=False), table
