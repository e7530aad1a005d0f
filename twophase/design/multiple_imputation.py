"""Fill the sample's gaps at random, by chained equations that know the design and the outcome.

scikit-learn's imputer has no factors, and statsmodels' no weights or penalties for sparse strata.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from twophase.arrays import Array
from twophase.checks import OptionError, counted, listing, whole_number
from twophase.data.columns import Coded, Column, Columns, Float32Column, code, is_missing, take
from twophase.design.cohort_variables import auxiliary_values, drawn_on_values
from twophase.design.imputation import fit_conditional
from twophase.design.parts import DesignParts
from twophase.design.regressors import Regressors
from twophase.formula.formula import Formula
from twophase.parallel import Stream, random_stream

IMPUTATIONS = 20
_ROUNDS = 6  # through the columns, if several have gaps
_FEWEST = 10  # known values to impute from


def _is_lognormal(values: Array) -> bool:
    """Whether the logarithms of a measurement are much less skewed than it is."""
    known = values[~np.isnan(values)]
    if known.min() <= 0 or len(np.unique(known)) <= 30:
        return False
    raw, logged = (abs(np.mean(((v - v.mean()) / v.std()) ** 3)) for v in (known, np.log(known)))
    return bool(raw > 0.5 + logged)


def _with_values(column: Column, rows: Array, values: Column) -> Column:
    if isinstance(column, Coded):
        assert isinstance(values, Coded)
        return replace(column, codes=_with_values(column.codes, rows, values.codes))  # type: ignore[arg-type]
    filled = column.copy()
    filled[rows] = values
    return filled


@dataclass(frozen=True)
class Imputer:
    """For the gaps in a formula's columns, among the sampled rows of a subgroup."""

    parts: DesignParts
    formula: Formula
    subset: Any = None
    auxiliary: str | Sequence[str] | None = None

    @cached_property
    def _rows(self) -> Array:
        subgroup = self.parts.subgroup(self.subset)
        return np.arange(len(self.parts.data)) if subgroup is None else np.flatnonzero(subgroup[0])

    @cached_property
    def _columns(self) -> Columns:
        return take(self.formula.read(self.parts.data), self._rows)

    @cached_property
    def gaps(self) -> dict[str, Array]:
        """Where each column has them, the fewest first."""
        found = {n: np.flatnonzero(is_missing(column)) for n, column in self._columns.items()}
        return {n: found[n] for n in sorted(found, key=lambda n: len(found[n])) if len(found[n])}

    @cached_property
    def _context(self) -> Columns:
        """The design, and the auxiliaries."""
        parts, frame = self.parts, self.parts.data
        columns = drawn_on_values(parts, frame, self._columns)
        columns |= {
            "(cell)": code(parts.scheme.cells),
            "(weight)": np.log(parts.scheme.weights).round(9),
        }
        if self.auxiliary is not None:
            extra = Formula.one_sided(self.auxiliary, frame.columns)
            columns |= auxiliary_values(extra, frame, extra.columns)
        return take({n: c for n, c in columns.items() if n not in self._columns}, self._rows)

    def _pairs(self, target: str) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """The products that may help, and those without which an interaction would be diluted."""
        formula, outcome, needed = self.formula, self.formula.outcome_column, []
        for term in formula.terms:
            names = dict.fromkeys(name for c in term for name in formula.factors[c].columns)
            # If x*z acts on y, then y*z says something of x.
            members = [outcome if name == target else name for name in names]
            needed += [(a, b) for a, b in itertools.combinations(members, 2) if a and b and a != b]
        if outcome is None or outcome == target:
            return [], needed
        return [(outcome, name) for name in self._columns if name not in (outcome, target)], needed

    def _drawn(self, name: str, columns: Columns, weights: Array, rng: Generator) -> Column:
        factors, gaps, size = self.formula.factor_columns, self.gaps[name], len(weights)
        others = {n: code(c) if n in factors else c for n, c in columns.items() if n != name}
        others |= self._context
        regressors = Regressors(others, others, *self._pairs(name))
        x = np.column_stack([np.ones(size), regressors.matrix(others, size)])
        known, ridge = np.delete(np.arange(size), gaps), np.r_[0, regressors.ridge]
        model = fit_conditional(
            x[known], columns[name][known], name in factors, weights[known], ridge
        )
        return model.quantile(model.params.T @ x[gaps].T, rng.random(len(gaps)))

    def _completed(self, rng: Generator) -> Columns:
        """Bootstrap weights carry the uncertainty of the imputation models (Rubin 1981)."""
        columns, size = dict(self._columns), len(self._rows)
        numbers = {
            n: np.asarray(columns[n]) for n in self.gaps if not isinstance(columns[n], Coded)
        }
        logged = [name for name, values in numbers.items() if _is_lognormal(values)]
        columns |= {name: np.log(numbers[name]) for name in logged}
        weights = rng.exponential(size=size)
        for name, gaps in self.gaps.items():
            donors = rng.choice(np.delete(np.arange(size), gaps), len(gaps))
            columns[name] = _with_values(columns[name], gaps, columns[name][donors])
        for _ in range(_ROUNDS if len(self.gaps) > 1 else 1):
            for name, gaps in self.gaps.items():
                drawn = self._drawn(name, columns, weights, rng)
                columns[name] = _with_values(columns[name], gaps, drawn)
        drawn_values = {name: columns[name][gaps] for name, gaps in self.gaps.items()}
        return drawn_values | {name: np.exp(np.asarray(drawn_values[name])) for name in logged}

    def _filled(self, name: str, values: Column) -> Any:
        """The data's column with those values, in its own type."""
        series, column, rows = self.parts.data[name], self._columns[name], self._rows
        if isinstance(column, Coded):
            assert isinstance(values, Coded)
            row_with = np.zeros(len(column.levels) + 1, dtype=np.intp)
            row_with[column.codes] = rows
            sources = np.arange(len(series))
            sources[rows[self.gaps[name]]] = row_with[values.codes]
            return series.array.take(sources)
        kind = np.float32 if isinstance(column, Float32Column) else float
        numbers = pd.to_numeric(series).to_numpy(kind, na_value=np.nan, copy=True)
        numbers[rows[self.gaps[name]]] = values
        return numbers

    def completions(self, count: int | None, seed: int) -> Iterator[DesignParts]:
        """The design, with each imputation in turn. There is none if there is no gap."""
        count = whole_number("n_imputations", IMPUTATIONS if count is None else count, 2)
        if self.parts.sets or self.parts.intervals:
            raise OptionError(
                "missing='impute' takes rows as separate people, so it suits neither matched sets "
                "nor intervals of follow-up. Impute them yourself, and combine the fits by pool()."
            )
        if few := [n for n, gaps in self.gaps.items() if len(self._rows) - len(gaps) < _FEWEST]:
            raise ValueError(
                f"{listing(few)} is known in under {_FEWEST} of the sampled rows, which is too few "
                "to impute from. Leave it out."
            )
        for number in range(count if self.gaps else 0):
            drawn = self._completed(random_stream(seed, Stream.IMPUTATIONS, number))
            filled = {name: self._filled(name, values) for name, values in drawn.items()}
            yield replace(self.parts, data=self.parts.data.assign(**filled))

    def facts(self, count: int, seed: int) -> tuple[tuple[str, str], ...]:
        where = (f"{name} in {counted(len(gaps), 'row')}" for name, gaps in self.gaps.items())
        extra = [name for name in self._context if not name.startswith("(")]
        sources = listing(
            ["the strata", "the weights", *self._columns, *extra], 30, quote=False, separator=", "
        )
        return (
            ("Imputed", f"{listing(where, 12, quote=False)}; {count} times, with seed {seed}"),
            ("Imputed from", sources),
        )


def refuse_unused(missing: str | None, **options: Any) -> None:
    if missing != "impute" and (given := [n for n, value in options.items() if value is not None]):
        raise OptionError(
            f"{given[0]}= does nothing here. It is for missing='impute'"
            + (", or for method='raking'." if given[0] == "auxiliary" else ".")
        )
