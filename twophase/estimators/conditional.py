"""The exact conditional likelihood of a logistic model in matched sets."""

from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, take_rows
from twophase.estimators.linear import whitener
from twophase.estimators.profile import Point

_BLOCK = 100_000  # numbers at once, which stay in the processor's cache


class _Terms(NamedTuple):
    """The log of the sum over all choices of cases, with its first two derivatives."""

    value: float
    mean: Array
    covariance: Array


def _one_case(x: Array, eta: Array) -> _Terms:
    """For sets of one size: x is by column, member and set, and eta by member and set."""
    highest = eta.max(axis=0)
    chances = np.exp(eta - highest)
    totals = chances.sum(axis=0)
    chances /= totals
    means = np.einsum("jms,ms->js", x, chances)
    squares = cross_product(x.reshape(len(x), -1).T, chances.ravel())
    return _Terms(np.sum(highest + np.log(totals)), means.sum(axis=1), squares - means @ means.T)


def _several_cases(x: Array, eta: Array, cases: int) -> _Terms:
    """Adds members in turn (Gail et al. 1981). Logs and mixtures keep it from overflowing."""
    width, size, sets = x.shape
    logs = np.full((cases + 1, sets), -np.inf)
    logs[0] = 0
    means, covariances = np.zeros((width, *logs.shape)), np.zeros((width, width, *logs.shape))
    for member in range(size):
        # Only the numbers of cases that are possible so far, and can still become `cases`.
        low, high = max(cases - size + member + 1, 1), min(member + 1, cases) + 1
        now, fewer = slice(low, high), slice(low - 1, high - 1)
        as_case = logs[fewer] + eta[member]
        logs[now] = np.logaddexp(logs[now], as_case)
        share = np.exp(as_case - logs[now])
        gap = means[:, fewer] + x[:, member, None] - means[:, now]
        change = (
            covariances[:, :, fewer] - covariances[:, :, now] + (1 - share) * gap * gap[:, None]
        )
        covariances[:, :, now] += share * change
        means[:, now] += share * gap
    return _Terms(logs[-1].sum(), means[:, -1].sum(axis=-1), covariances[:, :, -1].sum(axis=-1))


class ConditionalLikelihood:
    """`x` is centred within `sets`. A set that lacks cases or controls adds nothing."""

    def __init__(self, x: Array, y: Array, offset: Array | float, sets: Array) -> None:
        self.x, offset, width = x, np.broadcast_to(offset, y.shape), x.shape[1]
        sizes, cases = np.bincount(sets), np.bincount(sets, y).astype(np.intp)
        # Where most are cases, choosing the controls is the same and is shorter.
        signs, chosen = np.where(2 * cases > sizes, -1.0, 1.0), np.minimum(cases, sizes - cases)
        observed = signs[sets] * (((y == 1) == (signs[sets] > 0)) & (chosen[sets] > 0))
        self.observed, self.observed_offset = observed @ x, observed @ offset
        order, starts = np.argsort(sets, kind="stable"), np.cumsum(sizes) - sizes
        shapes, self.batches = sizes * (len(y) + 1) + chosen, []
        for shape in np.unique(shapes[chosen > 0]).tolist():
            (size, count), members = divmod(shape, len(y) + 1), np.flatnonzero(shapes == shape)
            cost = width * size if count == 1 else width**2 * count
            for part in np.array_split(
                members, min(1 + cost * len(members) // _BLOCK, len(members))
            ):
                rows = order[starts[part] + np.arange(size)[:, None]]
                block = take_rows(x, rows.ravel()).T.reshape(width, size, -1) * signs[part]
                self.batches.append((block, offset[rows] * signs[part], count))

    def __call__(self, params: Array) -> Point:
        value, score = self.observed @ params + self.observed_offset, self.observed
        information = np.zeros((len(params), len(params)))
        for x, offset, cases in self.batches:
            eta = (params @ x.reshape(len(x), -1)).reshape(offset.shape) + offset
            terms = _one_case(x, eta) if cases == 1 else _several_cases(x, eta, cases)
            value, score = value - terms.value, score - terms.mean
            information += terms.covariance
        return Point(params, float(value), score, information)


class Penalised:
    """Firth's penalty on a conditional likelihood (Heinze and Puhr 2010)."""

    def __init__(self, likelihood: ConditionalLikelihood) -> None:
        self.likelihood, self.x = likelihood, likelihood.x

    def __call__(self, params: Array) -> Point:
        point = self.likelihood(params)
        sign, log_determinant = np.linalg.slogdet(point.information)
        if sign <= 0:
            return point._replace(value=-np.inf)
        # The penalty's slope is half the trace of the information's, by central differences.
        score = point.score.copy()
        for direction in whitener(point.information).T:
            step = 1e-4 / np.abs(self.x @ direction).max()
            up, down = (self.likelihood(params + s * direction).information for s in (step, -step))
            score += (up - down) @ direction / (4 * step)
        return Point(params, point.value + log_determinant / 2, score, point.information)
