"""The profile likelihood of a logistic model in a two-phase sample (Scott and Wild 1997)."""

from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, ratio, take_rows
from twophase.checks import FitError
from twophase.estimators.families import LOGISTIC
from twophase.estimators.linear import invert
from twophase.estimators.profile import Point


class _State(NamedTuple):
    point: Point
    m: Array
    chances: Array  # of each outcome (rows) for each person, over d
    residual: Array
    coupling: Array  # C H⁻¹, by stratum, coefficient and outcome


class ProfileLikelihood:
    """The likelihood of the coefficients, with the predictors' distribution profiled out.

    Each stratum has two nuisance values, m = N - t in the notation of docs/formulas.md. They
    stay of the size of the sample however large the cohort is, which t does not.

    Parameters
    ----------
    strata : array
        Each row's stratum, the outcome excluded. Every stratum must have a row.
    cohort : array
        Phase-one sizes, by stratum and outcome.
    people : array
        How many sampled people each row stands for.
    """

    def __init__(
        self, x: Array, y: Array, offset: Array | float, strata: Array, cohort: Array, people: Array
    ) -> None:
        self.order = np.argsort(strata.astype(np.min_scalar_type(len(cohort))), kind="stable")
        self.x, self.y = take_rows(x, self.order), y[self.order]
        self.offset = np.broadcast_to(offset, y.shape)[self.order]
        self.people, self.counts = people[self.order], np.bincount(strata)
        self.starts = np.cumsum(self.counts) - self.counts
        cases = self._sums(self.y)
        self.sampled = np.array([self._sums(1 - self.y), cases])
        self.cohort, self.size = cohort.T, cohort.sum(axis=1)
        self.unsampled = self.cohort - self.sampled
        self.free = self.unsampled > 0.5
        self.unsampled *= self.free

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values * self.people, self.starts, axis=-1)

    def _spread(self, values: Array) -> Array:
        return np.repeat(values, self.counts, axis=-1)

    def _nuisance(self, risk: Array) -> tuple[Array, Array, Array, Array]:
        """Minimise every stratum's convex function at once: m, d, chances over d, and H⁻¹."""
        outcome_chances = np.array([1 - risk, risk])
        m = np.where(self.free, ratio(self.sampled * self.size, self.cohort), self.size)
        ends = np.array([f.reduceat(risk, self.starts) for f in (np.minimum, np.maximum)])
        for _ in range(500):
            d = self._spread(m[0]) * outcome_chances[0] + self._spread(m[1]) * risk
            chances = outcome_chances / d
            room = np.where(self.free, self.size - m, np.inf)
            gradient = (self.unsampled / room - self._sums(chances)) * self.free
            diagonal = np.where(self.free, self._sums(chances**2) + self.unsampled / room**2, 1)
            cross = self._sums(chances[0] * chances[1]) * self.free.all(axis=0)
            determinant = np.maximum(diagonal.prod(axis=0) - cross**2, 1e-15 * cross**2)
            inverse = np.array([[diagonal[1], -cross], [-cross, diagonal[0]]]) / determinant
            step = -np.einsum("abs,bs->as", inverse, gradient)
            if np.max(-np.sum(step * gradient, axis=0)) < 1e-17:
                return m, d, chances, inverse
            # No logarithm's argument may fall by more than half. That keeps the step feasible
            # and downhill, and d's relative change is largest at a stratum's extreme risks.
            fall = -(step[0] * (1 - ends) + step[1] * ends) / (m[0] * (1 - ends) + m[1] * ends)
            fall = np.maximum(fall.max(axis=0), (step / room).max(axis=0))
            m = m + step / np.maximum(2 * fall, 1)
        raise FitError("The likelihood could not be profiled. Use method='weighted'.")

    def _state(self, params: Array) -> _State:
        eta = self.x @ params + self.offset
        m, d, chances, inverse = self._nuisance(LOGISTIC.mean(np.clip(eta, -100, 100)))
        value = -LOGISTIC.deviance(self.y, eta, self.people) / 2 - self.people @ np.log(d)
        value -= np.sum(self.unsampled * np.log1p(-m * self.free / self.size))
        q = self._spread(m[1]) * chances[1]
        slopes = self._sums(self.x.T * (chances[0] * chances[1])).T
        c = slopes[:, :, None] * (np.array([-m[1], m[0]]) * self.free).T[:, None, :]
        coupling = c @ inverse.transpose(2, 0, 1)
        information = cross_product(self.x, self.people * q * (1 - q)) + np.tensordot(
            coupling, c, axes=([0, 2], [0, 2])
        )
        point = Point(params, float(value), self.people * (self.y - q) @ self.x, information)
        return _State(point, m, chances, self.y - q, coupling)

    def __call__(self, params: Array) -> Point:
        return self._state(params).point

    def influence(self, params: Array, directions: Array | None, weights: Array) -> Array:
        """A row's efficient score, plus those of the unsampled members that it stands for."""
        state = self._state(params)
        strata, y = self._spread(np.arange(len(self.size))), self.y.astype(np.intp)
        scores = self.x * state.residual[:, None]
        for outcome in (0, 1):
            scores -= state.coupling[strata, :, outcome] * state.chances[outcome][:, None]
        member_scores = ratio(state.coupling.transpose(2, 0, 1), (self.size - state.m)[:, :, None])
        unsampled_scores = member_scores * ratio(self.unsampled, self.sampled)[:, :, None]
        influence = np.empty_like(scores)
        influence[self.order] = scores + unsampled_scores[y, strata]
        return influence / weights[:, None] @ invert(state.point.information, directions)
