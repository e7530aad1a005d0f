"""The distribution of the continuous predictors in one stratum."""

import copy

import numpy as np

from twophase.arrays import Array
from twophase.data.columns import Coded, code
from twophase.estimators.linear import solve
from twophase.fitting.data import ModelData
from twophase.prediction.resampling.distributions import Copula, Distribution, is_too_small
from twophase.prediction.resampling.features import Features, make_scale


def continuous_values(data: ModelData, features: Features, rows: Array) -> dict[str, Array]:
    """The continuous predictors that vary in these rows. A constant stays constant."""
    columns = {name: data.columns[name][rows] for name in features.continuous}
    return {n: c for n, c in columns.items() if not isinstance(c, Coded) and np.ptp(c) > 0}


def discrete_indicators(data: ModelData, features: Features, rows: Array) -> Array:
    """The discrete predictors that vary in these rows, as columns for a regression or distance."""
    parts = [np.empty((len(rows), 0))]
    for name in features.discrete:
        column = data.columns[name][rows]
        coded = code(column).trimmed()
        if len(coded.levels) > 12 and not isinstance(column, Coded):
            parts.append(((column - column.mean()) / column.std() / 2)[:, None])
        elif len(coded.levels) > 1:
            parts.append(np.eye(len(coded.levels))[coded.codes] / np.sqrt(2))
    return np.hstack(parts)


class StratumModel:
    """Continuous predictors: a mean that depends on the discrete ones, plus a fitted remainder.

    Drawing a real row's discrete values and adding a remainder to their mean keeps valid
    levels, their joint frequencies, and the covariance of everything.
    """

    def __init__(
        self,
        data: ModelData,
        features: Features,
        rows: Array,
        distribution: Distribution,
        rng: np.random.Generator,
        *,
        given_discrete: bool,
    ) -> None:
        self.rows = rows
        self.weights = data.weights[rows] / data.weights[rows].sum()
        columns = continuous_values(data, features, rows)
        self.names = list(columns)
        self.scales = [
            make_scale(
                "rank" if isinstance(distribution, Copula) else features.continuous[name],
                values,
                self.weights,
            )
            for name, values in columns.items()
        ]
        self.is_shrunk = bool(columns) and is_too_small(len(rows), len(columns))
        indicators = discrete_indicators(data, features, rows)
        self.has_discrete = indicators.shape[1] > 0
        self.shifts: Array | None = None
        if not columns:
            return
        pairs = zip(self.scales, columns.values(), strict=True)
        self.values = np.column_stack([scale.forward(values) for scale, values in pairs])
        self.mean = self.weights @ self.values
        remainder = self.values
        if given_discrete and self.has_discrete:
            self.shifts = self._regress(indicators)
            remainder = self.values - self.shifts
        self.sampler = copy.deepcopy(distribution).fit(remainder.copy(), self.weights.copy(), rng)

    def _regress(self, indicators: Array) -> Array:
        centred = indicators - self.weights @ indicators
        weighted = centred.T * self.weights
        # A slight ridge, so that a level with one row does not take that row's values as exact.
        gram = weighted @ centred + 0.05 / len(centred) * np.eye(centred.shape[1])
        return centred @ solve(gram, weighted @ (self.values - self.mean))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        draws = np.asarray(self.sampler.sample(size, rng), dtype=float)
        if draws.shape != (size, len(self.names)) or not np.isfinite(draws.sum()):
            raise ValueError(
                f"The distribution's sample({size}, rng) must give finite values of the shape "
                f"{(size, len(self.names))}, but gave the shape {draws.shape}."
            )
        return draws

    def columns(self, values: Array) -> dict[str, Array]:
        """Draws, back on each predictor's own scale."""
        return {n: s.back(v) for n, s, v in zip(self.names, self.scales, values.T, strict=True)}
