"""The one variance: a phase one, and a phase two with any adjustments."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, group_sums
from twophase.checks import choose


class Variance(NamedTuple):
    phase_one: Array  # had everyone been measured; 0 where the design has no phase one
    phase_two: Array  # the cost of subsampling

    @property
    def total(self) -> Array:
        return self.phase_one + self.phase_two


class PhaseTwo(ABC):
    """How the sampled rows came from phase one, or straight from the population.

    A row stands for `counts` sampled people who are alike, each of whom has its weight.
    """

    weights: Array
    cells: Array
    counts: Array

    @property
    def draw(self) -> "PhaseTwo":
        """The draw itself, without adjustments."""
        return self

    @property
    def selection_model(self) -> tuple[Array, Array] | None:
        """The cohort's model matrix and chances of selection, where those were estimated."""
        return None

    @property
    @abstractmethod
    def probabilities(self) -> Array:
        """Each row's chance of selection; 0 where the population is taken as unlimited."""

    @abstractmethod
    def variance(self, weighted: Array) -> Array:
        """The covariance of these columns' sums over repeated draws from one phase one."""

    def residuals(self, weighted: Array) -> Array:
        """What adjustments leave of these columns for the draw to vary."""
        return weighted

    def explained(self, weighted: Array) -> Array | None:
        """What they take out, for every phase-one row, if that is a sample too."""
        return None

    @abstractmethod
    def without(self, lost: Array, classes: Array | None = None) -> "PhaseTwo":
        """Drop rows, and make up for them within their cells and classes.

        Class 0 is for the rows outside a subgroup, of which none is lost.
        """

    @abstractmethod
    def expanded(self, rows: Array) -> "PhaseTwo":
        """With a row for each person; `rows` repeats each row by its count."""


class PhaseOne:
    """Independent rows from the population."""

    def variance(self, weighted: Array, draw: PhaseTwo) -> Array:
        """Horvitz and Thompson's estimate of the sum of squares over phase one."""
        return cross_product(weighted, draw.probabilities * draw.counts)

    def with_phase_two(self, weighted: Array, draw: PhaseTwo) -> Variance:
        return Variance(self.variance(weighted, draw), draw.variance(weighted))

    def without(self, lost: Array) -> "PhaseOne":
        return self


class FixedPopulation(PhaseOne):
    """The population is the one that was sampled, and not itself a sample."""

    def variance(self, weighted: Array, draw: PhaseTwo) -> Array:
        return np.zeros((weighted.shape[1], weighted.shape[1]))


@dataclass(frozen=True)
class CaseControlPhaseOne(PhaseOne):
    """Fixed numbers of controls and cases, `totals`. `is_case` is each cell's outcome."""

    is_case: Array
    totals: Array

    def variance(self, weighted: Array, draw: PhaseTwo) -> Array:
        """The sum of squares about each outcome's own mean."""
        sums = group_sums((weighted.T * draw.counts).T, self.is_case[draw.cells], 2)
        return super().variance(weighted, draw) - cross_product(sums, 1 / self.totals)


@dataclass(frozen=True)
class Scheme:
    """The weights of the sampled rows, and how their weighted sums vary."""

    phase_two: PhaseTwo
    phase_one: PhaseOne = PhaseOne()  # noqa: RUF009
    small_sample: bool = True

    def __post_init__(self) -> None:
        choose("small_sample", self.small_sample, (True, False))

    @property
    def weights(self) -> Array:
        return self.phase_two.weights

    @property
    def cells(self) -> Array:
        return self.phase_two.cells

    @property
    def counts(self) -> Array:
        return self.phase_two.counts

    @property
    def masses(self) -> Array:
        """What each row stands for in the population."""
        return self.weights * self.counts

    @property
    def variance_fact(self) -> tuple[str, str]:
        return "Variance", "small-sample" if self.small_sample else "first-order, as in R's survey"

    def variance(self, influence: Array) -> Variance:
        """The covariance of the weighted sums of these columns."""
        return self.variance_of_sums((influence.T * self.weights).T)

    def variance_of_sums(self, weighted: Array) -> Variance:
        return self.phase_one.with_phase_two(weighted, self.phase_two)

    def without(self, lost: Array, classes: Array | None = None) -> "Scheme":
        return Scheme(
            self.phase_two.without(lost, classes), self.phase_one.without(lost), self.small_sample
        )
