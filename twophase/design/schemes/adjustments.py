"""What is done to a draw's weights afterwards, and what that does to the variance."""

from abc import ABC
from functools import cached_property

import numpy as np

from twophase.arrays import Array, cross_product, group_sums
from twophase.design.schemes.scheme import PhaseTwo
from twophase.estimators.raking import Auxiliaries


class Adjustment(PhaseTwo, ABC):
    """Wraps a draw, or another adjustment."""

    def __init__(self, base: PhaseTwo) -> None:
        self.base, self.weights, self.cells = base, base.weights, base.cells
        self.counts = base.counts

    @property
    def draw(self) -> PhaseTwo:
        return self.base.draw

    @property
    def probabilities(self) -> Array:
        return self.base.probabilities


class Calibrated(Adjustment):
    """Weights that reproduce known totals."""

    def __init__(
        self, base: PhaseTwo, auxiliaries: Auxiliaries, method: str, small_sample: bool
    ) -> None:
        super().__init__(base)
        self.auxiliaries, self.method, self.small_sample = auxiliaries, method, small_sample
        self._base_masses = base.weights * base.counts
        self.weights = auxiliaries.calibrate(self._base_masses, method) / base.counts

    @cached_property
    def _factors(self) -> Array:
        """The weights; in a small sample, over what the auxiliaries leave of a row's deviation."""
        if not self.small_sample:
            return self.weights
        leverage = self.auxiliaries.leverage(self._base_masses, self.cells) / self.counts
        return self.weights / np.maximum(1 - leverage, 0.25)

    def residuals(self, weighted: Array) -> Array:
        values = weighted / self.weights[:, None]
        return self.auxiliaries.residuals(values, self._base_masses) * self._factors[:, None]

    def explained(self, weighted: Array) -> Array | None:
        return self.auxiliaries.fitted_for_cohort(
            weighted / self.weights[:, None], self._base_masses
        )

    def variance(self, weighted: Array) -> Array:
        """That of the residuals on the auxiliaries (Deville and Särndal 1992)."""
        values = weighted / self.weights[:, None]
        of_totals = self.auxiliaries.variance_of_totals(values, self._base_masses)
        return self.base.variance(self.residuals(weighted)) + of_totals

    def without(self, lost: Array, classes: Array | None = None) -> "Calibrated":
        base = self.base.without(lost, classes)
        return Calibrated(base, self.auxiliaries.take(~lost), self.method, self.small_sample)

    def expanded(self, rows: Array) -> "Calibrated":
        base = self.base.expanded(rows)
        return Calibrated(base, self.auxiliaries.take(rows), self.method, self.small_sample)


class SharesFromCases(Adjustment):
    """Frequency matching, where the cases give the strata's shares of the population."""

    def __init__(self, base: PhaseTwo, strata: Array, is_case: Array) -> None:
        super().__init__(base)
        self.strata, self.is_case = strata, is_case

    def variance(self, weighted: Array) -> Array:
        """Adds the multinomial variance of how the cases fell over the strata."""
        cases = np.bincount(self.strata, self.is_case * self.counts)
        sums = group_sums((weighted.T * self.counts).T, self.strata, len(cases))
        deviations = sums / cases[:, None] - sums.sum(axis=0) / cases.sum()
        return self.base.variance(weighted) + cross_product(deviations, cases)

    def without(self, lost: Array, classes: Array | None = None) -> "SharesFromCases":
        base = self.base.without(lost, classes)
        return SharesFromCases(base, self.strata[~lost], self.is_case[~lost])

    def expanded(self, rows: Array) -> "SharesFromCases":
        return SharesFromCases(self.base.expanded(rows), self.strata[rows], self.is_case[rows])
