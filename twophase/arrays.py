"""Array types, and sums by group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def group_sums(values: Array, groups: Array, size: int) -> Array:
    """Sum the rows of a vector or matrix by group code, in linear time."""
    if values.ndim == 1:
        return np.bincount(groups, values, size)
    sums = np.empty((size, values.shape[1]))
    for j in range(values.shape[1]):
        sums[:, j] = np.bincount(groups, values[:, j], size)
    return sums


def by_outcome(groups: Array, y: Array, size: int, values: Array | None = None) -> Array:
    """Counts, or sums of values, with a row for each group and a column for y = 0 and y = 1."""
    return np.bincount(2 * groups + y.astype(np.intp), values, 2 * size).reshape(-1, 2)


def ratio(numerator: Any, denominator: Any) -> Array:
    """Divide, giving 0 for an empty group."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def cross_product(x: Array, weights: Array) -> Array:
    """X' diag(weights) X, in blocks that stay in the processor's cache."""
    step = max(2048, 65536 // max(x.shape[1], 1))
    if len(x) <= step:
        return (x.T * weights) @ x
    total = np.zeros((x.shape[1], x.shape[1]))
    is_symmetric = x.shape[1] > 32 and weights.min() >= 0  # then BLAS does half the work
    factors = np.sqrt(weights) if is_symmetric else weights
    for start in range(0, len(x), step):
        block = x[start : start + step]
        scaled = block.T * factors[start : start + step]
        total += scaled @ (scaled.T if is_symmetric else block)
    return total


def renumber(codes: Array, size: int) -> tuple[Array, Array]:
    """The codes in use, ascending, and each row's position among them."""
    if size > 4 * len(codes) + 1024:
        return np.unique(codes, return_inverse=True)
    if len(codes) > 20_000 and np.bincount(codes[::97], minlength=size).all():
        return np.arange(size), codes  # a sample has shown every code
    present = np.bincount(codes, minlength=size) > 0
    if present.all():
        return np.arange(size), codes
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]


def rows_by_group(groups: Array, size: int) -> list[Array]:
    """The row numbers of each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups, minlength=size))[:-1])


def take_rows(x: Array, rows: Array) -> Array:
    """Rows of a column-major matrix, again column-major."""
    return np.take(x.T, rows, axis=1).T


def group_means(values: Array, groups: Array, size: int, counts: Array) -> Array:
    """The mean row of each group, where a row stands for `counts` people; 0 if it has none."""
    sums = group_sums((values.T * counts).T, groups, size)
    return ratio(sums, np.bincount(groups, counts, size)[:, None])


def tally(groups: Array, counts: Array | None, size: int = 0) -> Array:
    """The people in each group, where each row stands for `counts` of them, or for one."""
    return np.bincount(groups, counts, size).astype(np.int64, copy=False)
