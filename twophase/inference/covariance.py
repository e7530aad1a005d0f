"""A covariance, with the degrees of freedom of any contrast."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from twophase.arrays import Array, group_sums, ratio
from twophase.estimators.linear import row_variances, whitener

C = TypeVar("C", bound="Covariance")
_BLOCK = 500_000  # numbers held at once


@dataclass(frozen=True)
class Covariance:
    """Every contrast has the degrees of freedom `most_df`, which may be infinite."""

    matrix: Array
    most_df: float

    def scaled(self: C, factor: float) -> C:
        return replace(self, matrix=factor * self.matrix)

    def errors(self, contrasts: Array) -> Array:
        """The standard error of each row of `contrasts`."""
        return np.sqrt(row_variances(contrasts, self.matrix))

    def df(self, contrasts: Array) -> Any:
        """One number, or an array with one for each row of `contrasts`."""
        return self.most_df

    def joint_df(self, contrasts: Array) -> tuple[float, float]:
        """The denominator degrees of freedom of a joint F test, and a factor for its statistic."""
        return self.most_df, 1.0

    def deciding_share(self, contrasts: Array) -> Array:
        """The share of each contrast's variance that its three largest rows hold, if known."""
        return np.zeros(len(contrasts))


@dataclass(frozen=True)
class StoredCovariance(Covariance):
    """A contrast has the fewest degrees of freedom of the coefficients that it involves."""

    to_coefficients: Array
    coefficient_df: Array

    def df(self, contrasts: Array) -> Array:
        parts = np.abs(contrasts @ self.to_coefficients)
        involved = parts > 1e-9 * parts.max(axis=1, keepdims=True)
        return np.where(involved, self.coefficient_df, self.most_df).min(axis=1)

    def errors(self, contrasts: Array) -> Array:
        return np.where(np.isnan(self.df(contrasts)), np.nan, super().errors(contrasts))

    def joint_df(self, contrasts: Array) -> tuple[float, float]:
        if np.isinf(self.most_df):
            return self.most_df, 1.0
        wishart_df = max(float(self.df(contrasts).min()), len(contrasts))
        return wishart_df - len(contrasts) + 1, (wishart_df - len(contrasts) + 1) / wishart_df


@dataclass(frozen=True)
class Concentration:
    """How few units hold a variance: the sum of their squared shares of `total`.

    A unit's part is the sum of its rows' outer products. Without `units`, each row is one.
    """

    rows: Array
    total: Array
    units: Array | None = None

    def _by_unit(self, values: Array) -> Array:
        if self.units is None:
            return values
        return group_sums(values, self.units, self.units.max() + 1)

    def of(self, contrasts: Array) -> Array:
        (count, width), parts = self.rows.shape, []
        if not count:
            return np.zeros(len(contrasts))
        if len(contrasts) > count > width**2 / 4:  # then a form in pairs of columns is cheaper
            first, second = np.triu_indices(width)
            pairs = self.rows[:, first] * self.rows[:, second] * np.where(first == second, 1, 2)
            by_unit = self._by_unit(pairs)
            form = by_unit.T @ by_unit
            for block in np.array_split(contrasts, 1 + len(contrasts) * len(form) // _BLOCK):
                parts.append(row_variances(block[:, first] * block[:, second], form))
        else:
            for block in np.array_split(contrasts, 1 + len(contrasts) * count // _BLOCK):
                by_unit = self._by_unit((block @ self.rows.T).T ** 2)
                parts.append(np.einsum("ij,ij->j", by_unit, by_unit))
        return ratio(np.concatenate(parts), row_variances(contrasts, self.total) ** 2)

    def joint(self, contrasts: Array) -> float:
        """The same for several contrasts at once (Pustejovsky and Tipton 2018)."""
        whitening = whitener(contrasts @ self.total @ contrasts.T)
        rank, rows = whitening.shape[1], self.rows @ contrasts.T @ whitening
        if not rows.size:
            return 0.0
        traces = squares = np.sum(self._by_unit((rows**2).sum(axis=1)) ** 2)
        if self.units is not None:
            squares = sum(np.sum(self._by_unit(rows * column[:, None]) ** 2) for column in rows.T)
        return float(traces + squares) / (rank * (rank + 1))


def _kurtosis_df(kurtosis: Any) -> Any:
    """Those of the t distribution that has this excess kurtosis."""
    return 4 + 6 / np.maximum(kurtosis, 1e-12)


class Concentrations(NamedTuple):
    """The sources of a small sample's degrees of freedom."""

    cells: Concentration  # Satterthwaite's, as each cell's variance is estimated
    expected: Concentration  # Bell and McCaffrey's, as few rows may be expected to hold it
    tails: Concentration  # the error's excess kurtosis, from the real rows and the redrawn ones
    observed: Concentration  # the real rows alone


@dataclass(frozen=True)
class SmallSampleCovariance(Covariance):
    """Each contrast has the fewest degrees of freedom that any source gives it.

    Attributes
    ----------
    find_sources : callable
        Called when degrees of freedom are first needed.
    exact_rows : array
        The spread of rows that are fitted exactly, and so show nothing of their variance.
    """

    find_sources: Callable[[], Concentrations]
    exact_rows: Array

    @cached_property
    def sources(self) -> Concentrations:
        return self.find_sources()

    def _lacks_df(self, contrasts: Array) -> Array:
        of_exact_rows = np.sum((contrasts @ self.exact_rows.T) ** 2, axis=1)
        return of_exact_rows > 1e-6 * row_variances(contrasts, self.sources.expected.total)

    def errors(self, contrasts: Array) -> Array:
        errors = super().errors(contrasts)
        return (
            np.where(self._lacks_df(contrasts), np.nan, errors) if len(self.exact_rows) else errors
        )

    def df(self, contrasts: Array) -> Array:
        inverse = np.maximum(self.sources.cells.of(contrasts), self.sources.expected.of(contrasts))
        df = 1 / np.clip(inverse, 1 / self.most_df, 1)
        df = np.minimum(df, _kurtosis_df(self.sources.tails.of(contrasts)))
        return np.where(self._lacks_df(contrasts), 0, df) if len(self.exact_rows) else df

    def joint_df(self, contrasts: Array) -> tuple[float, float]:
        """Hotelling's approximation, for a Wishart covariance and independent contrasts."""
        rank = len(contrasts)
        inverse = max(self.sources.cells.joint(contrasts), self.sources.expected.joint(contrasts))
        wishart_df = max(1 / max(inverse, 1 / self.most_df), rank)
        df = wishart_df - rank + 1
        return float(min(df, _kurtosis_df(self.sources.tails.joint(contrasts)))), float(
            df / wishart_df
        )

    def deciding_share(self, contrasts: Array) -> Array:
        squares = np.sort((contrasts @ self.sources.observed.rows.T) ** 2, axis=1)
        return ratio(
            squares[:, -3:].sum(axis=1), row_variances(contrasts, self.sources.observed.total)
        )
