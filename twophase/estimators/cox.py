"""Cox's weighted partial likelihood, with Efron's or Breslow's ties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twophase.arrays import Array, cross_product, group_sums, ratio, take_rows
from twophase.estimators.profile import Point
from twophase.estimators.risk_sets import RiskSets


@dataclass(frozen=True)
class PartialLikelihood:
    """It has a term for each event. Efron's takes a share of the tied events out of each."""

    x: Array
    offset: Array | float
    weights: Array
    sets: RiskSets
    ties: str = "efron"

    @cached_property
    def terms(self) -> tuple[Array, Array]:
        """Each term's weight, and the share of its slot's events that it takes out."""
        slots, tied = self.sets.slots, np.bincount(self.sets.slots)
        places = np.arange(len(slots)) - (np.cumsum(tied) - tied)[slots]
        shares = places / tied[slots] if self.ties == "efron" else np.zeros(len(slots))
        return (self.sets.of_events(self.weights) / tied)[slots], shares

    def __call__(self, params: Array) -> Point:
        return CoxFit(self, params).point


class CoxFit:
    """The likelihood's parts at some coefficients. `g` gives each slot a factor.

    Attributes
    ----------
    relative : array
        Each row's relative hazard, on the scale of exp(`top`).
    totals, sums : array
        Each slot's weighted total of it, and of it times x.
    """

    def __init__(self, likelihood: PartialLikelihood, params: Array) -> None:
        self.likelihood, self.params, sets = likelihood, params, likelihood.sets
        self.x, self.weights, self.sets = likelihood.x, likelihood.weights, sets
        eta = self.x @ params + likelihood.offset
        self.top = float(eta.max())
        self.eta = np.maximum(eta - self.top, -600)
        self.relative = np.exp(self.eta)
        masses, (term_weights, shares) = self.weights * self.relative, likelihood.terms
        weighted = (self.x.T * masses).T
        self.totals, self.sums = sets.at_risk(masses, masses), sets.at_risk(weighted, masses)
        self._totals, sums = self.totals[sets.slots], take_rows(self.sums, sets.slots)
        if shares.any():
            self._totals -= shares * sets.of_events(masses)[sets.slots]
            sums -= shares[:, None] * take_rows(sets.of_events(weighted), sets.slots)
        self._means, self._steps = sums / self._totals[:, None], term_weights / self._totals

    def _while_at_risk(self, by_term: Array) -> Array:
        """Each row's sum over its terms, in which a tied event takes part only by its share."""
        sets, shares = self.sets, self.likelihood.terms[1]
        total = sets.while_at_risk(group_sums(by_term, sets.slots, sets.size), 1 / self.totals)
        if shares.any():
            total[sets.events] -= group_sums((by_term.T * shares).T, sets.slots, sets.size)[
                sets.slots
            ]
        return total

    def _scaled_steps(self, g: Array | None) -> Array:
        return self._steps if g is None else self._steps * g[self.sets.slots]

    def expected(self, g: Array | None = None) -> Array:
        """Each row's expected number of events."""
        return self.relative * self._while_at_risk(self._scaled_steps(g))

    def information(self, expected: Array, g: Array | None = None) -> Array:
        term_weights = self.likelihood.terms[0] * (1 if g is None else g[self.sets.slots])
        return cross_product(self.x, self.weights * expected) - cross_product(
            self._means, term_weights
        )

    @cached_property
    def point(self) -> Point:
        events, expected = self.sets.events, self.expected()
        value = self.weights[events] @ self.eta[events] - self.likelihood.terms[0] @ np.log(
            self._totals
        )
        residuals = -expected
        residuals[events] += 1
        return Point(
            self.params,
            float(value),
            (self.weights * residuals) @ self.x,
            self.information(expected),
        )

    def deviations(self, g: Array | None = None) -> Array:
        """The sum over a row's times of its expected events, times x less the risk set's mean."""
        means = self._while_at_risk((self._means.T * self._scaled_steps(g)).T)
        return (self.x.T * self.expected(g) - means.T * self.relative).T

    def scores(self, g: Array | None = None, deviations: Array | None = None) -> Array:
        """The score's derivative in each row's weight."""
        sets, scores = self.sets, -(self.deviations(g) if deviations is None else deviations)
        means = ratio(
            group_sums(self._means, sets.slots, sets.size), np.bincount(sets.slots)[:, None]
        )
        gaps = self.x[sets.events] - means[sets.slots]
        scores[sets.events] += gaps if g is None else gaps * g[sets.slots, None]
        return scores

    @cached_property
    def steps(self) -> Array:
        """Breslow's steps of the baseline hazard."""
        return self.sets.of_events(self.weights) / self.totals

    def through_steps(self, g: Array) -> tuple[Array, Array]:
        """The sum of g times the steps: its derivatives in the weights, and in the coefficients."""
        sets, slopes = self.sets, g * self.steps / self.totals
        influence = -self.relative * sets.while_at_risk(slopes, 1 / self.totals**2)
        influence[sets.events] += (g / self.totals)[sets.slots]
        return influence, -slopes @ self.sums
