"""Whether a frame holds rows that a model was fitted to."""

import numpy as np
import pandas as pd

from twophase.fitting.model import Model

_MOST_COLUMNS = 50  # enough to tell people apart


def _hashes(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Of each row's values, whatever type of number holds them."""
    columns = {
        n: frame[n].astype(float) if frame[n].dtype.kind in "biuf" else frame[n] for n in names
    }
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False)


def _shared_columns(model: Model, frame: pd.DataFrame) -> list[str]:
    names = [*model.data.encoder.formula.columns, *sorted(model.parts.drawn_on_columns)]
    return [name for name in dict.fromkeys(names) if name in frame.columns][:_MOST_COLUMNS]


def shares_labelled_rows(model: Model, frame: pd.DataFrame) -> bool:
    """Whether up to 500 training rows, spread over the sample, recur by label and by value."""
    names, rows = _shared_columns(model, frame), model.domain.rows
    probe = model.parts.data.iloc[rows[:: len(rows) // 500 + 1]]
    if not (names and len(frame) >= 20 and frame.index.is_unique):
        return False
    at = frame.index.get_indexer(probe.index) if frame.index.nlevels == probe.index.nlevels else []
    found = np.flatnonzero(np.greater_equal(at, 0))
    if len(found) < 20:
        return False
    ours, theirs = probe.iloc[found], frame.iloc[np.take(at, found)]
    return all(
        np.array_equal(*(f[n].astype(object).where(f[n].notna(), None) for f in (ours, theirs)))
        for n in names
    )


def shares_rows(model: Model, frame: pd.DataFrame) -> bool:
    """By label, or by value alone where the index was lost."""
    if shares_labelled_rows(model, frame):
        return True
    names, training = _shared_columns(model, frame), model.parts.data.iloc[model.domain.rows]
    ours, theirs = _hashes(training, names).value_counts(), _hashes(frame, names)
    matched = np.minimum(
        ours, theirs[theirs.isin(ours.index)].value_counts().reindex(ours.index, fill_value=0)
    ).sum()
    if len(ours) > 0.98 * len(training):  # the values tell people apart
        return bool(matched > 5 + 0.1 * min(len(training), len(frame)))
    return bool(matched >= 0.997 * max(len(training), len(frame)) - 1)
