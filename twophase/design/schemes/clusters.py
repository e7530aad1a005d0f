"""A phase one of clusters, or of a survey's rows, drawn with replacement within strata."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twophase.arrays import Array, group_means, group_sums, ratio, take_rows
from twophase.design.schemes.scheme import PhaseOne, PhaseTwo, Scheme, Variance
from twophase.design.strata import Strata


@dataclass(frozen=True)
class SampledUnits(PhaseOne):
    """The variance comes from the units' totals over all their phase-one rows.

    Attributes
    ----------
    units : array
        Each sampled row's unit.
    stratum_of : array
        Each unit's stratum, one of `strata`.
    member_units, member_cells : array
        Each phase-one row's unit and phase-two cell.
    are_clusters : bool
        Whether a unit can hold several rows.
    """

    units: Array
    strata: Strata
    stratum_of: Array
    member_units: Array
    member_cells: Array
    are_clusters: bool = True

    @cached_property
    def stratum_sizes(self) -> Array:
        """For each unit, how many its stratum has."""
        return np.bincount(self.stratum_of)[self.stratum_of]

    def df(self, rows: Array | slice) -> int:
        """The units that these rows fall in, less their strata."""
        is_used = np.bincount(self.units[rows], minlength=len(self.stratum_of)) > 0
        return int(is_used.sum() - np.count_nonzero(np.bincount(self.stratum_of[is_used])))

    def _totals(self, weighted: Array, draw: PhaseTwo) -> Array:
        """A cell's total is shared among its members, and the sampled add their deviations."""
        count, sizes = len(self.stratum_of), np.bincount(self.member_cells)
        residuals = draw.residuals(weighted)
        totals = group_sums(residuals, self.units, count)
        if len(self.member_units) > len(self.units):
            from scipy import sparse

            means = group_means(residuals, draw.cells, len(sizes), draw.counts)
            fractions = np.bincount(draw.cells, minlength=len(sizes)) / sizes
            shares = np.r_[fractions[self.member_cells], -draw.counts]
            places = np.r_[self.member_units, self.units], np.r_[self.member_cells, draw.cells]
            totals += sparse.coo_array((shares, places), (count, len(sizes))) @ means
        if (explained := draw.explained(weighted)) is not None:
            totals += group_sums(explained, self.member_units, count)
        return totals

    def deviations(self, weighted: Array, draw: PhaseTwo) -> Array:
        """A row for each unit, whose sum of squares is the variance of both phases."""
        totals, sizes = self._totals(weighted, draw), self.stratum_sizes
        if (is_alone := (sizes == 1) & totals.any(axis=1)).any():
            lonely = np.bincount(self.stratum_of, is_alone) > 0
            raise ValueError(
                f"The stratum {self.strata.labels(lonely)} has only 1 "
                f"{'cluster' if self.are_clusters else 'row'}, so its variance cannot be "
                "estimated. Merge it with a similar stratum. If it was certain to be drawn, make "
                "its own subunits the clusters."
            )
        means = group_means(totals, self.stratum_of, len(self.strata), np.ones(len(totals)))
        return (totals - take_rows(means, self.stratum_of)) * np.sqrt(ratio(sizes, sizes - 1))[
            :, None
        ]

    def variance(self, weighted: Array, draw: PhaseTwo) -> Array:
        return self.with_phase_two(weighted, draw).phase_one

    def with_phase_two(self, weighted: Array, draw: PhaseTwo) -> Variance:
        """Phase one's is what is left when the draw's own variance is taken away."""
        deviations = self.deviations(weighted, draw)
        is_subsampled = len(self.member_units) > len(self.units)
        of_draw = draw.variance(weighted) if is_subsampled else np.zeros(2 * weighted.shape[1:])
        return Variance(deviations.T @ deviations - of_draw, of_draw)

    def without(self, lost: Array) -> "SampledUnits":
        return replace(self, units=self.units[~lost])


def clusters_of(scheme: Scheme) -> SampledUnits | None:
    units = scheme.phase_one
    return units if isinstance(units, SampledUnits) and units.are_clusters else None
