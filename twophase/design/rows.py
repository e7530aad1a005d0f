"""What a frame's rows stand for: several people each, or members of clusters."""

from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, renumber
from twophase.checks import OptionError, listing
from twophase.data.columns import read_numbers
from twophase.data.frames import aligned, column_of
from twophase.design.strata import Strata
from twophase.formula.formula import require_complete


def grouped_rows(frame: pd.DataFrame, frequency: Any, **excluded: Any) -> tuple[Any, Array | None]:
    """Which rows stand for somebody, as an argument of `iloc`, and for how many."""
    if frequency is None:
        return slice(None), None
    if clash := [name for name, value in excluded.items() if value is not None]:
        raise OptionError(f"{clash[0]}= is for rows of one person each, so frequency= must go.")
    name = frequency if isinstance(frequency, str) else "frequency"
    counts = read_numbers(aligned(frequency, frame, "frequency"), name)
    if (wrong := ~(counts >= 0) | (counts != counts.round())).any() or not counts.any():
        raise ValueError(
            f"{name!r} must count people, but is {listing(counts[wrong], 3) or 0} in the rows "
            f"{listing(frame.index[wrong], 3)}. Write 0 for an empty cell. For sampling weights, "
            "use WeightedDesign with weights=."
        )
    return np.flatnonzero(counts), counts[counts > 0]


def read_labels(frame: pd.DataFrame, name: str, purpose: str) -> tuple[Array, int]:
    """Each row's position among a column's distinct labels, which may be very many."""
    values = column_of(frame, name)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        low, high = int(values.to_numpy().min()), int(values.to_numpy().max())
        used, codes = renumber(np.asarray(values.to_numpy() - low, dtype=np.intp), high - low + 1)
        return codes, len(used)
    if is_text := not pd.api.types.is_numeric_dtype(values):
        values = values.astype(str).str.strip().where(values.notna()).replace("", np.nan)
    codes, labels = pd.factorize(values)
    require_complete({name: np.where(codes < 0, np.nan, 0)}, purpose)
    if is_text and (repeated := labels.str.casefold().duplicated(keep=False)).any():
        raise ValueError(
            f"Column {name!r} has labels that differ only by case, such as "
            f"{listing(labels[repeated], 2)}. Unify them, or number them if they do differ."
        )
    return codes, len(labels)


def read_clusters(
    frame: pd.DataFrame, name: str, strata: Strata, cells: Array
) -> tuple[Array, Array]:
    """Each row's cluster, whose label counts within its stratum, and each cluster's stratum."""
    labels, count = read_labels(frame, name, "the cluster of every row must be known")
    used, units = renumber(cells * count + labels, len(strata) * count)
    return units, used // count
