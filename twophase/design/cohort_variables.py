"""A model's variables in the whole cohort: those that are known, and what predicts the others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing, warn
from twophase.data.columns import Columns, code, like
from twophase.design.completion import Completion
from twophase.design.domain import Domain
from twophase.design.imputation import Imputation
from twophase.design.known import phase_one_columns
from twophase.design.parts import Cohort, DesignParts
from twophase.formula.encoder import evaluate
from twophase.formula.formula import Formula, complete_rows, fitted_rows


def require_cohort(parts: DesignParts, what: str) -> Cohort:
    parts.require_population(what)
    if parts.cohort is None:
        raise ValueError(
            f"{what} uses the unsampled rows, and this design holds none. Build it from the whole "
            "cohort, with subset=."
        )
    return parts.cohort


@dataclass(frozen=True)
class CohortVariables:
    """With intervals of follow-up, a person has several rows.

    Attributes
    ----------
    auxiliary : str, list of str or None
        More phase-one variables to impute from.
    stated : list of Imputation
        The user's own models of some variables.
    imputed : list of str
        Columns whose gaps in the sample were filled, so that it no longer mirrors the cohort.
    """

    parts: DesignParts
    domain: Domain
    formula: Formula
    auxiliary: str | Sequence[str] | None = None
    stated: Sequence[Imputation] = ()
    imputed: Sequence[str] = ()

    @cached_property
    def _extra(self) -> Formula | None:
        if self.auxiliary is None:
            return None
        return Formula.one_sided(self.auxiliary, self.parts.data.columns)

    @cached_property
    def known(self) -> list[str]:
        """The columns that are taken as known for everyone."""
        vouched_for = [*(self._extra.columns if self._extra else ())]
        vouched_for += [name for each in self.stated for name in each.predictors]
        names = [*self.formula.columns, *vouched_for, *sorted(self.parts.drawn_on_columns)]
        stated = [each.name for each in self.stated]
        names = [name for name in dict.fromkeys(names) if name not in stated]
        return phase_one_columns(self.parts, names, vouched_for)

    @property
    def phase_two(self) -> list[str]:
        """The formula's other columns. The outcome's are last, to be imputed from all the rest."""
        names = dict.fromkeys([*self.formula.predictors, *self.formula.columns])
        return [name for name in names if name not in self.known or name in self.imputed]

    @cached_property
    def rows(self) -> tuple[pd.DataFrame, Array]:
        """The frame to read, and each of its rows' position in the cohort."""
        cohort = self.parts.cohort_with(name for name in self.known if name not in self.imputed)
        intervals = self.parts.intervals
        if intervals is None:
            return cohort.frame, np.arange(len(cohort.frame))
        ids = self.parts.id_column
        return intervals.frame, pd.Index(cohort.frame[ids]).get_indexer(intervals.frame[ids])

    @cached_property
    def measured(self) -> tuple[Array, Columns]:
        """The fitted rows' positions in that frame, and the formula's columns on them."""
        assert self.parts.cohort
        (frame, owners), formula, data = self.rows, self.formula, self.parts.data
        fitted, rows = self.parts.cohort.rows[self.domain.rows], self.domain.rows
        if self.parts.intervals is None:
            return fitted, fitted_rows(formula.read(data), rows)
        people = pd.Index(fitted).get_indexer(owners)
        fitted = np.flatnonzero(people >= 0)
        joined = data.columns.difference(frame.columns)
        of_people = {name: data[name].array[rows[people[fitted]]] for name in joined}
        return fitted, formula.read(frame.iloc[fitted].assign(**of_people))

    @cached_property
    def _read(self) -> Columns:
        return self.formula.read(self.rows[0], [n for n in self.formula.columns if n in self.known])

    @cached_property
    def has_gap(self) -> Array:
        """Whether a row lacks one of the formula's phase-one columns."""
        columns = {name: c for name, c in self._read.items() if name not in self.imputed}
        return ~complete_rows(columns, len(self.rows[0]))

    @cached_property
    def columns(self) -> Columns:
        """Those columns, in the sample's types. A level that it lacks is missing."""
        measured = self.measured[1]
        return {n: like(c, measured[n], n) for n, c in self._read.items() if n not in self.imputed}

    @cached_property
    def completion(self) -> Completion:
        assert self.parts.cohort
        assert self.formula.outcome
        (frame, owners), (fitted, measured), formula = self.rows, self.measured, self.formula
        factors = formula.factor_columns
        telling = {n: code(c) if n in factors else c for n, c in self._read.items()}
        outcome = {name: telling[name] for name in self.formula.outcome.columns if name in telling}
        drawn_on = drawn_on_values(self.parts, frame, telling)
        telling = outcome | auxiliary_values(self._extra, frame, self.known) | drawn_on | telling
        unknown, cells = {n: measured[n] for n in self.phase_two}, self.parts.cohort.cells[owners]
        return Completion(telling, cells, fitted, unknown, factors, self.stated)


def drawn_on_values(parts: DesignParts, frame: pd.DataFrame, skipped: Collection[str]) -> Columns:
    """The columns that selection depended on, which need not be fit for a formula."""
    return {
        name: frame[name].to_numpy(float, na_value=np.nan)
        if frame[name].dtype.kind in "iuf"
        else code(frame[name])
        for name in sorted(parts.drawn_on_columns - set(skipped))
    }


def auxiliary_values(
    formula: Formula | None, frame: pd.DataFrame, known: Collection[str]
) -> Columns:
    """An expression counts as its values, if its columns are complete; and otherwise as those."""
    if formula is None:
        return {}
    if doubted := [name for name in formula.columns if name not in known]:
        warn(
            f"The auxiliary {listing(doubted)} is left out, as its values outside the sample "
            "are missing, or unlike those inside. It must be known for everyone."
        )
    columns = formula.read(frame, [name for name in formula.columns if name in known])
    values: Columns = {}
    for text, expression in formula.factors.items():
        own = {name: columns[name] for name in expression.columns if name in columns}
        if len(own) == len(expression.columns) and complete_rows(own, len(frame)).all():
            value = evaluate(expression, own)[0]
            own = own if getattr(value, "ndim", 1) > 1 else {text: value}
        values |= own
    return values
