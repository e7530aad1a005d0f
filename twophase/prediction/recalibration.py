"""Put a learner's predictions on the population scale, using held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twophase.arrays import Array, group_sums, ratio
from twophase.estimators.families import LOGISTIC
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.folds import Predictor
from twophase.fitting.grouping import Grouping
from twophase.prediction.ensemble import Ensemble


def squeezed_logit(risk: Array, margin: float) -> Array:
    """Log-odds that are finite at 0 and 1, and keep the order."""
    return special.logit(margin + (1 - 2 * margin) * risk)


def fit_scores(
    scores: Array, data: ModelData, grouping: Grouping, expected: Array, stiffness: float
) -> tuple[Array, Array]:
    """Non-negative slopes for held-out log-odds, and each group's population intercept.

    `stiffness` pulls the slopes towards `expected`, which decides where the rows cannot.
    """
    from scipy.optimize import minimize

    y, groups, weights, count = data.y, grouping.groups, grouping.weights, len(expected)
    sizes = group_sums(weights, groups, grouping.size)
    means = group_sums(scores * weights[:, None], groups, grouping.size) / sizes[:, None]
    centred = scores - means[groups]
    start = np.r_[expected, special.logit(group_sums(weights * y, groups, grouping.size) / sizes)]
    units = 1 / np.sqrt(np.r_[weights @ centred**2 / 5 + stiffness, sizes / 5])

    def loss(scaled: Array) -> tuple[float, Array]:
        params = scaled * units
        eta, gap = centred @ params[:count] + params[count:][groups], params[:count] - expected
        residual = weights * (LOGISTIC.mean(eta) - y)
        gradient = np.r_[residual @ centred + stiffness * gap, np.bincount(groups, residual)]
        return (LOGISTIC.deviance(y, eta, weights) + stiffness * gap @ gap) / 2, gradient * units

    # A slope of exactly 0 would erase the learner's ranking.
    bounds = [(1e-3 / unit, None) for unit in units[:count]] + [(None, None)] * grouping.size
    params = units * minimize(loss, start / units, jac=True, bounds=bounds, tol=1e-12).x
    return params[:count], params[count:] - means @ params[:count] + grouping.shifts


@dataclass(frozen=True)
class Shifted:
    """A learner's risks, calibrated on the enriched scale and shifted to the population's."""

    ensemble: Ensemble
    grouping: Grouping
    margin: float
    slope: float
    intercepts: Array

    @classmethod
    def fit(
        cls, learner: Ensemble, held_out: Array, data: ModelData, grouping: Grouping
    ) -> "Shifted":
        # A tree's 0 or 1 is no certainty, but a smooth model's small risks mean what they say.
        margin = 0.01 if np.isin(held_out, (0, 1)).any() else 1e-9
        scores = squeezed_logit(held_out, margin)[:, None]
        slopes, intercepts = fit_scores(scores, data, grouping, np.ones(1), 1.0)
        return cls(learner, grouping, margin, slopes[0], intercepts)

    def shifted(self, risks: Array, groups: Array) -> Array:
        """The learner's risks as the population's log-odds."""
        return self.intercepts[groups] + self.slope * squeezed_logit(risks, self.margin)

    def log_odds(self, matrix: ModelMatrix) -> Array:
        groups = self.grouping.of(matrix.columns, len(matrix))
        return self.shifted(self.ensemble.predict(matrix), groups)

    def predict(self, matrix: ModelMatrix) -> Array:
        return LOGISTIC.mean(self.log_odds(matrix))

    def remove_data(self) -> None:
        self.ensemble.remove_data()

    @property
    def facts(self) -> list[tuple[str, str]]:
        return [("Calibration", f"slope {self.slope:.2f} on held-out rows")]


def _pieces(scores: Array, knots: Array) -> Array:
    """Columns that add up to the score, each rising between two knots."""
    return np.clip(scores[:, None], np.r_[-np.inf, knots], np.r_[knots, np.inf])


@dataclass(frozen=True)
class Curved:
    """A learner's log-odds, through one rising curve that was fitted to held-out rows.

    It keeps their order, and rests on the cases too, so it holds for the rarest outcomes.
    """

    learner: Ensemble
    margin: float
    knots: Array
    slopes: Array
    intercept: float

    @classmethod
    def fit(cls, learner: Ensemble, held_out: Array, data: ModelData) -> "Curved":
        inner = held_out[(held_out > 0) & (held_out < 1)]
        margin = float(np.clip(np.quantile(inner, 0.02) / 2, 1e-12, 0.01)) if len(inner) else 0.01
        if len(inner) < len(held_out):  # a 0 or 1 is no certainty
            prevalence = np.average(data.y, weights=data.weights)
            margin = max(margin, min(prevalence, 1 - prevalence) / 10)
        scores, grouping = squeezed_logit(held_out, margin), Grouping(data, as_one=True)
        slope = fit_scores(scores[:, None], data, grouping, np.ones(1), 1.0)[0][0]
        knots = np.unique(np.quantile(scores, [0.4, 0.8]))
        pieces = slope * _pieces(scores, knots)
        bends, intercepts = fit_scores(pieces, data, grouping, np.ones(len(knots) + 1), 1.0)
        return cls(learner, margin, knots, slope * bends, intercepts[0])

    def predict(self, matrix: ModelMatrix) -> Array:
        scores = squeezed_logit(self.learner.predict(matrix), self.margin)
        return LOGISTIC.mean(self.intercept + _pieces(scores, self.knots) @ self.slopes)


@dataclass(frozen=True)
class Rescaled:
    """A learner's risks, scaled so that their population mean is the prevalence.

    The map is linear: it keeps the order, moves risks of 1, and does not depend on how many
    members the held-out predictions came from.
    """

    learner: Predictor
    mean: float
    prevalence: float

    def predict(self, matrix: ModelMatrix) -> Array:
        risk = self.learner.predict(matrix)
        if self.prevalence <= self.mean:
            return risk * (self.prevalence / self.mean)
        if self.mean == 0:
            return self.prevalence + (1 - self.prevalence) * risk
        factor = self.prevalence / self.mean  # upwards it must bend, to stay below 1
        return factor * risk / (1 + (factor - 1) * risk)


def rescale_to_prevalence(
    ensemble: Ensemble, held_out: Array, data: ModelData, *, is_spiky: bool
) -> Predictor:
    """The ensemble, rescaled if its mean risk misses the prevalence.

    The held-out mean decides where it misses by more than chance. Otherwise the share of cases
    that the bags happened to draw does.
    """
    shares, groups = data.weights / data.weights.sum(), data.groups
    mean, prevalence = float(shares @ held_out), float(shares @ data.y)
    errors = shares * (held_out - data.y)
    centred = errors - ratio(np.bincount(groups, errors), np.bincount(groups))[groups]
    # This is the most that risks with the right mean can vary. A memorising learner's do so in
    # rare spikes, and then a low mean among a few hundred controls proves nothing.
    most = np.sqrt(prevalence * held_out.max() * (shares @ shares))
    chance = most if is_spiky and mean < prevalence else min(np.sqrt(centred @ centred), most)
    if abs(mean - prevalence) <= 2 * chance:
        drawn = float(ensemble.case_shares.mean())
        aimed = np.average(data.y, weights=ensemble.correction.weights)
        mean = prevalence * drawn / aimed
    if abs(mean - prevalence) <= 0.02 * prevalence:
        return ensemble
    return Rescaled(ensemble, mean, prevalence)
