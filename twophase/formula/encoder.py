"""What a formula learns from the fitted rows, so that new rows are coded alike."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import counted, listing, warn
from twophase.data.columns import (
    Coded,
    Column,
    Columns,
    as_numbers,
    code,
    recode,
    refuse_identifier,
    take,
)
from twophase.formula.coding import Coding, check_size, contrast_coding, indicator_coding
from twophase.formula.expression import Expression
from twophase.formula.formula import Formula, complete_rows
from twophase.limits import MAX_LEVELS


def undefined_rows(value: Column) -> Array:
    if isinstance(value, Coded):
        return value.codes < 0
    return ~np.isfinite(value if value.ndim == 1 else value.sum(axis=1))


def evaluate(expression: Expression, columns: Columns) -> tuple[Column, Any]:
    """An expression's values and contrast, refusing rows on which it is undefined."""
    value, contrast = expression.evaluate(columns)
    if expression.column is None and (count := int(undefined_rows(value).sum())):
        raise ValueError(
            f"{expression.code!r} is undefined or infinite in {counted(count, 'row')} where "
            f"{listing(expression.columns)} is known. Change the expression, or correct the rows."
        )
    return value, contrast


class Encoder:
    """Levels, knots and centres of a formula's right side.

    Parameters
    ----------
    formula : Formula
    columns : dict
        The complete rows to learn from.
    size : int
        Their number; a formula may read no column.
    indicators : bool
        Code for a learner other than a regression: no intercept and no reference level.
    """

    def __init__(
        self, formula: Formula, columns: Columns, size: int, *, indicators: bool = False
    ) -> None:
        self.formula = formula
        values, contrasts = {}, {}
        for text, expression in formula.factors.items():
            value, contrasts[text] = evaluate(expression, columns)
            values[text] = checked_factor(value, text) if isinstance(value, Coded) else value
        check_size(formula.terms, values, size)
        self.coding: Coding = (
            indicator_coding(formula.terms, values)
            if indicators
            else contrast_coding(formula.terms, values, contrasts)
        )
        self.levels = {text: v.levels for text, v in values.items() if isinstance(v, Coded)}
        self._kinds = take({name: columns[name] for name in formula.predictors}, [])
        self._spline_ranges = {
            name: (column.min(), column.max())
            for expression in formula.factors.values()
            if expression.has_held_spline
            for name in expression.columns
            if not isinstance(column := columns[name], Coded)
        }
        self._not_rowwise = [
            text
            for text, expression in formula.factors.items()
            if expression.column is None and not _is_rowwise(expression, columns, values[text])
        ]

    @property
    def spline_columns(self) -> list[str]:
        return list(self._spline_ranges)

    def matrix(self, columns: Columns, size: int) -> Array:
        values = {}
        for text, expression in self.formula.factors.items():
            value = evaluate(expression, columns)[0]
            if text in self.levels:
                value = recode(code(value), self.levels[text], expression.name)
            values[text] = value
        check_size(self.formula.terms, values, size)
        return self.coding.build(values, size)

    def offset(self, columns: Columns) -> Array | float:
        return sum(
            (as_numbers(evaluate(e, columns)[0], e.code) for e in self.formula.offsets), start=0.0
        )

    def require_rowwise(self) -> None:
        if self._not_rowwise:
            raise ValueError(
                f"{listing(self._not_rowwise)} depends on the other rows of the frame, so it would "
                "mean something else on new rows. Use center() or standardize(), write the "
                "constants or cut points out, or compute the column before the fit."
            )

    def read(self, frame: pd.DataFrame) -> tuple[Columns, Array]:
        """The complete rows of a new frame, in the fitted types, and which rows those are."""
        self.require_rowwise()
        columns = self.formula.read(frame, self._kinds)
        complete = complete_rows(columns, len(frame))
        if not complete.all():
            columns = take(columns, complete)
        for name, kind in self._kinds.items():
            if isinstance(kind, Coded):
                coded = recode(code(columns[name]), kind.levels, name)
                columns[name] = replace(coded, ordered=kind.ordered)
            else:
                columns[name] = as_numbers(columns[name], name)
        for name, (low, high) in self._spline_ranges.items():
            numbers = as_numbers(columns[name], name)
            if beyond := int(np.sum((numbers < low) | (numbers > high))):
                warn(
                    f"{name!r} is outside the fitted range, {low:g} to {high:g}, in "
                    f"{counted(beyond, 'row')}. bs() extrapolates by keeping its value at the edge."
                )
        return columns, complete


def checked_factor(value: Coded, text: str) -> Coded:
    value = value if value.is_boolean else value.trimmed()
    if len(value.levels) > 20:
        refuse_identifier(pd.Series(value.to_pandas()), text, "a factor")
    if len(value.levels) > MAX_LEVELS:
        raise ValueError(
            f"{text!r} has {len(value.levels):,} levels, such as {listing(value.levels, 3)}; the "
            f"limit is {MAX_LEVELS:,}. If it is an id, leave it out. Otherwise merge levels."
        )
    return value


def _is_rowwise(expression: Expression, columns: Columns, value: Column) -> bool:
    """Whether the extreme rows get the same values alone; x - x.mean() does not."""
    key = value.codes if isinstance(value, Coded) else value.reshape(len(value), -1)[:, 0]
    used = {name: columns[name] for name in expression.columns}
    for row in (key.argmin(), key.argmax()):
        try:
            alone = expression.evaluate(take(used, [row, row]))[0]
        except ValueError:
            return False
        if isinstance(value, Coded):
            alone = code(alone)
            if alone.codes[0] < 0 or alone.levels[alone.codes[0]] != value.levels[key[row]]:
                return False
        elif isinstance(alone, Coded) or not np.allclose(alone[0], value[row], 1e-8, 1e-12):
            return False
    return True
