"""Join phase-two measurements back to the sampled rows, by id."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import counted, listing, warn
from twophase.data.columns import code, match_levels
from twophase.data.frames import as_frame, column_of, filled_rows, snapshot
from twophase.design.parts import Cohort, DesignParts


def unique_ids(frame: pd.DataFrame, column: str | None, what: str) -> pd.Index:
    """A frame's ids: a column, or else the index."""
    ids = frame.index if column is None else pd.Index(column_of(frame, column))
    where = f"{'the index' if column is None else repr(column)} of {what}"
    if not ids.is_unique:
        raise ValueError(
            f"The ids {listing(ids[ids.duplicated()].unique())} are repeated in {where}. "
            "Each person must have one id, and one row or else intervals of follow-up that do not "
            "overlap. Remove the repeats; for a repeated index, reset it."
        )
    if ids.nlevels == 1 and ids.hasnans:
        raise ValueError(f"An id is missing in {where}. Fill it in, or drop the row.")
    return ids


def join_measurements(
    parts: DesignParts, measured: Any, on: str | None, id_column: str | None
) -> tuple[pd.DataFrame, Cohort | None]:
    frame = measured.to_frame() if isinstance(measured, pd.Series) else as_frame(measured)
    if on is None and id_column in frame.columns:
        on = id_column
    if on is not None and (filled := filled_rows(frame)) is not None:
        frame = frame.iloc[filled]
    own_column = on if on in parts.data.columns else id_column
    own = unique_ids(parts.data, own_column, "the design")
    given = unique_ids(frame, on, "the measurements")
    positions = own.get_indexer(given)
    if (positions < 0).any():  # ids that passed through a file may have changed type
        coded = code(given)
        positions = match_levels(coded.levels, own.tolist())[coded.codes]
    if (positions < 0).any():
        raise ValueError(
            f"The ids {listing(given[positions < 0])} of the measurements are unknown: they are "
            "not among the sampled rows. Correct them, or name the id column with on=."
        )
    unique_ids(parts.data.iloc[positions], own_column, "the measurements")
    data, cohort = snapshot(parts.data), parts.cohort
    cohort = replace(cohort, frame=snapshot(cohort.frame)) if cohort else None
    for name in frame.columns.drop([on] if on else []):
        values = frame[name].set_axis(positions).reindex(range(len(data)))
        if name in data.columns:
            values = _merged(data[name].reset_index(drop=True), values, own)
        data[name] = values.array
        if cohort:
            spread = values.set_axis(cohort.rows).reindex(range(len(cohort.frame)))
            if name in cohort.frame.columns:
                spread = _merged(cohort.frame[name].reset_index(drop=True), spread, own)
            cohort.frame[name] = spread.array
    added = data[frame.columns.drop([on] if on else [])]
    unmeasured = added.isna().all(axis=1).to_numpy() & ~np.isin(np.arange(len(data)), positions)
    if unmeasured.any():
        warn(
            f"{counted(int(unmeasured.sum()), 'sampled row')} got no measurement, such as "
            f"{listing(own[unmeasured], 3)}. In a regression they will count as not sampled."
        )
    return data, cohort


def _merged(old: pd.Series, new: pd.Series, ids: pd.Index) -> pd.Series:
    """Earlier values with their gaps filled. A second wave must not overwrite the first."""
    both = np.flatnonzero(old.notna() & new.notna())
    clash = both[old.iloc[both].to_numpy(object) != new.iloc[both].to_numpy(object)]
    if len(clash):
        raise ValueError(
            f"Column {old.name!r} already has other values for the ids {listing(ids[clash])}. "
            "Rename the new column, or correct the values."
        )
    if not (old.isna() & new.notna()).any():
        return old
    if old.isna().all():
        return new
    if old.dtype != new.dtype:
        return old.astype(object).where(old.notna(), new.astype(object)).infer_objects()
    return old.where(old.notna(), new)
