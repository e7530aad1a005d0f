"""Put a learner's predictions on the population scale, using held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twophase.arrays import Array, group_sums, ratio
from twophase.data.columns import Columns, code
from twophase.design.strata import Strata
from twophase.estimators.families import LOGISTIC
from twophase.estimators.prior import prior_shifts
from twophase.formula.encoder import evaluate
from twophase.models.base import Predictor
from twophase.models.ensemble import Ensemble
from twophase.resampling.training import Inputs, Observed

_FEWEST = 3  # of each class, for a group to have its own shift


class Grouping:
    """Rows grouped by the stratum variables that a formula holds, so that new rows can be too.

    Any grouping by predictors is valid, since weights cover what varies within a group.
    Groups that are short of a class are therefore pooled.
    """

    def __init__(self, strata: Strata, observed: Observed) -> None:
        predictors = set(observed.inputs.columns)
        held = [j for j, v in enumerate(strata.variables) if predictors.issuperset(v.columns)]
        self.strata, of_cell = strata.coarsened(held)
        fine = of_cell[observed.cells]
        size = len(self.strata)
        counts = np.bincount(2 * fine + observed.y.astype(np.intp), minlength=2 * size).reshape(
            -1, 2
        )
        own = counts.min(axis=1) >= _FEWEST
        has_pool = not own.any() or counts[~own].sum(axis=0).min() >= _FEWEST
        self.size = int(own.sum()) + has_pool
        self._pool = self.size - 1 if has_pool else int(counts[own].sum(axis=1).argmax())
        self._group_of = np.where(own, np.cumsum(own) - 1, self._pool)
        self.groups = self._group_of[fine]
        self.shifts, self.weights = prior_shifts(
            observed.y, observed.weights, self.groups, self.size
        )

    def of(self, columns: Columns, size: int) -> Array:
        """The group of each new row."""
        cells = self.strata.locate([code(evaluate(v, columns)[0]) for v in self.strata.variables])
        return np.broadcast_to(np.append(self._group_of, self._pool)[cells], size)


def squeezed_logit(risk: Array, margin: float) -> Array:
    """Log-odds that are finite at 0 and 1, and keep the order."""
    return special.logit(margin + (1 - 2 * margin) * risk)


def fit_scores(
    scores: Array, observed: Observed, grouping: Grouping, expected: Array, stiffness: float
) -> tuple[Array, Array]:
    """Non-negative slopes for held-out log-odds, and each group's population intercept.

    `stiffness` pulls the slopes towards `expected`, which decides where the rows cannot.
    """
    from scipy.optimize import minimize

    y, groups, weights, count = observed.y, grouping.groups, grouping.weights, len(expected)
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

    learner: Predictor
    grouping: Grouping
    margin: float
    slope: float
    intercepts: Array

    @classmethod
    def fit(
        cls, learner: Predictor, held_out: Array, observed: Observed, grouping: Grouping
    ) -> "Shifted":
        # A tree's 0 or 1 is no certainty, but a smooth model's small risks mean what they say.
        margin = 0.01 if np.isin(held_out, (0, 1)).any() else 1e-9
        scores = squeezed_logit(held_out, margin)[:, None]
        slopes, intercepts = fit_scores(scores, observed, grouping, np.ones(1), 1.0)
        return cls(learner, grouping, margin, slopes[0], intercepts)

    def predict(self, inputs: Inputs) -> Array:
        scores = squeezed_logit(self.learner.predict(inputs), self.margin)
        groups = self.grouping.of(inputs.columns, len(scores))
        return LOGISTIC.mean(self.intercepts[groups] + self.slope * scores)


@dataclass(frozen=True)
class Rescaled:
    """A learner's risks, scaled so that their population mean is the prevalence.

    The map is linear: it keeps the order, moves risks of 1, and does not depend on how many
    members the held-out predictions came from.
    """

    learner: Predictor
    mean: float
    prevalence: float

    def predict(self, inputs: Inputs) -> Array:
        risk = self.learner.predict(inputs)
        if self.prevalence <= self.mean:
            return risk * (self.prevalence / self.mean)
        if self.mean == 0:
            return self.prevalence + (1 - self.prevalence) * risk
        factor = self.prevalence / self.mean  # upwards it must bend, to stay below 1
        return factor * risk / (1 + (factor - 1) * risk)


def levelled(
    ensemble: Ensemble, held_out: Array, observed: Observed, *, is_spiky: bool
) -> Predictor:
    """The ensemble, rescaled if its mean risk misses the prevalence.

    The held-out mean decides where it misses by more than chance. Otherwise the share of cases
    that the bags happened to draw does.
    """
    shares, groups = observed.weights / observed.weights.sum(), observed.groups
    mean, prevalence = float(shares @ held_out), float(shares @ observed.y)
    errors = shares * (held_out - observed.y)
    centred = errors - ratio(np.bincount(groups, errors), np.bincount(groups))[groups]
    # This is the most that risks with the right mean can vary. A memorising learner's do so in
    # rare spikes, and then a low mean among a few hundred controls proves nothing.
    most = np.sqrt(prevalence * held_out.max() * (shares @ shares))
    chance = most if is_spiky and mean < prevalence else min(np.sqrt(centred @ centred), most)
    if abs(mean - prevalence) <= 2 * chance:
        drawn = float(ensemble.case_shares.mean())
        aimed = np.average(observed.y, weights=ensemble.correction.weights)
        mean = prevalence * drawn / aimed
    if abs(mean - prevalence) <= 0.02 * prevalence:
        return ensemble
    return Rescaled(ensemble, mean, prevalence)
