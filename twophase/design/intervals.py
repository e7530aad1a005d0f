"""A frame with several intervals of follow-up for each person."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.design.rows import read_labels


class Intervals(NamedTuple):
    """All the rows, and the columns that change over a person's rows."""

    frame: pd.DataFrame
    changing: list[str]


def people_of(
    frame: pd.DataFrame, id_column: str | None, values: Any = None
) -> tuple[pd.DataFrame, Any, Intervals | None]:
    """Each person's last row, if the rows of an id follow each other in two columns of times.

    A Series of `values` is cut down alike. Other repeats are left for the design to refuse.
    """
    if id_column is None:
        return frame, values, None
    people, count = read_labels(frame, id_column, "every row needs its id")
    if count == len(frame):
        return frame, values, None
    any_row = np.empty(count, dtype=np.intp)
    any_row[people] = np.arange(len(frame))
    changing = [
        n
        for n, v in frame.items()
        if not pd.Series(v.array).equals(pd.Series(v.array[any_row[people]]))
    ]
    times = {
        n: frame[n].to_numpy(float, na_value=np.nan)
        for n in changing
        if frame[n].dtype.kind in "iuf"
    }
    for starts, stops in permutations(times.values(), 2):
        if (starts < stops).all() and (last := _last_rows(people, starts, stops)) is not None:
            values = values.iloc[last] if isinstance(values, pd.Series) else values
            return frame.take(last), values, Intervals(frame, changing)
    return frame, values, None


def _last_rows(people: Array, starts: Array, stops: Array) -> Array | None:
    """None unless no two intervals of a person overlap, and most meet the next."""
    order = np.lexsort((starts, people))
    goes_on = np.diff(people[order]) == 0
    gaps = (starts[order][1:] - stops[order][:-1])[goes_on] / np.abs(stops).max()
    if gaps.min() < -1e-10 or np.median(gaps) > 1e-10:
        return None
    return np.sort(order[np.append(~goes_on, True)])
