"""Linear algebra that does not depend on the units of the columns."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from twophase.arrays import Array, ratio

_SINGULAR = 1e-13  # relative to a unit diagonal
_RANK = 1e-9  # smallest singular value of centred, scaled columns that counts


def solve(matrix: Array, right: Array) -> Array:
    """Solve with a positive semi-definite matrix; directions without information get 0."""
    if not len(matrix):
        return right.copy()
    factor, solution, failed = lapack.dposv(matrix, right)
    if not failed and (factor.diagonal() ** 2 > _SINGULAR * matrix.diagonal()).all():
        return solution
    scale, values, vectors = scaled_eigen(matrix)
    values = np.abs(values)  # so that a Newton step still climbs where a likelihood is not concave
    keep = values > _SINGULAR * max(values[-1], 1.0)
    root = vectors[:, keep] * scale[:, None] / np.sqrt(values[keep])
    return root @ (root.T @ right)


def invert(matrix: Array, directions: Array | None = None) -> Array:
    """The inverse, within the span of `directions` if they are given."""
    if directions is None:
        return solve(matrix, np.eye(len(matrix)))
    return directions @ solve(directions.T @ matrix @ directions, directions.T)


def scaled_eigen(matrix: Array) -> tuple[Array, Array, Array]:
    """The scale that gives the matrix a unit diagonal, and its eigensystem on that scale."""
    scale = ratio(1.0, np.sqrt(np.abs(matrix.diagonal())))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    return scale, values, vectors


def whitener(covariance: Array) -> Array:
    """W with W'VW = I, and a column for each direction in which V is not 0."""
    scale, values, vectors = scaled_eigen(covariance)
    keep = values > 1e-12 * max(values[-1], 1.0)
    return vectors[:, keep] * scale[:, None] / np.sqrt(values[keep])


def larger_covariance(first: Array, second: Array) -> Array:
    """Along each of the axes that the two share, the larger variance."""
    whitening = whitener(first + second)
    shares, axes = np.linalg.eigh(whitening.T @ first @ whitening)
    axes = (first + second) @ whitening @ axes
    return axes * np.maximum(shares, 1 - shares) @ axes.T


def row_variances(x: Array, covariance: Array) -> Array:
    """x'Vx for each row."""
    return np.maximum(np.einsum("ji,ij->i", covariance @ x.T, x), 0)


def constant_direction(x: Array) -> Array | None:
    """The coefficients that add 1 to every linear predictor, if there are any."""
    direction = solve(x.T @ x, x.sum(axis=0))
    return direction if np.allclose(x @ direction, 1, atol=1e-6) else None


@dataclass(frozen=True)
class Basis:
    """Well-conditioned columns that span a matrix: ``x = matrix @ transform``.

    Attributes
    ----------
    aliased : array of bool
        The matrix's columns that take part in an exact linear dependence.
    """

    x: Array
    transform: Array
    aliased: Array

    @classmethod
    def of(cls, matrix: Array) -> "Basis":
        width = matrix.shape[1]
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            gram = matrix.T @ matrix
        sizes = gram.diagonal()
        if not width or (
            np.all((sizes > 1e-100) & (sizes < 1e100)) and scaled_eigen(gram)[1][0] > 1e-5
        ):
            return cls(matrix, np.eye(width), np.zeros(width, dtype=bool))
        return cls._orthogonalised(matrix)

    @classmethod
    def _orthogonalised(cls, matrix: Array) -> "Basis":
        width = matrix.shape[1]
        peak = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
        shift = np.eye(width)
        constant = np.flatnonzero((matrix.min(axis=0) == 1) & (peak == 1))
        if len(constant):  # centre first, or a timestamp would lose its digits
            means = matrix.mean(axis=0)
            means[constant[0]] = 0
            shift[constant[0]] -= means
            matrix = matrix - means
        spread = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
        varies = spread > 1e-13 * peak
        scale = np.where(varies, ratio(1.0, spread), 0.0)
        scaled = matrix * scale
        triangle = linalg.qr(scaled, mode="raw", check_finite=False)[1]
        lengths = ratio(1.0, np.linalg.norm(triangle, axis=0))
        _, singular, right = np.linalg.svd(triangle * lengths)
        rank = int(np.sum(singular > _RANK))
        rotation = right[:rank].T * lengths[:, None] / singular[:rank]
        aliased = (np.abs(right[rank:]) > 1e-6).any(axis=0)
        return cls((rotation.T @ scaled.T).T, shift @ (scale[:, None] * rotation), aliased)
