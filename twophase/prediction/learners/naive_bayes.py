"""Naive Bayes, with kernel or Gaussian densities and with categorical features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array, ratio
from twophase.checks import choose
from twophase.estimators.families import LOGISTIC
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.prediction.learners.base import Learner

Evidence = Callable[[Array], Array]  # a feature's log likelihood ratio, cases to controls


@dataclass(frozen=True)
class BayesMember:
    prior: float
    features: list[tuple[slice, Evidence]]

    def predict(self, x: Array, offset: Array | float) -> Array:
        log_odds = np.full(len(x), self.prior)
        for columns, evidence in self.features:
            log_odds += evidence(x[:, columns])
        return LOGISTIC.mean(log_odds)


@dataclass(frozen=True)
class NaiveBayes(Learner):
    """A factor is one categorical feature, and so is a number with two values."""

    options, memorises, is_calibrated = ("density",), False, False

    density: str = "kernel"
    _features: tuple[tuple[slice, float | None], ...] = ()  # with a cut, if categorical

    def __post_init__(self) -> None:
        choose("density", self.density, ("kernel", "gaussian"))

    @property
    def description(self) -> str:
        return f"naive Bayes, {self.density} densities"

    def adapted(self, real: ModelData, *, bagged: bool) -> "NaiveBayes":
        features: list[tuple[slice, float | None]] = []
        coding = real.encoder.coding
        for block, columns in zip(coding.blocks, coding.slices.values(), strict=True):
            if all(contrast is not None for contrast in block.values()):
                features.append((columns, 0.5))
                continue
            for j in range(columns.start, columns.stop):
                low, high = real.x[:, j].min(), real.x[:, j].max()
                is_binary = np.all((real.x[:, j] == low) | (real.x[:, j] == high))
                features.append((slice(j, j + 1), (low + high) / 2 if is_binary else None))
        return replace(self, _features=tuple(features))

    def fit(self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator) -> BayesMember:
        mass = np.ones(len(y)) if mass is None else mass
        shares = np.array([mass * (1 - y), mass * y])
        totals = shares.sum(axis=1)
        shares /= totals[:, None]
        # Copies add no information, so smoothing goes by each class's effective size.
        sizes = 1 / np.einsum("ij,ij->i", shares, shares)
        continuous = _kernel if self.density == "kernel" else _gaussian
        features = [
            (
                columns,
                continuous(rows.x[:, columns.start], shares, sizes)
                if cut is None
                else _categorical(rows.x[:, columns], cut, shares, sizes),
            )
            for columns, cut in self._features
        ]
        return BayesMember(float(np.log(totals[1] / totals[0])), features)


def _levels(x: Array, cut: float) -> Array:
    return sum((column > cut) * (j + 1) for j, column in enumerate(x.T))  # type: ignore[return-value]


def _look_up(table: Array, cut: float, x: Array) -> Array:
    return table[_levels(x, cut)]


def _categorical(x: Array, cut: float, shares: Array, sizes: Array) -> Evidence:
    levels = _levels(x, cut)
    frequencies = np.array([np.bincount(levels, share, x.shape[1] + 1) for share in shares])
    # One more row in each class, spread as both are on average, keeps the ratio finite.
    smoothed = (sizes[:, None] * frequencies + frequencies.mean(axis=0)) / (sizes[:, None] + 1)
    table = np.log(ratio(*smoothed[::-1]), where=smoothed[0] > 0, out=np.zeros(x.shape[1] + 1))
    return partial(_look_up, table, cut)


def _spreads(x: Array, shares: Array) -> tuple[Array, Array]:
    """Each class's mean and standard deviation. A class without spread borrows the overall one."""
    centred = x - x[0]
    means = shares @ centred
    squares = shares @ (centred * centred)
    variances, overall = squares - means**2, squares.mean() - means.mean() ** 2
    variances = np.where(variances > 1e-10 * squares.mean(), variances, overall or 1.0)
    return means + x[0], np.sqrt(variances)


def _normal_ratio(means: Array, spreads: Array, x: Array) -> Array:
    controls, cases = (x[:, 0] - means[:, None]) / spreads[:, None]
    return (controls - cases) * (controls + cases) / 2 + np.log(spreads[0] / spreads[1])


def _gaussian(x: Array, shares: Array, sizes: Array) -> Evidence:
    return partial(_normal_ratio, *_spreads(x, shares))


def _interpolate(grid: Array, table: Array, x: Array) -> Array:
    return np.interp(x[:, 0], grid, table)


def _kernel(x: Array, shares: Array, sizes: Array) -> Evidence:
    """Gaussian kernels with Silverman's bandwidth, on a grid. statsmodels' FFT takes no weights."""
    from scipy.ndimage import gaussian_filter1d

    widths = 0.9 * _spreads(x, shares)[1] * sizes**-0.2
    low, high = x.min() - 4 * widths.max(), x.max() + 4 * widths.max()
    grid = np.linspace(low, high, int(np.clip(10 * (high - low) / widths.min(), 256, 4096)))
    spacing = grid[1] - grid[0]
    nearest = ((x - (low - spacing / 2)) * (1 / spacing)).astype(np.intp)
    densities = np.array(
        [
            gaussian_filter1d(
                np.bincount(nearest, share, len(grid)), width / spacing, mode="constant"
            )
            for share, width in zip(shares, widths, strict=True)
        ]
    )
    # The same floor under both, so that a value unlike any seen is no evidence either way.
    densities += 1 / (sizes.min() * len(grid))
    return partial(_interpolate, grid, np.log(densities[1] / densities[0]))
