"""The rows that one analysis uses, with the design's variance for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array, group_means
from twophase.design.schemes.clusters import clusters_of
from twophase.design.schemes.scheme import Scheme, Variance
from twophase.design.small_sample import small_sample_covariance
from twophase.design.strata import Strata
from twophase.inference.covariance import Covariance
from twophase.inference.delta import Source
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised, Redrawn, weighted_sum


@dataclass(frozen=True)
class Domain:
    """Complete rows of a subgroup. The scheme still covers the rows outside it.

    Attributes
    ----------
    rows : array
        Positions in the design's data.
    used : array or slice
        Positions among the scheme's rows.
    lost : str
        How many rows had missing values, and where; empty if none.
    caution : str
        What being lost clearly depends on, if anything.
    drawn_as : array or None
        Whether each row was sampled as a case, where the outcome counts only some of those.
    kept : array or None
        The position of each of the scheme's rows in the design's data, if some were lost.
    whole : Scheme or None
        The design's, from before any losses.
    """

    scheme: Scheme
    strata: Strata
    rows: Array
    used: Array | slice
    lost: str = ""
    caution: str = ""
    drawn_as: Array | None = None
    kept: Array | None = None
    whole: Scheme | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a table from these rows says about the lost ones."""
        return (f"Left out {self.lost}. {self.caution}".rstrip(),) if self.lost else ()

    @property
    def scheme_rows(self) -> Array:
        """The position of each of the scheme's rows in the design's data."""
        return np.arange(len(self.scheme.weights)) if self.kept is None else self.kept

    @property
    def is_subgroup(self) -> bool:
        return len(self.rows) < len(self.scheme.weights)

    @cached_property
    def weights(self) -> Array:
        return self.scheme.weights[self.used]

    @cached_property
    def cells(self) -> Array:
        return self.scheme.cells[self.used]

    @cached_property
    def counts(self) -> Array:
        return self.scheme.counts[self.used]

    @cached_property
    def masses(self) -> Array:
        return self.weights * self.counts

    @cached_property
    def people(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def units(self) -> Array | None:
        """Each row's cluster, if rows come in clusters."""
        clusters = clusters_of(self.scheme)
        return None if clusters is None else clusters.units[self.used]

    @cached_property
    def df(self) -> int:
        """People less cells, or clusters less their strata, as in R's survey."""
        if clusters := clusters_of(self.scheme):
            return clusters.df(self.used)
        return self.people - int(np.count_nonzero(np.bincount(self.cells)))

    def padded(self, influence: Array) -> Array:
        """As columns, with 0 for the rows outside the subgroup."""
        influence = influence.reshape(len(self), -1)
        if not self.is_subgroup:
            return influence
        whole = np.zeros((len(self.scheme.weights), influence.shape[1]), order="F")
        whole[self.used] = influence
        return whole

    def variance(self, influence: Array) -> Variance:
        """The covariance of estimators whose errors are the weighted sums of these columns."""
        return self.scheme.variance(self.padded(influence))

    def phase_one(self, influence: Array) -> Array:
        """That covariance, had everyone been measured."""
        weighted = self.padded(influence) * self.scheme.weights[:, None]
        return self.scheme.phase_one.variance(weighted, self.scheme.phase_two)

    def require_variance(self) -> None:
        """Raise the design's error if it has too few rows for a variance."""
        self.variance(np.ones(len(self)))

    def covariance(self, influence: Influence, fitted: int = 1) -> Covariance:
        """With degrees of freedom, for estimates that come from `fitted` coefficients."""
        scheme = self.scheme
        if not scheme.small_sample or np.isnan(influence.values.sum()):
            return Covariance(self.variance(influence.values).total, self.df + 1 - fitted)
        whole_df = int(scheme.counts.sum() - np.count_nonzero(np.bincount(scheme.cells)))
        most_df = max(min(whole_df + 1, self.people) - fitted, 1)
        if self.units is not None:
            most_df = max(min(most_df, self.df), 1)
        return small_sample_covariance(scheme, self._padded_influence(influence), most_df)

    def _padded_influence(self, influence: Influence) -> Influence:
        leverage = self.padded(np.broadcast_to(influence.leverage, len(self)))[:, 0]
        spread = None if influence.spread is None else self.padded(influence.spread)
        redrawn = influence.redrawn
        if redrawn is not None:
            redrawn = replace(redrawn, values=redrawn.values.reshape(2, len(self), -1))
        if redrawn is not None and self.is_subgroup:
            # Rows outside stay in their cells, and count for nothing under either outcome.
            chances, weights = (
                self.padded(each.T).T for each in (redrawn.chances, redrawn.weights)
            )
            chances[0] = 1 - chances[1]
            cells = np.array([self.scheme.cells, self.scheme.cells])
            cells[:, self.used] = redrawn.cells
            values = np.array([self.padded(each) for each in redrawn.values])
            observed = self.padded(redrawn.observed)[:, 0].astype(np.intp)
            redrawn = Redrawn(chances, weights, cells, values, observed, redrawn.share)
        values = self.padded(influence.values)
        undetermined = np.reshape(influence.undetermined, (-1, values.shape[1]))
        return Influence(values, leverage, spread, redrawn, undetermined)

    def estimate(self, linearised: Linearised, fitted: int = 1) -> Estimate:
        """With its standard error and degrees of freedom."""
        estimate = Estimate.of(linearised, self.covariance(linearised.influence, fitted))
        return replace(estimate, source=OfRows(self, linearised, fitted))

    @cached_property
    def everyone(self) -> "Domain":
        """All the design's rows."""
        scheme = self.whole or self.scheme
        return Domain(scheme, self.strata, np.arange(len(scheme.weights)), slice(None))

    def for_everyone(self, influence: Influence) -> Influence:
        """With a value for each of those. A lost row has its cell's mean, as the weights assume."""
        padded, whole = self._padded_influence(influence), self.everyone.scheme
        if len(whole.weights) == len(self.scheme.weights):
            return replace(padded, spread=None, undetermined=np.empty(0)).mapped(
                lambda v: v[..., 0] if v.size else v
            )
        kept, scheme, values = self.scheme_rows, self.scheme, padded.values
        means = group_means(values, scheme.cells, len(self.strata), scheme.masses)[whole.cells, 0]
        means[kept] += (values[:, 0] - means[kept]) * scheme.weights / whole.weights[kept]
        return Influence(means, np.bincount(kept, padded.leverage, len(means)))


@dataclass(frozen=True)
class OfRows(Source):
    """An estimate from the rows of a domain, or of anything else that can give its variance."""

    rows: Any
    linearised: Linearised
    fitted: int = 1
    most_df: float = np.inf

    def combined(self, sources: Sequence[Any], factors: Array) -> "OfRows":
        parts, rows = [each.linearised for each in sources], self.rows
        most_df = min(each.most_df for each in sources)
        if any(each.rows is not rows for each in sources):
            parts = [
                replace(p, influence=s.rows.for_everyone(p.influence))
                for p, s in zip(parts, sources, strict=True)
            ]
            # The rows' working spreads do not add up over subgroups, so the smallest one decides.
            rows, most_df = rows.everyone, min(each.precision()[1] for each in sources)
        return OfRows(rows, weighted_sum(parts, factors), self.fitted, most_df)

    def precision(self) -> tuple[float, float]:
        covariance = self.rows.covariance(self.linearised.influence, self.fitted)
        estimate = Estimate.of(self.linearised, covariance)
        return estimate.se, float(np.fmin(estimate.df, self.most_df))
