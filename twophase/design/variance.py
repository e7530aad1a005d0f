"""The one variance: a sampling scheme turns influence values into a covariance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, group_sums, ratio, take_rows
from twophase.design.strata import Strata
from twophase.estimators.raking import Auxiliaries


class Variance(NamedTuple):
    phase_one: Array  # had everyone been measured; 0 where the design has no phase one
    phase_two: Array  # the cost of subsampling

    @property
    def total(self) -> Array:
        return self.phase_one + self.phase_two


class Scheme(ABC):
    """The weights and cells of the phase-two rows, and how their weighted sums vary."""

    weights: Array
    cells: Array

    @property
    def uncalibrated(self) -> "Scheme":
        return self

    def variance(self, z: Array) -> Variance:
        """The covariance of the weighted sum of the rows of z."""
        weighted = (z.T * self.weights).T
        return Variance(self.phase_one(weighted), self.phase_two(weighted))

    @abstractmethod
    def phase_one(self, weighted: Array) -> Array: ...

    @abstractmethod
    def phase_two(self, weighted: Array) -> Array: ...

    @abstractmethod
    def without(self, lost: Array, inside: Array | None = None) -> "Scheme":
        """Drop rows and make up for them within their cells, and within the subgroup `inside`."""


def made_up(weights: Array, groups: Array, keep: Array, size: int) -> Array:
    """The kept rows' weights, raised so that each group keeps its total."""
    totals = group_sums(weights, groups, size)
    return weights[keep] * ratio(totals, group_sums(weights * keep, groups, size))[groups[keep]]


@dataclass(frozen=True)
class Stratified(Scheme):
    """Fixed numbers drawn from each cell.

    Attributes
    ----------
    cohort : array
        Each cell's size in phase one; infinite if there is no phase one.
    outcome : array or None
        Each cell's outcome, if phase one was a case-control sample.
    matched : array or None
        Each row's matching stratum, or -1 - that for a control, if the strata's shares of the
        population are estimated from the cases.
    inside, drawn : array or None
        After losses in a subgroup: which rows are in it, and how many were drawn outside and
        inside it in each cell.
    """

    strata: Strata
    cells: Array
    weights: Array
    cohort: Array
    outcome: Array | None = None
    matched: Array | None = None
    inside: Array | None = None
    drawn: Array | None = None

    def phase_one(self, weighted: Array) -> Array:
        size = len(self.strata)
        # The share of a row's weight that is not due to phase two; 0 without a phase one.
        first = group_sums(self.weights, self.cells, size) / self.cohort
        variance = cross_product(weighted, first[self.cells] / self.weights)
        if self.outcome is not None:
            sums = group_sums(weighted, self.outcome[self.cells], 2)
            variance -= (sums.T / group_sums(self.cohort, self.outcome, 2)) @ sums
        return variance

    def phase_two(self, weighted: Array) -> Array:
        parts = 1 if self.inside is None else 2
        groups = self.cells if self.inside is None else 2 * self.cells + self.inside
        shape = (len(self.strata), parts)
        kept = np.bincount(groups, minlength=shape[0] * parts).reshape(shape)
        drawn = kept if self.drawn is None else self.drawn
        sampled = drawn.sum(axis=1, keepdims=True)
        self._refuse_lonely(kept.sum(axis=1), weighted)
        sums = group_sums(weighted, groups, kept.size)
        # A lone survivor in a subgroup has no mean to be centred on, which errs on the safe side.
        lone = (kept == 1) & (drawn > 1)
        means = ratio(sums, (kept * ~lone).reshape(-1, 1))
        gain = (1 - sampled / self.cohort[:, None]) * ratio(sampled, sampled - 1)
        response = ratio(kept, drawn)
        within = gain * (drawn - 1) * response**2 + (1 - response) * kept
        within = ratio(within, kept - 1 + lone).ravel()
        centred = take_rows(means, groups)
        variance = cross_product(np.subtract(weighted, centred, out=centred), within[groups])
        if parts == 2:
            gaps = np.diff(ratio(sums, drawn.reshape(-1, 1)).reshape(*shape, -1), axis=1)[:, 0]
            variance += cross_product(gaps, gain[:, 0] * drawn.prod(axis=1) / sampled[:, 0])
        return variance if self.matched is None else variance + self._shares(weighted, self.matched)

    @staticmethod
    def _shares(weighted: Array, matched: Array) -> Array:
        """The part due to how the cases fell over the matching strata."""
        cases = np.bincount(matched[matched >= 0])
        sums = group_sums(weighted, np.where(matched < 0, -1 - matched, matched), len(cases))
        return cross_product(sums / cases[:, None] - sums.sum(axis=0) / cases.sum(), cases)

    def _refuse_lonely(self, kept: Array, weighted: Array) -> None:
        lonely = (kept == 1) & (self.cohort > 1)
        if lonely.any():
            lonely &= np.bincount(self.cells, weighted.any(axis=1), len(kept)) > 0
        if lonely.any():
            raise ValueError(
                f"The stratum {self.strata.labels(lonely)} has only 1 sampled row with complete "
                "data, so its variance cannot be estimated. Merge it with a similar stratum, drop "
                "a stratum variable, or measure another of its members."
            )

    def without(self, lost: Array, inside: Array | None = None) -> "Stratified":
        keep, size = ~lost, 2 * len(self.strata)
        groups = 2 * self.cells + (0 if inside is None else inside)
        drawn = np.bincount(groups, minlength=size)
        emptied = (drawn > 0) & (np.bincount(groups[keep], minlength=size) == 0)
        if emptied.any():
            cells = self.strata.labels(emptied.reshape(-1, 2).any(axis=1))
            where = "" if inside is None else " and the subgroup"
            raise ValueError(
                f"Every sampled row in the stratum {cells}"
                f"{where} has a missing value, so nobody represents it. Merge it with a similar "
                "stratum, fill the values in, or leave the variable out."
            )
        return replace(
            self,
            cells=self.cells[keep],
            weights=made_up(self.weights, groups, keep, size),
            matched=None if self.matched is None else self.matched[keep],
            inside=None if inside is None else inside[keep],
            drawn=None if inside is None else drawn.reshape(-1, 2),
        )


class Calibrated(Scheme):
    """Another scheme's weights, adjusted to known totals."""

    def __init__(self, base: Scheme, auxiliaries: Auxiliaries, method: str) -> None:
        self.base, self.auxiliaries, self.method = base, auxiliaries, method
        self.cells = base.cells
        self.weights = auxiliaries.calibrate(base.weights, method)

    @property
    def uncalibrated(self) -> Scheme:
        return self.base

    def phase_one(self, weighted: Array) -> Array:
        return self.base.phase_one(weighted)

    def phase_two(self, weighted: Array) -> Array:
        weights = self.weights[:, None]
        residuals = self.auxiliaries.residuals(weighted / weights, self.base.weights)
        return self.base.phase_two(residuals * weights)

    def without(self, lost: Array, inside: Array | None = None) -> "Calibrated":
        base = self.base.without(lost, inside)
        return Calibrated(base, self.auxiliaries.take(~lost), self.method)
