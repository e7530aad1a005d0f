"""Small-sample corrections of logistic regression: King and Zeng's, and Firth's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array, cross_product
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import GLMFit
from twophase.estimators.linear import invert, row_variances
from twophase.estimators.profile import Point


def king_zeng_bias(fit: GLMFit, counts: Array) -> Array:
    """The first-order bias of a fit with no weights, or one weight for each outcome."""
    mean_weight = fit.weights.sum() / counts.sum()
    weights, bread = fit.weights / mean_weight, fit.bread * mean_weight
    case_weight = (weights / counts)[fit.y == 1][0]
    risk, _, information = fit.moments
    xi = row_variances(fit.x, bread) * ((1 + case_weight) * risk - case_weight) / 2
    return bread @ ((weights * information * xi) @ fit.x)


def king_zeng_risk(risk: Array, variance: Array) -> Array:
    """The risk averaged over the uncertainty of its linear predictor, to first order."""
    return np.clip(risk + (0.5 - risk) * risk * (1 - risk) * variance, 0, 1)


@dataclass(frozen=True)
class FirthLikelihood:
    """The logistic log-likelihood plus half the log-determinant of the information."""

    x: Array
    y: Array
    offset: Array | float
    counts: Array

    @cached_property
    def _products(self) -> Any:
        """Each row's x x', if most of it is 0, as with a factor of many levels."""
        counts = np.count_nonzero(self.x, axis=1)
        if 100 * np.mean(counts**2) > self.x.shape[1] ** 2:
            return None
        from scipy import sparse

        x = sparse.csr_array(self.x)
        products = sparse.hstack([x.multiply(column[:, None]) for column in self.x.T], "csr")
        products.eliminate_zeros()
        return products

    def _information(self, weights: Array) -> Array:
        if self._products is None:
            return cross_product(self.x, weights)
        return (weights @ self._products).reshape(self.x.shape[1], -1)

    def _row_variances(self, covariance: Array) -> Array:
        if self._products is None:
            return row_variances(self.x, covariance)
        return self._products @ covariance.ravel()

    def __call__(self, params: Array) -> Point:
        eta = self.x @ params + self.offset
        risk, residual, variance = LOGISTIC.moments(self.y, eta)
        information = self._information(variance * self.counts)
        leverage = variance * self._row_variances(invert(information))
        sign, log_determinant = np.linalg.slogdet(information)
        deviance = LOGISTIC.deviance(self.y, eta, self.counts)
        value = (log_determinant - deviance) / 2 if sign > 0 else -np.inf
        score = self.counts * (residual + leverage * (0.5 - risk)) @ self.x
        # The penalty acts as extra rows of total weight `leverage`; counting them damps the step.
        return Point(
            params, value, score, self._information(self.counts * variance * (1 + leverage))
        )
