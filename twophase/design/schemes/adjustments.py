"""What is done to a draw's weights afterwards, and what that does to the variance."""

from abc import ABC

import numpy as np

from twophase.arrays import Array, cross_product, group_sums
from twophase.design.schemes.scheme import PhaseTwo
from twophase.estimators.raking import Auxiliaries


class Adjustment(PhaseTwo, ABC):
    """Wraps a draw, or another adjustment."""

    def __init__(self, base: PhaseTwo) -> None:
        self.base, self.weights, self.cells = base, base.weights, base.cells

    @property
    def draw(self) -> PhaseTwo:
        return self.base.draw

    @property
    def probabilities(self) -> Array:
        return self.base.probabilities


class Calibrated(Adjustment):
    """Weights that reproduce known totals."""

    def __init__(self, base: PhaseTwo, auxiliaries: Auxiliaries, method: str) -> None:
        super().__init__(base)
        self.auxiliaries, self.method = auxiliaries, method
        self.weights = auxiliaries.calibrate(base.weights, method)

    def variance(self, weighted: Array) -> Array:
        """That of the residuals on the auxiliaries (Deville and Särndal 1992)."""
        weights = self.weights[:, None]
        residuals = self.auxiliaries.residuals(weighted / weights, self.base.weights)
        return self.base.variance(residuals * weights)

    def without(self, lost: Array, inside: Array | None = None) -> "Calibrated":
        base = self.base.without(lost, inside)
        return Calibrated(base, self.auxiliaries.take(~lost), self.method)


class SharesFromCases(Adjustment):
    """Frequency matching, where the cases give the strata's shares of the population."""

    def __init__(self, base: PhaseTwo, strata: Array, is_case: Array) -> None:
        super().__init__(base)
        self.strata, self.is_case = strata, is_case

    def variance(self, weighted: Array) -> Array:
        """Adds the multinomial variance of how the cases fell over the strata."""
        cases = np.bincount(self.strata, self.is_case)
        sums = group_sums(weighted, self.strata, len(cases))
        deviations = sums / cases[:, None] - sums.sum(axis=0) / cases.sum()
        return self.base.variance(weighted) + cross_product(deviations, cases)

    def without(self, lost: Array, inside: Array | None = None) -> "SharesFromCases":
        base = self.base.without(lost, inside)
        return SharesFromCases(base, self.strata[~lost], self.is_case[~lost])
