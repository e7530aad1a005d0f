"""Whatever table the user brings, as a private pandas frame."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import listing, suggestion

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def snapshot(table: Any) -> Any:
    """A copy that later edits on either side do not reach."""
    return table.copy(deep=not _COPY_ON_WRITE)


def as_frame(data: Any, what: str = "data") -> pd.DataFrame:
    """A pandas frame with unique text column names. It may share memory with `data`."""
    if type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        data = {column.name: _from_polars(column) for column in data.get_columns()}
    if isinstance(data, Mapping):
        data = pd.DataFrame([data] if all(np.ndim(v) == 0 for v in data.values()) else data)
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"{what} must be a pandas or polars data frame, not {type(data).__name__}. "
            "Read a file with pandas.read_csv first; keep a single row as frame.loc[[label]]."
        )
    if not all(isinstance(name, str) for name in data.columns.tolist()):
        data = data.set_axis([str(name) for name in data.columns], axis=1)
    if not data.columns.is_unique:
        repeated = data.columns[data.columns.duplicated()].unique()
        raise ValueError(f"{what} has more than one column named {listing(repeated)}. Rename them.")
    return data


def _from_polars(column: Any) -> Any:
    # Series.to_pandas would need pyarrow, which polars users often lack.
    kind = type(column.dtype).__name__
    if kind == "Enum":
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), ordered=True)
    if kind in ("Struct", "Array", "List"):
        return pd.Series(column.to_list(), dtype=object)
    if kind in ("Int128", "UInt128"):
        return column.cast(float).to_numpy()
    return pd.Categorical(column.to_numpy()) if kind == "Categorical" else column.to_numpy()


def filled_rows(frame: pd.DataFrame) -> np.ndarray | None:
    """Positions of the rows that hold something, or None if all do."""
    if any(isinstance(kind, np.dtype) and kind.kind in "iub" for kind in frame.dtypes):
        return None
    empty = np.arange(len(frame))
    for name in frame.columns:
        values = frame[name] if len(empty) == len(frame) else frame[name].iloc[empty]
        blank = values.isna().to_numpy()
        if not pd.api.types.is_numeric_dtype(values):
            blank = blank | values.isin(["", " "]).to_numpy()
        empty = empty[blank]
        if not len(empty):
            return None
    return np.delete(np.arange(len(frame)), empty)


def own_rows(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """A copy of some rows. Asked for all of them, `take` shares their memory."""
    return frame.copy() if len(rows) == len(frame) else frame.take(rows)


def study_frame(data: Any, what: str = "data", *, is_cohort: bool = False) -> pd.DataFrame:
    """A private copy of the user's rows, less the wholly empty ones.

    A large cohort shares the user's memory, until either side is edited through pandas.
    """
    frame = as_frame(data, what)
    if (filled := filled_rows(frame)) is not None:
        frame = frame.take(filled)
    else:
        frame = snapshot(frame) if is_cohort and len(frame) > 50_000 else frame.copy()
    if not len(frame):
        raise ValueError(f"{what} has no rows.")
    return frame


def no_such_column(name: str, columns: Collection[str]) -> ValueError:
    """The error for an unknown column, with the likely cause."""
    names = list(columns)
    start = f"There is no column {name!r}."
    for separator in (";", "\t", "|", ","):
        if len(names) == 1 and separator in names[0]:
            return ValueError(
                f"{start} The frame has one column, {names[0][:80]!r}, so the file was probably "
                f"read with the wrong separator. Try pandas.read_csv(..., sep={separator!r})."
            )
    nearest = suggestion(name, names)
    if name in (n.strip() for n in names):
        nearest += " The header has stray spaces: frame.columns = frame.columns.str.strip()."
    unnamed = sum(n.startswith("Unnamed: ") or n.isdigit() for n in names)
    if not nearest and (len(names) == 1 or 2 * unnamed >= len(names)):
        return ValueError(
            f"{start} The columns are {listing(names)}, so the header was probably not read. "
            "If a title stands above it, use pandas.read_csv(..., skiprows=); also check sep=."
        )
    return ValueError(f"{start}{nearest} The columns are {listing(names, 12)}.")


def column_of(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise no_such_column(name, frame.columns)
    return frame[name]


def as_series(values: Any, what: str) -> pd.Series:
    """One value a row. A Series keeps its index."""
    if isinstance(values, pd.Series):
        return values
    if type(values).__module__.startswith("polars"):
        values = _from_polars(values)
    if np.ndim(values) != 1:
        raise ValueError(f"{what} must have one value a row, but its shape is {np.shape(values)}.")
    return pd.Series(values, copy=False)


def aligned(values: Any, frame: pd.DataFrame, what: str) -> pd.Series:
    """A column name, a Series (matched by label) or an array (by position), on `frame`'s rows."""
    if isinstance(values, str):
        return column_of(frame, values)
    series = as_series(values, what)
    if not isinstance(values, pd.Series):
        if len(series) != len(frame):
            raise ValueError(
                f"{what} has {len(series):,} values for {len(frame):,} rows (wholly empty rows "
                "do not count). Pass a column name, or a Series on the frame's index."
            )
        return series.set_axis(frame.index)
    if series.index.equals(frame.index):
        return series
    if not (series.index.is_unique and frame.index.is_unique):
        raise ValueError(
            f"{what} is on another index than the rows, and repeated labels prevent matching "
            "them. Make it a column of the frame, or reset the index first."
        )
    positions = series.index.get_indexer(frame.index)
    if (positions < 0).any():
        raise ValueError(
            f"{what} is matched by index label and has no value for the rows "
            f"{listing(frame.index[positions < 0])}. Give it the frame's index, or pass "
            ".to_numpy() to match by position."
        )
    return series.iloc[positions]
