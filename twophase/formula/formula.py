"""A formula bound to a frame's columns, and the reading of those columns."""

import ast
import copy
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import caller
from twophase.data.columns import Coded, Columns, is_missing, read_column, refuse_identifier, take
from twophase.data.frames import column_of
from twophase.formula.column_sets import with_column_sets
from twophase.formula.expression import Expression
from twophase.formula.syntax import parse

_MOST_COPIES = 200_000  # of grouped rows, from which a spline takes its knots


class Formula:
    """The outcome, terms and offsets of a formula, with the columns that they read."""

    def __init__(self, text: str, available: Collection[str]) -> None:
        available = dict.fromkeys(available)
        frame = caller()[0]
        scope = {**frame.f_globals, **frame.f_locals}
        syntax = with_column_sets(parse(text, available), text, available, scope)
        self.text, self.is_weighted = text, False
        self.times = [
            Expression(part, available, scope) for part in _arguments(syntax.outcome, "Surv")
        ]
        if self.times and len(self.times) not in (2, 3):
            raise ValueError("Write Surv(time, status), or Surv(entry, exit, status).")
        self.outcome = (
            Expression(syntax.outcome, available, scope | {"Surv": tuple} if self.times else scope)
            if syntax.outcome
            else None
        )
        baselines = [
            t for t in syntax.terms if self.times and len(t) == 1 and t[0].startswith("strata(")
        ]
        parts = [part for (code,) in baselines for part in _arguments(code, "strata")]
        self.baselines = [Expression(part, available, scope) for part in parts]
        offsets = [t for t in syntax.terms if len(t) == 1 and t[0].startswith("offset(")]
        self.offsets = [Expression(code, available, scope) for (code,) in offsets]
        self.terms = [term for term in syntax.terms if term not in (*offsets, *baselines)]
        codes = dict.fromkeys(code for term in self.terms for code in term)
        self.factors = {code: Expression(code, available, scope) for code in codes}
        self.predictors = _columns_of([*self.factors.values(), *self.offsets, *self.baselines])
        outcome = [self.outcome] if self.outcome else []
        self.expressions = [*outcome, *self.factors.values(), *self.offsets, *self.baselines]
        self.columns = _columns_of(self.expressions)

    @classmethod
    def one_sided(cls, variables: str | Sequence[str], available: Collection[str]) -> "Formula":
        """From "~ a + b", "a + b", a column name or a list of names."""
        if not isinstance(variables, str) or variables in available:
            names = [variables] if isinstance(variables, str) else list(variables)
            variables = "~ " + " + ".join(quoted(name) for name in names)
        formula = cls(variables, available)
        if formula.outcome is not None:
            raise ValueError(f'Write {variables!r} with nothing left of the ~, as in "~ a + b".')
        return formula

    @classmethod
    def two_sided(cls, text: str, available: Collection[str]) -> tuple["Formula", Expression]:
        """A model formula, and its outcome."""
        formula = cls(text, available)
        if formula.outcome is None:
            raise ValueError(f'The formula {text!r} has no outcome. Write it as "y ~ x".')
        both = [name for name in formula.outcome.columns if name in formula.predictors]
        if both and formula.outcome.column:
            raise ValueError(f"The outcome {both[0]!r} is also a predictor. Remove it there.")
        return formula, formula.outcome

    @property
    def outcome_column(self) -> str | None:
        """The column that says most about the outcome: for a time to event, its status."""
        return self.outcome.columns[-1] if self.outcome else None

    @property
    def factor_columns(self) -> set[str]:
        """The columns whose values are levels, even if they are numbers."""
        marked = [each for each in self.expressions if each.is_marked]
        return {e.column for e in (*marked, *self.baselines, *self.times[-1:]) if e.column}

    def within(self, names: Collection[str]) -> "Formula":
        """With only the terms that read these columns. They keep what they have learnt."""
        part = copy.copy(self)
        known = {
            code for code, each in self.factors.items() if all(n in names for n in each.columns)
        }
        part.terms = [term for term in self.terms if known.issuperset(term)]
        part.factors = {code: self.factors[code] for term in part.terms for code in term}
        part.predictors = _columns_of(part.factors.values())
        part.expressions = [*([self.outcome] if self.outcome else []), *part.factors.values()]
        part.columns = _columns_of(part.expressions)
        return part

    def weigh(
        self, columns: Columns, weights: Array, counts: Array, only: Collection[str] | None = None
    ) -> None:
        """Learn centres and quantiles from the population that these complete rows stand for."""
        are_unequal = bool(weights.min() < weights.max())
        self.is_weighted, rows = are_unequal or bool(counts.max() > 1), np.arange(0)
        for expression in self.expressions:
            if self.is_weighted and expression.learns and (only is None or expression.code in only):
                if not len(rows):
                    copies = np.ceil(counts * min(_MOST_COPIES / counts.sum(), 1)).astype(np.intp)
                    rows = np.repeat(np.arange(len(counts)), copies)
                    weights = (weights * counts / copies)[rows]
                expression.weigh(weights if weights.min() < weights.max() else None)
                expression.evaluate({name: columns[name][rows] for name in expression.columns})

    def read(self, frame: pd.DataFrame, names: Iterable[str] | None = None) -> Columns:
        """The columns that the formula uses, checked, with their missing values still in."""
        unmarked = set(
            _columns_of(e for e in self.expressions if not e.is_marked and e not in self.baselines)
        )
        is_marked = {e.column: e.is_marked for e in self.factors.values()}
        columns = {}
        for name in self.columns if names is None else names:
            values = column_of(frame, name)
            # Reading every level of a long id column is slow; short ones are caught later.
            is_long_factor = names is None and name in is_marked and len(values) > 20_000
            if is_long_factor and (is_marked[name] or not pd.api.types.is_numeric_dtype(values)):
                refuse_identifier(values, name, "a factor")
            columns[name] = read_column(values, name, as_factor=name not in unmarked)
        return columns


def _arguments(code: str | None, function: str) -> list[str]:
    if not (code or "").startswith(f"{function}("):
        return []
    call = ast.parse(str(code), mode="eval").body
    if not isinstance(call, ast.Call) or call.keywords:
        raise ValueError(f"Write {function}() with its columns alone, and no names or options.")
    return [ast.unparse(argument) for argument in call.args]


def is_time_to_event(text: Any) -> bool:
    return isinstance(text, str) and text.lstrip().startswith("Surv(")


def quoted(name: Any) -> str:
    return name if str(name).isidentifier() else f"Q({str(name)!r})"


def _columns_of(expressions: Iterable[Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for e in expressions for name in e.columns))


def complete_rows(columns: Columns, size: int) -> Array:
    """Judged on the raw columns, since I(x > 1) would turn NaN into False."""
    complete = np.ones(size, dtype=bool)
    for column in columns.values():
        complete &= ~is_missing(column)
    return complete


def fitted_rows(columns: Columns, rows: Array) -> Columns:
    """The columns on the rows that are used, without the levels that those lack."""
    if all(len(column) == len(rows) for column in columns.values()):
        return columns
    kept = take(columns, rows)
    return {n: c.trimmed() if isinstance(c, Coded) else c for n, c in kept.items()}


def require_complete(columns: Columns, purpose: str) -> None:
    for name, column in columns.items():
        if len(gaps := np.flatnonzero(is_missing(column))):
            raise ValueError(
                f"Column {name!r} is missing in {len(gaps):,} of {len(column):,} rows, first in "
                f"row number {gaps[0] + 1:,}, but {purpose}. Fill it in, give the unknown values a "
                "level of their own, or drop the row if it holds totals or units."
            )
