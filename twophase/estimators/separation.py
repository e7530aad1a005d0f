"""Find the coefficients that have no finite estimate."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from twophase.arrays import Array, ratio
from twophase.estimators.glm import GLMFit
from twophase.estimators.linear import whitener

_NUMERICAL_ZERO = 1e-7


@dataclass(frozen=True)
class Separation:
    """Rows that can be fitted exactly, and the directions that the other rows leave free."""

    rows: Array
    free: Array  # one direction in each column
    lengths: Array  # of the matrix's columns, to judge sizes without units

    @property
    def determined(self) -> Array:
        """Directions that complement the free ones."""
        return linalg.null_space(self.free.T * self.lengths) / self.lengths[:, None]

    def touches(self, contrasts: Array) -> Array:
        """Which rows of `contrasts` have no finite estimate."""
        scaled = contrasts / self.lengths
        moved = np.linalg.norm(scaled @ (self.free * self.lengths[:, None]), axis=1)
        return moved > _NUMERICAL_ZERO * np.linalg.norm(scaled, axis=1)


def find_separation(fit: GLMFit) -> Separation | None:
    """Only rows that the fit has driven to their outcome are suspect; most fits have none."""
    suspects = np.abs(fit.y - fit.moments.mean) < 1e-5
    if not suspects.any():
        return None
    signs = fit.family.escapes(fit.y)
    suspects &= signs != 0
    lengths = np.linalg.norm(fit.x, axis=0)
    scaled = fit.x / lengths
    free = _null_space(scaled[~suspects])
    if not free.shape[1]:
        return None
    margins = (scaled[suspects] @ free) * signs[suspects, None]
    separated = suspects.copy()
    separated[suspects] = _can_be_positive(margins, free.T @ (fit.params * lengths))
    if not separated.any():
        return None
    return Separation(separated, _null_space(scaled[~separated]) / lengths[:, None], lengths)


def _null_space(x: Array) -> Array:
    values, vectors = np.linalg.eigh(x.T @ x)
    return vectors[:, values < 1e-14 * x.shape[1]]


def _can_be_positive(margins: Array, guess: Array) -> Array:
    """The most rows that one direction makes positive, while making none negative."""
    norms = np.linalg.norm(margins, axis=1)
    movable = norms > _NUMERICAL_ZERO * norms.max()
    unit = margins[movable] * ratio(1.0, norms[movable])[:, None]
    if (unit @ guess > _NUMERICAL_ZERO * np.linalg.norm(guess)).all():
        return movable  # the fit's own direction proves it
    from scipy import optimize, sparse

    distinct, back = np.unique(unit.round(12), axis=0, return_inverse=True)
    count, width = distinct.shape
    solution = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_matrix(-distinct), sparse.identity(count)]),
        b_ub=np.zeros(count),
        bounds=[(-1e5, 1e5)] * width + [(0, 1)] * count,
    )
    movable[movable] = (solution.x[width:] > 0.5)[back.ravel()]
    return movable


def vanished_information(at_start: Array, at_end: Array) -> Separation | None:
    """For any concave likelihood: the directions in which a fit has run off to a flat region."""
    whitening = whitener(at_start)
    shares, axes = np.linalg.eigh(whitening.T @ at_end @ whitening)
    if shares[0] > _NUMERICAL_ZERO:
        return None
    free, lengths = whitening @ axes[:, shares <= _NUMERICAL_ZERO], np.sqrt(at_start.diagonal())
    return Separation(
        np.empty(0), np.linalg.qr(free * lengths[:, None])[0] / lengths[:, None], lengths
    )
