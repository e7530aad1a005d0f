"""Fixed numbers drawn from each cell, and the rows that are then lost to missing values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twophase.arrays import Array, cross_product, group_means, group_sums, ratio, take_rows, tally
from twophase.design.schemes.scheme import PhaseTwo
from twophase.design.strata import Strata


def reweight_for_losses(
    weights: Array, groups: Array, keep: Array, size: int, counts: Array | float = 1.0
) -> Array:
    """The kept rows' weights, raised so that each group keeps its total."""
    totals, kept_totals = (group_sums(weights * counts * kept, groups, size) for kept in (1, keep))
    return weights[keep] * ratio(totals, kept_totals)[groups[keep]]


def _squares_about(
    means: Array, weighted: Array, groups: Array, factors: Array, counts: Array
) -> Array:
    """The sum over groups of a factor times the group's sum of squares."""
    deviations = take_rows(means, groups)
    np.subtract(weighted, deviations, out=deviations)
    return cross_product(deviations, factors[groups] * counts)


@dataclass(frozen=True)
class StratifiedDraw(PhaseTwo):
    """A simple random sample of each cell. Its `fractions` are 0 in an unlimited population."""

    strata: Strata
    cells: Array
    weights: Array
    fractions: Array
    counts: Array

    @cached_property
    def sampled(self) -> Array:
        """How many were drawn from each cell."""
        return tally(self.cells, self.counts, len(self.strata))

    @property
    def probabilities(self) -> Array:
        return self.fractions[self.cells]

    @property
    def _factors(self) -> Array:
        """(1 - f) n/(n - 1), which turns a cell's sum of squares into its total's variance."""
        return (1 - self.fractions) * ratio(self.sampled, self.sampled - 1)

    def variance(self, weighted: Array) -> Array:
        """The variance of a stratified total (Cochran 1977, theorem 5.3)."""
        self._refuse_lonely(self.sampled, weighted)
        means = group_means(weighted, self.cells, len(self.strata), self.counts)
        return _squares_about(means, weighted, self.cells, self._factors, self.counts)

    def expanded(self, rows: Array) -> "StratifiedDraw":
        cells, weights = self.cells[rows], self.weights[rows]
        return replace(self, cells=cells, weights=weights, counts=np.ones(len(rows)))

    def _refuse_lonely(self, kept: Array, weighted: Array) -> None:
        is_whole_cell = (self.fractions == 1) & (self.sampled == 1)
        lonely = (kept == 1) & ~is_whole_cell
        if lonely.any():
            lonely &= np.bincount(self.cells, weighted.any(axis=1), len(kept)) > 0
        if lonely.any():
            raise ValueError(
                f"The stratum {self.strata.labels(lonely)} has only 1 sampled row with complete "
                "data, so its variance cannot be estimated. Merge it with a similar stratum, drop "
                "a stratum variable, or measure another of its members."
            )

    def without(self, lost: Array, classes: Array | None = None) -> "StratifiedDraw":
        keep, width = ~lost, 1 if classes is None else int(classes.max()) + 1
        groups, size = (
            width * self.cells + (0 if classes is None else classes),
            width * len(self.strata),
        )
        drawn = tally(groups, self.counts, size).reshape(-1, width)
        kept = tally(groups[keep], self.counts[keep], size).reshape(-1, width)
        emptied = ((drawn > 0) & (kept == 0)).any(axis=1)
        if emptied.any():
            where = "" if classes is None or classes.all() else " and the subgroup"
            raise ValueError(
                f"Every sampled row in the stratum {self.strata.labels(emptied)}{where} has a "
                "missing value, so nobody represents it. Merge it with a similar stratum, fill "
                "the values in, or leave the variable out."
            )
        cells, counts = self.cells[keep], self.counts[keep]
        weights = reweight_for_losses(self.weights, groups, keep, size, self.counts)
        if classes is not None:
            fractions = self.fractions * drawn.sum(axis=1) / self.sampled
            return LossesByClass(
                self.strata, cells, weights, fractions, counts, groups[keep], drawn, kept
            )
        fractions = self.fractions * kept.sum(axis=1) / self.sampled
        return StratifiedDraw(self.strata, cells, weights, fractions, counts)


@dataclass(frozen=True)
class LossesByClass(StratifiedDraw):
    """A draw whose lost rows are made up for by the others in their cell and class.

    Attributes
    ----------
    groups : array
        Each row's position among all the cells' classes.
    drawn, kept : array
        The rows of each cell in each class, before and after the losses.
    """

    groups: Array
    drawn: Array
    kept: Array

    @cached_property
    def sampled(self) -> Array:
        return self.drawn.sum(axis=1)

    @property
    def probabilities(self) -> Array:
        return super().probabilities * ratio(self.kept, self.drawn).ravel()[self.groups]

    def variance(self, weighted: Array) -> Array:
        self._refuse_lonely(self.kept.sum(axis=1), weighted)
        sums = group_sums((weighted.T * self.counts).T, self.groups, self.kept.size)
        return self._within_groups(weighted, sums) + self._between_groups(sums)

    def _within_groups(self, weighted: Array, sums: Array) -> Array:
        """The draw's and the response's variance, both from the kept rows' spread."""
        response = ratio(self.kept, self.drawn)
        of_draw = self._factors[:, None] * (self.drawn - 1) * response**2
        of_response = (1 - response) * self.kept
        # A lone survivor has no mean to be centred on, which errs on the safe side.
        is_lone = (self.kept == 1) & (self.drawn > 1)
        means = ratio(sums, np.where(is_lone, 0, self.kept).reshape(-1, 1))
        factors = (of_draw + of_response) / np.maximum(self.kept - 1, 1)
        return _squares_about(means, weighted, self.groups, factors.ravel(), self.counts)

    def _between_groups(self, sums: Array) -> Array:
        """The draw's variance from how many of a cell's rows fell in each class."""
        cells = np.repeat(np.arange(len(self.drawn)), self.drawn.shape[1])
        means, drawn = ratio(sums, self.drawn.reshape(-1, 1)), self.drawn.ravel()
        gaps = means - group_means(means, cells, len(self.drawn), drawn)[cells]
        return cross_product(gaps, self._factors[cells] * drawn)
