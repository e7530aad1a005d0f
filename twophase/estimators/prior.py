"""Prior correction: offsets from sampling fractions, and the variance of a fit with them."""

from dataclasses import dataclass

import numpy as np

from twophase.arrays import Array, by_outcome, cross_product, group_means, group_sums, ratio
from twophase.estimators.glm import GLMFit


@dataclass(frozen=True)
class OutcomeTable:
    """The cells of a sample that was drawn on the outcome. Each array has an entry for each cell.

    Attributes
    ----------
    strata, is_case : array
        The cell's stratum, the outcome excluded, and its outcome.
    weights, totals, fractions : array
        Its mean and total design weight, and its sampling fraction, which is 0
        if shares are known exactly.
    sampled, eligible : array
        Its sampled rows, and those of them inside the subgroup.
    fixed_totals : array or None
        All the controls and cases of phase one, if that was itself a case-control sample.
    """

    strata: Array
    is_case: Array
    weights: Array
    totals: Array
    fractions: Array
    sampled: Array
    eligible: Array
    fixed_totals: Array | None = None

    @property
    def size(self) -> int:
        """The number of strata."""
        return int(self.strata.max()) + 1

    def arranged(self, values: Array) -> Array:
        """A number for each cell, by stratum and outcome."""
        return by_outcome(self.strata, self.is_case, self.size, values)

    @property
    def in_use(self) -> Array:
        """The strata that have a row in the subgroup."""
        return self.arranged(self.eligible).sum(axis=1) > 0

    @property
    def lacks_class(self) -> Array:
        """The strata in use that have no case, or no control, in the cohort."""
        return self.in_use & ~self.arranged(self.sampled).all(axis=1)

    def offsets(self, cells: Array, weights: Array) -> Array:
        """Each row's log ratio of sampling fractions, cases to controls."""
        # A subgroup or a fold may lack a cell whose fraction is still known.
        cell_weights = self.weights.copy()
        cell_weights[cells] = weights
        shifts = prior_shifts(self.is_case, cell_weights, self.strata, self.size)[0]
        return -shifts[self.strata[cells]]


def prior_shifts(
    y: Array, weights: Array, groups: Array, size: int, counts: Array | None = None
) -> tuple[Array, Array]:
    """Each group's log-odds shift from the sample to the population, and the weights left over.

    A group that lacks a class has no shift, and its rows get no weight.
    """
    cells = 2 * groups + y.astype(np.intp)
    counts = np.ones(len(y)) if counts is None else counts
    means = group_means(weights[:, None], cells, 2 * size, counts)[:, 0]
    controls, cases = means.reshape(-1, 2).T
    defined = (controls > 0) & (cases > 0)
    shifts = np.log(ratio(cases, controls), where=defined, out=np.zeros(size))
    return shifts, np.where(defined[groups], weights / means[cells], 0)


def prior_covariance(
    fit: GLMFit, table: OutcomeTable, cells: Array, counts: Array, kind: str
) -> Array:
    """Breslow and Cain's (1988) covariance, "empirical" or "model"."""
    # How fast the score falls with the offset of each cell's stratum.
    by_row = (fit.x.T * (counts * fit.moments.information)).T
    slopes = group_sums(by_row, table.strata[cells], table.size)[table.strata]
    # Fixed sample sizes remove variance, but less so where a subgroup's losses were made up for.
    fitted = np.bincount(cells, counts, len(slopes))
    fixed = ratio(1, fitted) - ratio(1, table.eligible) + 1 / table.sampled
    if kind == "model":
        of_sample = fit.information - cross_product(slopes, fixed)
    else:
        scores = (fit.x.T * fit.moments.score).T
        sums = group_sums(scores * counts[:, None], cells, len(fixed))
        of_sample = cross_product(scores, counts) - cross_product(sums, fixed)
    of_offsets = cross_product(slopes, table.fractions / table.sampled)
    if table.fixed_totals is not None:
        total = by_row.sum(axis=0)
        of_offsets -= np.sum(1 / table.fixed_totals) * np.outer(total, total)
    return fit.bread @ (of_sample + of_offsets) @ fit.bread
