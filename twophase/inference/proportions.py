"""Limits for a proportion, from the totals of the rows for it and against it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twophase.arrays import Array
from twophase.checks import proportion
from twophase.inference.intervals import critical_value


@dataclass(frozen=True)
class Proportion:
    """A / (A + B). Each array has an entry for A and one for B.

    Attributes
    ----------
    totals, covariance : array
    squares : array
        The sum of the squared weights behind each total.
    unseen : array
        The largest weight that one more row could have had.
    unseen_rows : float
        How much of such a row each limit allows for.
    df : float
        Those of `covariance`, if it comes from a few clusters.
    """

    totals: Array
    covariance: Array
    squares: Array
    unseen: Array
    unseen_rows: float = 0.75
    df: float = np.inf

    @classmethod
    def binomial(cls, hits: float, misses: float) -> "Proportion":
        """With Clopper and Pearson's limits."""
        counts = np.array([hits, misses], dtype=float)
        return cls(counts, np.diag(counts), counts, np.ones(2), 1.0)

    def _lowest_share(self, side: int, tail: float) -> float:
        """The lower limit of one side's share, had the other had a little more."""
        if not self.totals[side]:
            return 0.0
        weight = np.where(np.arange(2) == side, 0, self.unseen)
        totals = self.totals + self.unseen_rows * weight
        if not totals.all():
            return 1.0
        added = self.unseen_rows * weight**2
        gradient = np.array([1, -1]) / totals
        log_odds_variance = gradient @ (self.covariance + np.diag(added)) @ gradient
        log_odds_variance *= (critical_value(2 * tail, self.df) / special.ndtri(tail)) ** 2
        # Each total is taken as a gamma variable, so that the odds have an F distribution.
        relative = (self.squares + added) / totals**2
        df = 2 * relative.sum() / relative / max(log_odds_variance, 1e-14)
        odds = totals[side] / totals[1 - side] * special.fdtri(df[side], df[1 - side], tail)
        return float(odds / (1 + odds))

    def limits(self, alpha: float) -> tuple[float, float]:
        tail = proportion("alpha", alpha) / 2
        return self._lowest_share(0, tail), 1 - self._lowest_share(1, tail)
