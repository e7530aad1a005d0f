"""Adjust weights so that they reproduce known totals."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, group_means, group_sums
from twophase.checks import FitError, listing
from twophase.estimators.linear import invert, row_variances, solve


class CohortValues(NamedTuple):
    """Every phase-one row's auxiliaries, group and weight."""

    values: Array
    groups: Array
    weights: Array


@dataclass(frozen=True)
class Auxiliaries:
    """Phase-two values of the auxiliaries, and the totals to meet.

    Each group's total weight is met too. Groups stand in for indicator columns, so that
    a thousand strata cost no more than an intercept, which is one group.

    Attributes
    ----------
    cohort : CohortValues or None
        Kept where the variance needs its clusters' totals.
    unseen : array or None
        For each row, the odds that someone like it is missing from the totals.
    ridge : array or None
        A matrix that lets totals be missed a little, to spare the weights (Chambers 1996).
    """

    names: tuple[str, ...]
    values: Array
    totals: Array
    groups: Array | None
    group_totals: Array
    cohort: CohortValues | None = None
    unseen: Array | None = None
    ridge: Array | None = None

    def take(self, rows: Array) -> "Auxiliaries":
        groups = None if self.groups is None else self.groups[rows]
        unseen = None if self.unseen is None else self.unseen[rows]
        return replace(self, values=self.values[rows], groups=groups, unseen=unseen)

    @property
    def penalty(self) -> Array:
        return np.zeros((len(self.names),) * 2) if self.ridge is None else self.ridge

    def centred(self, values: Array, weights: Array) -> Array:
        if self.groups is None:
            return values
        return (
            values - group_means(values, self.groups, len(self.group_totals), weights)[self.groups]
        )

    def _regressors(self, weights: Array) -> Array:
        centred = self.centred(self.values, weights)
        # What is left of a column that is constant within groups is rounding error.
        varies = np.abs(centred).max(axis=0) > 1e-11 * np.abs(self.values).max(axis=0)
        return np.where(varies, centred, 0)

    def _slopes(self, v: Array, z: Array, weights: Array) -> Array:
        return solve(cross_product(v, weights) + self.penalty, (v.T * weights) @ z)

    def residuals(self, z: Array, weights: Array) -> Array:
        """What a weighted regression on the auxiliaries leaves of z."""
        v, z = self._regressors(weights), self.centred(z, weights)
        return z - v @ self._slopes(v, z, weights)

    def variance_of_totals(self, z: Array, weights: Array) -> Array | float:
        """What it adds that the totals come from only the complete rows of phase one."""
        if self.unseen is None or not self.unseen.any():
            return 0.0
        v = self._regressors(weights)
        return cross_product(v @ self._slopes(v, z, weights), weights * self.unseen)

    def fitted_for_cohort(self, z: Array, weights: Array) -> Array | None:
        """That regression's value for each phase-one row, times its weight."""
        if self.cohort is None:
            return None
        slopes = self._slopes(self._regressors(weights), z, weights)
        fitted = self.cohort.values @ slopes
        if self.groups is not None:
            levels = group_means(
                z - self.values @ slopes, self.groups, len(self.group_totals), weights
            )
            fitted += levels[self.cohort.groups]
        return fitted * self.cohort.weights[:, None]

    def leverage(self, weights: Array, cells: Array) -> Array:
        """Each row's in that regression, beyond its cell's mean."""
        v = replace(self, groups=cells, group_totals=np.bincount(cells))._regressors(weights)
        return weights * row_variances(v, invert(cross_product(v, weights) + self.penalty))

    def _rescaled(self, weights: Array) -> Array:
        if self.groups is None:
            return weights
        sums = group_sums(weights, self.groups, len(self.group_totals))
        return weights * (self.group_totals / sums)[self.groups]

    def calibrate(self, base: Array, method: str) -> Array:
        """The calibrated weights. The linear method is one Newton step of raking."""
        size = np.abs(self.totals) + base @ np.abs(self.values) + 1e-300
        weights, slopes, penalty = self._rescaled(base), np.zeros(len(self.names)), self.penalty

        def shortfall(candidate: Array) -> Array:
            return self.totals - candidate @ self.values - penalty @ slopes

        def misfit(candidate: Array) -> Array:
            return np.abs(shortfall(candidate)) / size

        for _ in range(60):
            if misfit(weights).max(initial=0) < 1e-13:
                break
            metric = base if method == "linear" else weights
            v = self._regressors(metric)
            step = solve(cross_product(v, metric) + penalty, shortfall(weights))
            if method == "linear":
                weights, slopes = weights + base * (v @ step), step
                break
            step /= max(1.0, np.abs(v @ step).max())  # a longer step can overshoot
            weights, slopes = self._rescaled(weights * np.exp(v @ step)), slopes + step
        if self.ridge is not None and self.ridge.diagonal().all() and method == "raking":
            return np.maximum(weights, 1e-9 * base)  # no total has to be met
        unmet = [n for n, gap in zip(self.names, misfit(weights), strict=True) if gap > 1e-8]
        if unmet:
            raise FitError(
                f"No {method} weights give the totals of {listing(unmet)}: the sample lacks rows "
                "like those of the cohort. Merge levels, or leave these auxiliaries out."
            )
        if weights.min() <= 1e-9 * base.min():
            worst = np.argsort(-misfit(self._rescaled(base)))[:3]
            raise FitError(
                f"Meeting the totals of {listing(self.names[j] for j in worst)} takes weights of "
                "zero or less. Use method='raking' if you did not, or fewer auxiliaries."
            )
        return weights
