"""Stand-ins for missing values."""

from dataclasses import replace
from typing import Any

import numpy as np

from twophase.data.columns import Coded, Column, Columns, is_missing


def typical_value(column: Column) -> Any:
    """The commonest level, or the median, which is one of the values."""
    if isinstance(column, Coded):
        return column.levels[np.bincount(column.codes[column.codes >= 0]).argmax()]
    return float(np.nanquantile(np.asarray(column), 0.5, method="lower"))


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
