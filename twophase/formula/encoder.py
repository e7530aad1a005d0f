"""What a formula learns from the fitted rows, so that new rows are coded alike."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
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
    in_levels,
    is_missing,
    like,
    recode,
    refuse_identifier,
    take,
)
from twophase.formula.coding import check_size, contrast_coding, indicator_coding
from twophase.formula.expression import Expression
from twophase.formula.formula import Formula, complete_rows, fitted_rows
from twophase.formula.gaps import (
    flag_of,
    flagged_rows,
    flags_of,
    typical_value,
    with_gaps_filled,
    with_whole_rows,
)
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


def _of_the_sample(texts: list[str]) -> ValueError:
    return ValueError(
        f"{listing(texts)} depends on the other rows, and would take them from the enriched sample "
        "and not from the population. center(x), standardize(x), pd.qcut(x, 4), x.mean(), x.std(), "
        "x.median() and x.quantile(q) use the design's weights. Or write the constants out."
    )


def population_values(formula: Formula, expression: Expression, columns: Columns) -> Column:
    """An expression's values, unless they depend on the make-up of an enriched sample."""
    value = evaluate(expression, columns)[0]
    if (
        formula.is_weighted
        and not expression.column
        and not _is_rowwise(expression, columns, value)
    ):
        raise _of_the_sample([expression.code])
    return value


def _require_reference(contrast: Any, levels: tuple[Any, ...], text: str) -> None:
    """patsy takes a number that is not a level for a position, and so for another level."""
    reference = getattr(contrast, "reference", getattr(contrast, "omit", None))
    are_numbers = all(isinstance(level, int | float) for level in levels)
    if are_numbers and isinstance(reference, int) and reference >= 0 and reference not in levels:
        raise ValueError(
            f"{text!r} names the level {reference}, but the rows used have only "
            f"{listing(levels, 12)}. Name one of these, or check the subset."
        )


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
    keeps_gaps : bool
        Also read rows with gaps. A term that lacks a value gets its median, and each column that
        had gaps among the fitted rows adds an indicator.

    Attributes
    ----------
    gappy : list of str
        Those columns.
    """

    def __init__(
        self,
        formula: Formula,
        columns: Columns,
        size: int,
        *,
        indicators: bool = False,
        keeps_gaps: bool = False,
    ):
        self.formula, self.keeps_gaps, self._is_for_learner = formula, keeps_gaps, indicators
        self.gappy = [name for name in formula.predictors if flag_of(name) in columns]
        values, contrasts, self._not_rowwise = {}, {}, []
        for text, expression in formula.factors.items():
            own = with_whole_rows(columns, expression.columns)
            value, contrasts[text] = evaluate(expression, own)
            if isinstance(value, Coded):
                value = checked_factor(value, text)
                _require_reference(contrasts[text], value.levels, text)
            if expression.column is None and not _is_rowwise(expression, own, value):
                self._not_rowwise.append(text)
            values[text] = value
        for offset in formula.offsets:
            if not _is_rowwise(offset, columns, evaluate(offset, columns)[0]):
                self._not_rowwise.append(offset.code)
        if formula.is_weighted and self._not_rowwise:
            raise _of_the_sample(self._not_rowwise)
        check_size(formula.terms, values, size, indicators)
        if indicators:
            flags = {flag_of(name): columns[flag_of(name)] for name in self.gappy}
            self.coding = indicator_coding([*formula.terms, *zip(flags)], values | flags)
        else:
            self.coding = contrast_coding(formula.terms, values, contrasts)
        self.levels = {text: v.levels for text, v in values.items() if isinstance(v, Coded)}
        self._kinds = {name: columns[name][[]] for name in formula.predictors}  # of no rows
        self.spline_columns = {  # with their ranges
            name: (column.min(), column.max())
            for expression in formula.factors.values()
            if expression.has_held_spline
            for name in expression.columns
            if not isinstance(column := columns[name], Coded)
        }
        self._typical = {n: typical_value(columns[n]) for n in formula.predictors if keeps_gaps}
        self._medians: dict[str, Array] = {}
        if self.gappy:
            x = self.coding.build(self.factor_values(columns, size), size)
            for term, names in self.terms_with_gaps.items():
                known = x[~flagged_rows(columns, names), self.coding.slices[term]]
                self._medians[term] = (
                    np.sort(known, axis=0)[len(known) // 2] if len(known) else x[0, :1] * 0
                )

    @cached_property
    def terms_with_gaps(self) -> dict[str, list[str]]:
        """The terms that read a gappy column, and which."""
        factors, gappy = self.formula.factors, set(self.gappy)
        read = {
            ":".join(t): [n for c in t for n in factors[c].columns if n in gappy]
            for t in self.formula.terms
        }
        return {term: names for term, names in read.items() if names}

    def matrix(self, columns: Columns, size: int) -> Array:
        x = self.coding.build(self.factor_values(columns, size), size)
        for term, medians in self._medians.items():
            x[flagged_rows(columns, self.terms_with_gaps[term]), self.coding.slices[term]] = medians
        return x

    def within(self, names: Collection[str]) -> tuple["Encoder", Array]:
        """A learner's encoder of only the terms that read these columns, and their positions."""
        part, coding = copy.copy(self), self.coding
        vars(part).pop("terms_with_gaps", None)
        part.formula = self.formula.within(names)
        part._kinds = {name: self._kinds[name] for name in part.formula.predictors}
        part.gappy = [name for name in self.gappy if name in part._kinds]
        terms = {*map(":".join, part.formula.terms), *map(flag_of, part.gappy)}
        kept = np.repeat(
            [t in terms for t in coding.slices], [c.stop - c.start for c in coding.slices.values()]
        )
        blocks = tuple(
            b for b, term in zip(coding.blocks, coding.slices, strict=True) if term in terms
        )
        part.coding = replace(coding.only(kept), blocks=blocks)
        part._medians = {term: values for term, values in self._medians.items() if term in terms}
        return part, np.flatnonzero(kept)

    def read_tolerantly(self, frame: pd.DataFrame) -> tuple[Columns, Array]:
        """As `read`, but leaving out without a word the rows that cannot be coded."""
        raw = self.formula.read(frame, self._kinds)
        columns = {name: like(raw[name], kind, name) for name, kind in self._kinds.items()}
        usable = complete_rows(
            {n: c for n, c in columns.items() if n not in self.gappy}, len(frame)
        )
        columns = take(columns, np.flatnonzero(usable))
        columns = self.with_stand_ins(columns) if self.gappy else columns
        is_foreign = np.broadcast_to(
            self.tolerant_values(columns, self.formula.factors)[1], usable.sum()
        )
        usable[usable] = ~is_foreign
        return take(columns, np.flatnonzero(~is_foreign)), usable

    def factor_values(self, columns: Columns, size: int) -> Columns:
        values = {}
        for text, expression in self.formula.factors.items():
            value = evaluate(expression, with_whole_rows(columns, expression.columns))[0]
            if text in self.levels:
                value = recode(value, self.levels[text], expression.name)
            values[text] = value
        check_size(self.formula.terms, values, size, self._is_for_learner)
        return values | {flag_of(name): columns[flag_of(name)] for name in self.gappy}

    def tolerant_values(self, columns: Columns, texts: Iterable[str]) -> tuple[Columns, Array]:
        """Some factors or offsets on other complete rows, and where one cannot be coded.

        There it is undefined or has a level that was not fitted, and gets a stand-in.
        """
        values: Columns = {}
        expressions = {each.code: each for each in self.formula.expressions}
        is_foreign = np.zeros(1, dtype=bool)
        for text in texts:
            value = expressions[text].evaluate(columns)[0]
            if text in self.levels:
                value = in_levels(value, self.levels[text])
            if (undefined := undefined_rows(value)).any():
                is_foreign = is_foreign | undefined
                if isinstance(value, Coded):
                    value = replace(value, codes=np.maximum(value.codes, 0))
                else:
                    value = np.nan_to_num(value, posinf=0, neginf=0)
            values[text] = value
        return values, is_foreign

    def offset(self, columns: Columns) -> Array | float:
        offsets = [as_numbers(evaluate(e, columns)[0], e.code) for e in self.formula.offsets]
        return sum(offsets, start=0.0)

    def require_rowwise(self) -> None:
        if self._not_rowwise:
            raise ValueError(
                f"{listing(self._not_rowwise)} depends on the other rows of the frame, so it would "
                "mean something else on new rows. Use center() or standardize(), write the "
                "constants or cut points out, or compute the column before the fit."
            )

    def with_stand_ins(self, columns: Columns) -> Columns:
        """Other rows' columns, with a typical value in each gap and a flag for it."""
        none = Coded(np.zeros(len(next(iter(columns.values()))), dtype=np.intp), (False, True))
        flags = {flag_of(name): none for name in self.gappy if name in columns} | flags_of(columns)
        typical = {name: self._typical[name] for name in columns if flag_of(name) in flags}
        return with_gaps_filled(columns, typical) | flags

    def read(self, frame: pd.DataFrame) -> tuple[Columns, Array]:
        """The usable rows of a new frame, in the fitted types, and which rows those are."""
        self.require_rowwise()
        columns = self.formula.read(frame, self._kinds)
        complete = complete_rows(columns, len(frame))
        if self.keeps_gaps and not complete.all():
            is_blank = np.logical_and.reduce([is_missing(column) for column in columns.values()])
            complete = ~is_blank | (len(self.gappy) == len(columns))
        columns = fitted_rows(columns, np.flatnonzero(complete))
        for name, kind in self._kinds.items():
            if isinstance(kind, Coded):
                columns[name] = replace(kind, codes=recode(columns[name], kind.levels, name).codes)
            elif isinstance(columns[name], Coded):
                columns[name] = as_numbers(columns[name], name)
        if self.keeps_gaps:
            columns, gappy = self.with_stand_ins(columns), set(self.gappy)
            if names := [n for n in self._kinds if flag_of(n) in columns and n not in gappy]:
                rows = counted(int(np.sum(flagged_rows(columns, names))), "row")
                warn(
                    f"{listing(names)} is missing in {rows}, but in no fitted row. Their risks "
                    "rest on the other predictors, and may be less well calibrated."
                )
        for name, (low, high) in self.spline_columns.items():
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
    for row in (key.argmin(), key.argmax()):
        try:
            alone = expression.evaluate({n: columns[n][[row, row]] for n in expression.columns})[0]
        except ValueError:
            return False
        if isinstance(value, Coded):
            if not isinstance(alone, Coded) or alone.codes[0] < 0:
                return False
            if alone.levels[alone.codes[0]] != value.levels[key[row]]:
                return False
        elif isinstance(alone, Coded) or not np.allclose(alone[0], value[row], 1e-8, 1e-12):
            return False
    return True
