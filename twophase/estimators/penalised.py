"""Logistic lasso and ridge regression with an offset, by scikit-learn's least squares.

Its own logistic models take no offset, which is how a sample's enrichment is undone.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, ratio
from twophase.estimators.families import LOGISTIC

_PATIENCE = 3  # penalties past the best, before the search stops


class PenalisedFit(NamedTuple):
    """`params` are for the columns as given. `penalty` is for the mean loss on standard ones."""

    intercept: float
    params: Array
    penalty: float
    held_out: Array  # each row's linear predictor from the other folds, without the offset


def principal_axes(z: Array, most: int) -> tuple[Array, Array]:
    """For more columns than rows: the rows' scores, and R such that z' R has the axes."""
    values, vectors = np.linalg.eigh(z @ z.T)
    kept = np.flatnonzero(values > 1e-9 * max(values[-1], 1e-300))[-most:]
    return vectors[:, kept] * np.sqrt(values[kept]), vectors[:, kept] / np.sqrt(values[kept])


class Penalised(ABC):
    """Follows the penalty downwards, each fit starting from the last (Friedman et al. 2010)."""

    def __init__(self, x: Array, y: Array, weights: Array, offset: Array) -> None:
        self.y, self.weights, self.offset = y, weights / weights.sum(), offset
        self.centre = self.weights @ x
        self.z = x - self.centre
        spread = np.sqrt(np.einsum("i,ij,ij->j", self.weights, self.z, self.z))
        self.scale = ratio(1.0, np.where(spread > 1e-12 * np.abs(self.centre), spread, 0))
        self.z *= self.scale

    @abstractmethod
    def penalties(self) -> Array:
        """From one that leaves nothing but the intercept."""

    @abstractmethod
    def _candidates(self, params: Array, gradient: Array, penalty: float) -> Array:
        """The columns that may have a coefficient."""

    @abstractmethod
    def _least_squares(self, z: Array, target: Array, start: Array, penalty: float) -> Array:
        """Minimise half the sum of squares, plus the penalty."""

    def _for_columns(self, params: Array) -> Array:
        return params * self.scale

    def _intercept(self, weights: Array) -> float:
        share = np.clip(weights @ self.y, 1e-6, 1 - 1e-6)
        return float(LOGISTIC.link(share) - weights @ self.offset)

    def _step(self, weights: Array, params: Array, eta: Array, penalty: float) -> None:
        """One of Newton's, in place, for each row of the arrays. A fold gives its own weight 0."""
        _, residuals, information = LOGISTIC.moments(self.y, eta + self.offset)
        gradients = (weights * residuals) @ self.z
        for k, own in enumerate(weights * np.maximum(information, 1e-3)):
            columns = self._candidates(params[k], gradients[k], penalty)
            rows, z = own > 0, self.z[:, columns]
            target = eta[k] + residuals[k] / np.maximum(information[k], 1e-3)
            centre, level, roots = own @ z / own.sum(), own @ target / own.sum(), np.sqrt(own[rows])
            if len(columns):
                scaled = np.asfortranarray((z[rows] - centre) * roots[:, None])
                params[k, columns] = self._least_squares(
                    scaled, (target[rows] - level) * roots, params[k, columns], penalty
                )
            eta[k] = level + z @ params[k, columns] - centre @ params[k, columns]

    def _start(self, weights: Array) -> tuple[Array, Array]:
        eta = np.array([np.full(len(self.y), self._intercept(each)) for each in weights])
        return np.zeros((len(weights), self.z.shape[1])), eta

    def tuned(self, folds: Array, given: float | None = None) -> PenalisedFit:
        """At the penalty with the least held-out deviance, unless one is `given`."""
        folds = np.unique(folds, return_inverse=True)[1]
        weights = (folds != np.arange(folds.max() + 1)[:, None]) * self.weights
        weights /= weights.sum(axis=1, keepdims=True)
        (params, eta), penalties = self._start(weights), self.penalties()
        if given is not None:
            penalties = np.r_[penalties[penalties > given], given, given]
        losses, predictions = [], []
        for number, penalty in enumerate(penalties):
            self._step(weights, params, eta, penalty)
            predictions.append(eta[folds, np.arange(len(folds))])
            losses.append(LOGISTIC.deviance(self.y, predictions[-1] + self.offset, self.weights))
            if (
                given is None
                and number - np.argmin(losses) >= _PATIENCE
                and number >= 2 * _PATIENCE
            ):
                break
        best = int(np.argmin(losses)) if given is None else -1
        return self.at(float(penalties[best]))._replace(held_out=predictions[best])

    def at(self, penalty: float) -> PenalisedFit:
        weights, path = self.weights[None], self.penalties()
        params, eta = self._start(weights)
        for larger in path[path > penalty][::2]:
            self._step(weights, params, eta, larger)
        for _ in range(30):
            before = eta.copy()
            self._step(weights, params, eta, penalty)
            if np.abs(eta - before).max() < 1e-3:
                break
        slopes = self._for_columns(params[0])
        intercept = self.weights @ eta[0] - self.centre @ slopes
        return PenalisedFit(float(intercept), slopes, penalty, eta[0])


class Lasso(Penalised):
    def penalties(self) -> Array:
        residuals = self.y - LOGISTIC.mean(self._intercept(self.weights) + self.offset)
        largest = np.abs((self.weights * residuals) @ self.z).max()
        return max(1.2 * largest, 1e-8) * 0.85 ** np.arange(40)

    def _candidates(self, params: Array, gradient: Array, penalty: float) -> Array:
        return np.flatnonzero((params != 0) | (np.abs(gradient) > 0.9 * penalty))

    def _least_squares(self, z: Array, target: Array, start: Array, penalty: float) -> Array:
        from sklearn.linear_model import enet_path

        options = {
            "coef_init": start,
            "precompute": False,
            "check_input": False,
            "max_iter": 20_000,
        }
        return enet_path(z, target, l1_ratio=1.0, alphas=[penalty / len(z)], **options)[1][:, 0]


class Ridge(Penalised):
    """With more columns than rows it works on their principal axes, which gives the same fit."""

    def __init__(self, x: Array, y: Array, weights: Array, offset: Array) -> None:
        super().__init__(x, y, weights, offset)
        self._wide: tuple[Array, Array] | None = None
        if x.shape[1] > len(x) and self.z.any():
            scores, to_axes = principal_axes(self.z, len(x))
            self.z, self._wide = scores, (self.z, to_axes)

    def _for_columns(self, params: Array) -> Array:
        return self.scale * (self._wide[1] @ params @ self._wide[0] if self._wide else params)

    def penalties(self) -> Array:
        return 3 * np.sqrt(len(self.scale)) * 0.55 ** np.arange(22)

    def _candidates(self, params: Array, gradient: Array, penalty: float) -> Array:
        return np.arange(len(params))

    def _least_squares(self, z: Array, target: Array, start: Array, penalty: float) -> Array:
        from sklearn.linear_model import ridge_regression

        solver = "cholesky" if z.shape[1] <= 200 else "lsqr"
        return ridge_regression(z, target, penalty, solver=solver, tol=1e-6)
