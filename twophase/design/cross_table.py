"""Two factors against each other, with Rao and Scott's test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, ratio
from twophase.checks import whole_number
from twophase.data.columns import code
from twophase.design.domain import Domain
from twophase.design.parts import DesignParts
from twophase.display.labels import Labels
from twophase.display.numbers import format_pvalue
from twophase.display.summary import Summary, Tabular
from twophase.display.suppression import HIDDEN, hidden_cells, suppression_note
from twophase.estimators.linear import solve
from twophase.formula.encoder import checked_factor, population_values
from twophase.formula.formula import Formula, fitted_rows
from twophase.inference.influence import Influence
from twophase.inference.joint_test import Test
from twophase.limits import check_matrix


@dataclass(frozen=True, repr=False, eq=False)
class CrossTable(Tabular):
    """The result of `Design.crosstab`.

    Attributes
    ----------
    sampled, shares : DataFrame
        Each cell's sampled people, and its share of the population.
    test : Test
        That the two are independent.
    """

    sampled: pd.DataFrame
    shares: pd.DataFrame
    test: Test
    least: int
    labels: Labels

    def to_frame(self) -> pd.DataFrame:
        """Each cell's share of its column, in the population."""
        return self.shares / self.shares.sum()

    def summary(self) -> Summary:
        """Sampled counts with those shares, and the test."""
        cells = self.sampled.map("{:,}".format) + self.to_frame().map(" ({:.1%})".format)
        hidden = hidden_cells(self.sampled.to_numpy(), self.least)[:, 1:]
        test, (down, across) = self.test, (str(axis.name) for axis in cells.axes)
        table = pd.DataFrame(
            np.where(hidden, HIDDEN, cells),
            [self.labels.of_level(down, level) for level in cells.index],
            [self.labels.of_level(across, level) for level in cells.columns],
        )
        notes = [
            "Counts are of sampled people. Percentages are of each column, in the population.",
            f"Rao and Scott's test of association: F = {test.statistic:.2f} on {test.df_num:.3g} "
            "and "
            f"{test.df_denom:,.0f} degrees of freedom, p {format_pvalue(test.pvalue, '= ')}.",
            *test.notes,
        ]
        notes += [suppression_note(self.least)] if hidden.any() else []
        return Summary(
            f"{self.labels.of(down)} by {self.labels.of(across)}", table, test.facts, notes
        )


def _rao_scott(domain: Domain, cells: Array, shares: Array) -> Test:
    """Pearson's statistic over its mean, as an F (Rao and Scott 1984, second order)."""
    down, across = shares.shape
    expected, flat = np.outer(shares.sum(axis=1), shares.sum(axis=0)), shares.ravel()
    centring = [np.eye(size)[:, 1:] - 1 / size for size in (down, across)]
    interactions = np.kron(*centring)
    if domain.scheme.small_sample:  # under independence no cell is empty, nor decided by one row
        flat = expected.ravel()
    scaled = interactions * ratio(1.0, flat)[:, None]
    values = (scaled[cells] - shares.ravel() @ scaled) / domain.masses.sum()
    covariance = domain.covariance(Influence(values))
    effects = solve(interactions.T @ scaled, covariance.matrix)
    df = np.trace(effects) ** 2 / np.sum(effects * effects.T)
    own_df = (
        np.min(covariance.df(np.eye(len(effects)))) if domain.scheme.small_sample else domain.df
    )
    statistic = np.sum((shares - expected) ** 2 / expected) / np.trace(effects)
    return Test("Rao and Scott's test of association", float(statistic), df, df * own_df)


def cross_table(
    parts: DesignParts, variables: Any, subset: Any, missing: str, least: int
) -> CrossTable:
    formula = Formula.one_sided(variables, parts.data.columns)
    if len(formula.factors) != 2:
        raise ValueError('A cross table takes two variables, as in "~ exposure + outcome".')
    if parts.sets or len(parts.strata) > 2 or parts.outcome not in formula.columns:
        parts.require_population("This cross table")
    columns = formula.read(parts.data)
    domain = parts.select(columns, subset, missing, formula.columns[-1])
    columns = fitted_rows(columns, domain.rows)
    formula.weigh(columns, domain.weights, domain.counts)
    down, across = factors = [
        checked_factor(code(population_values(formula, each, columns)), each.name).trimmed()
        for each in formula.factors.values()
    ]
    shape = len(down.levels), len(across.levels)
    if min(shape) < 2:
        raise ValueError(f"Each of {variables!r} needs at least 2 levels in the rows used.")
    check_matrix(len(domain), shape[0] * shape[1], str(variables))
    cells = down.codes * shape[1] + across.codes
    sampled, totals = (
        np.bincount(cells, w, shape[0] * shape[1]).reshape(shape)
        for w in (domain.counts, domain.masses)
    )
    axes = [
        pd.Index(f.levels, name=e.name)
        for f, e in zip(factors, formula.factors.values(), strict=True)
    ]
    test = replace(
        _rao_scott(domain, cells, totals / totals.sum()),
        facts=[("Design", parts.description)],
        notes=[*parts.cautions, *domain.notes],
    )
    tables = pd.DataFrame(sampled.astype(int), *axes), pd.DataFrame(totals / totals.sum(), *axes)
    return CrossTable(*tables, test, whole_number("min_count", least, 0), parts.labels)
