"""One Newton solver for every GLM in the package."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twophase.arrays import Array, cross_product
from twophase.estimators.families import LOGISTIC, Logistic, Moments
from twophase.estimators.linear import invert, solve

_MOST_STEPS = 200


@dataclass(frozen=True)
class GLMFit:
    x: Array
    y: Array
    weights: Array
    offset: Array | float
    family: Logistic
    params: Array
    eta: Array
    converged: bool
    directions: Array | None = None  # under separation, those that the data determine

    @cached_property
    def moments(self) -> Moments:
        return self.family.moments(self.y, self.eta)

    @cached_property
    def information(self) -> Array:
        """The expected information."""
        return cross_product(self.x, self.weights * self.moments.information)

    @cached_property
    def bread(self) -> Array:
        return invert(self.information, self.directions)

    def influence(self, weights: Array | None = None) -> Array:
        """z, such that the error of `params` is its sum under `weights`, by default the fit's."""
        score = self.moments.score
        if weights is not None and weights is not self.weights:
            score = score * self.weights / weights
        influence = self.bread @ self.x.T
        influence *= score
        return influence.T

    def at_coefficients(self, params: Array) -> "GLMFit":
        """The same model, with its moments taken at other coefficients."""
        eta = self.x @ params + self.offset
        return replace(self, params=params, eta=eta, converged=True, directions=None)

    def dispersion(self) -> float:
        """Pearson's estimate, for weights that are counts; or 1 where the family fixes it."""
        if self.family.has_fixed_scale:
            return 1.0
        pearson = self.weights @ (self.moments.score**2 / self.moments.information)
        return float(pearson / (self.weights.sum() - len(self.params)))


def fit_glm(
    x: Array,
    y: Array,
    weights: Array | None = None,
    offset: Array | float = 0.0,
    family: Logistic = LOGISTIC,
    start: Array | None = None,
    tolerance: float = 1e-11,
    ridge: Array | None = None,
) -> GLMFit:
    """Solve the weighted score equations.

    Stops after a step whose squared length, in standard errors, is below `tolerance`. Under
    separation that leaves large, finite coefficients. Directions that the rows do not
    determine stay at `start`. `ridge` gives each logistic coefficient a prior precision.
    """
    weights = np.ones(len(y)) if weights is None else weights
    params = _start(x, y, weights, offset, family) if start is None else start
    eta = x @ params + offset
    enough = tolerance * max(weights.min(), 1e-4 * weights.sum() / len(y))
    converged = False
    for _ in range(_MOST_STEPS):
        moments = family.moments(y, eta)
        curvature = family.curvature(y, eta, moments)
        gradient = (weights * moments.score) @ x
        information = cross_product(x, weights * curvature)
        if ridge is not None:
            gradient, information = gradient - ridge * params, information + np.diag(ridge)
        step = solve(information, gradient)
        change = x @ step
        gain, largest = float(step @ gradient), float(np.abs(change).max())
        if not family.is_logistic:
            gain = _relative_gain(gain, largest, eta, moments, curvature, family)
        # A logistic step shorter than this always lowers the deviance, so needs no check.
        safe = gain <= enough or (family.is_logistic and largest < 1.5)
        if safe:
            fraction = 1.0
        elif ridge is None:
            fraction = _step_fraction(y, eta, change, weights, family)
        else:  # the deviance alone cannot judge the step
            fraction = min(1.0, 4 / largest)
        params, eta = params + fraction * step, eta + fraction * change
        if gain <= enough or not fraction:
            converged = gain <= 1e6 * enough
            break
    return GLMFit(x, y, weights, offset, family, params, eta, converged)


def _start(x: Array, y: Array, weights: Array, offset: Array | float, family: Logistic) -> Array:
    """Coefficients that give every row about the overall mean, which every link allows."""
    mean = float(weights @ y / weights.sum())
    if family.name != "Gaussian":
        mean = float(np.clip(mean, 1e-10, 1 - 1e-10 if family.is_binary else np.inf))
    level = np.max(offset) if family.is_binary and family.link_name == "Log" else offset
    target = np.broadcast_to(family.link(mean) - level, y.shape)
    return solve(x.T @ x, target @ x)


def _relative_gain(
    gain: float, largest: float, eta: Array, moments: Moments, curvature: Array, family: Logistic
) -> float:
    """The step's length, free of the outcome's units."""
    if largest <= 1e-13 * np.abs(eta).max():
        return 0.0
    if not family.has_fixed_scale:
        gain /= max(float(np.mean(moments.score**2 / moments.information)), 1e-300)
    # Fisher scoring converges only linearly, so it must be taken further.
    return gain * 1e6 if curvature is moments.information else gain


def _step_fraction(y: Array, eta: Array, change: Array, weights: Array, family: Logistic) -> float:
    current = family.deviance(y, eta, weights)
    # A full step from a poor start can land where every risk is 0 or 1 and nothing is learnt.
    reach = max(30, np.abs(eta).max()) if family.is_binary else np.inf
    fraction = min(1.0, reach / np.abs(change).max())
    for _ in range(40):
        proposed = family.deviance(y, eta + fraction * change, weights)
        if np.isfinite(proposed) and proposed <= current + 1e-12 * abs(current):
            return fraction
        fraction /= 2
    return 0.0
