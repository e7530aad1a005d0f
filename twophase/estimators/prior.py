"""Prior correction: offsets from sampling fractions, and the variance of a fit with them."""

from dataclasses import dataclass

import numpy as np

from twophase.arrays import Array, group_sums, ratio
from twophase.estimators.glm import GLMFit


@dataclass(frozen=True)
class OutcomeTable:
    """Counts by stratum (rows) and outcome (columns), where a stratum excludes the outcome.

    Attributes
    ----------
    strata : array
        The stratum of each fitted row.
    cohort, sampled : array
        Sizes in phase one (infinite if shares are known exactly) and in phase two.
    eligible, fitted : array
        Sampled rows inside the subgroup, and those of them that are complete.
    fixed_totals : array or None
        All the controls and cases of phase one, if that was itself a case-control sample.
    """

    strata: Array
    cohort: Array
    sampled: Array
    eligible: Array
    fitted: Array
    fixed_totals: Array | None = None

    def cells(self, y: Array) -> Array:
        return 2 * self.strata + y.astype(np.intp)


def prior_shifts(y: Array, weights: Array, groups: Array, size: int) -> tuple[Array, Array]:
    """Each group's log-odds shift from the sample to the population, and the weights left over.

    A group that lacks a class has no shift, and its rows get no weight.
    """
    cells = 2 * groups + y.astype(np.intp)
    means = ratio(group_sums(weights, cells, 2 * size), np.bincount(cells, minlength=2 * size))
    controls, cases = means.reshape(-1, 2).T
    defined = (controls > 0) & (cases > 0)
    shifts = np.log(ratio(cases, controls), where=defined, out=np.zeros(size))
    return shifts, weights / means[cells] * defined[groups]


def prior_covariance(fit: GLMFit, table: OutcomeTable, kind: str) -> Array:
    """Breslow and Cain's covariance, "empirical" or "model"."""
    # How fast the score falls with each stratum's offset.
    slopes = group_sums((fit.x.T * fit.moments.information).T, table.strata, len(table.cohort))
    # Rows made up for within a subgroup make the size of a cell's sample less certain.
    fixed = ratio(1, table.fitted) - ratio(1, table.eligible) + ratio(1, table.sampled)
    middle = (slopes.T * ratio(1, table.cohort).sum(axis=1)) @ slopes
    if table.fixed_totals is not None:
        total = slopes.sum(axis=0)
        middle -= np.sum(1 / table.fixed_totals) * np.outer(total, total)
    if kind == "model":
        middle -= (slopes.T * fixed.sum(axis=1)) @ slopes
        return fit.bread + fit.bread @ middle @ fit.bread
    scores = (fit.x.T * fit.moments.score).T
    sums = group_sums(scores, table.cells(fit.y), fixed.size)
    middle += scores.T @ scores - (sums.T * fixed.ravel()) @ sums
    return fit.bread @ middle @ fit.bread
