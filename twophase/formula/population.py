"""Means, spreads and quantiles in a formula: the population's, and remembered for new rows."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import patsy

from twophase.arrays import Array
from twophase.formula.functions import Remembering


def weighted_quantile(values: Array, weights: Array, q: Any) -> Any:
    """The smallest value whose weighted share reaches q."""
    order = np.argsort(values, kind="stable")
    shares = np.cumsum(weights[order])
    return values[order][np.searchsorted(shares, np.asarray(q) * shares[-1] * (1 - 1e-12))]


class PopulationFunction:
    """Learns from the first rows that it is given. `weights` are theirs, unless all are equal."""

    weights: Array | None = None
    learnt: Any = None

    def _known(self, x: Any) -> tuple[Array, Array]:
        """The values that are not missing, with their weights. A Series may be of some rows."""
        assert self.weights is not None
        weights = self.weights[x.index] if isinstance(x, pd.Series) else self.weights
        values = np.asarray(x, dtype=float)
        if values.shape != weights.shape:
            raise ValueError("the design's weights need one value for each row")
        return values[~np.isnan(values)], weights[~np.isnan(values)]

    def _statistic(self, name: str, x: Any, q: Any = 0.5, ddof: int = 0) -> Any:
        values, weights = self._known(x)
        if name in ("median", "quantile", "percentile"):
            is_percent = name == "percentile"
            return weighted_quantile(values, weights, np.divide(q, 100) if is_percent else q)
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2, weights=weights)
        variance *= len(values) / (len(values) - ddof)
        return {"mean": mean, "var": variance, "std": np.sqrt(variance)}[name]


class Summary(PopulationFunction):
    """Such as ``x.mean()``, if `function` is None, or ``np.quantile(x, 0.9)``."""

    def __init__(self, name: str, function: Callable[..., Any] | None = None) -> None:
        self.name, self.function = name, function

    def __call__(self, x: Any, *args: Any, **options: Any) -> Any:
        plain = partial(self.function, x) if self.function else getattr(x, self.name)
        is_column = isinstance(x, pd.Series | np.ndarray) and x.ndim == 1
        if not is_column:  # as in np.mean([a, b], axis=0), or after groupby()
            return plain(*args, **options)
        if self.learnt is None and self.weights is None:
            self.learnt = plain(*args, **options)
        elif self.learnt is None:
            default_ddof = int(isinstance(x, pd.Series) and self.function is None)
            self.learnt = self._statistic(self.name, x, *args, **{"ddof": default_ddof} | options)
        return self.learnt


class Standardize(PopulationFunction):
    """patsy's standardize() or center()."""

    def __init__(self, rescales: bool) -> None:
        self.rescales = rescales

    def __call__(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
        if self.learnt is None and self.weights is None:
            self.learnt = Remembering(
                inspect.unwrap(patsy.standardize if self.rescales else patsy.center)
            )
        if isinstance(self.learnt, Remembering):
            options = {"center": center, "rescale": rescale, "ddof": ddof}
            return self.learnt(x, **options if self.rescales else {})
        values = np.asarray(x, dtype=float)
        if self.learnt is None:
            columns = values.reshape(len(values), -1).T
            pairs = [[self._statistic(s, c, ddof=ddof) for c in columns] for s in ("mean", "std")]
            self.learnt = np.array(pairs)
        mean, spread = self.learnt
        values = values - mean if center else values
        values = values / spread if rescale and self.rescales else values
        return pd.Series(values, x.index) if isinstance(x, pd.Series) else values


class QuantileGroups(PopulationFunction):
    """pandas' qcut(). New rows beyond the fitted range join the nearest group."""

    def __call__(self, x: Any, q: Any, labels: Any = None, **options: Any) -> Any:
        if self.learnt is None:
            shares = np.linspace(0, 1, q + 1) if np.ndim(q) == 0 else np.asarray(q)
            if self.weights is None:
                self.learnt = pd.qcut(
                    x, q, retbins=True, duplicates=options.get("duplicates", "raise")
                )[1]
            else:
                self.learnt = self._statistic("quantile", x, shares)
            self.range = np.where(
                shares[[0, -1]] == [0, 1], self.learnt[[0, -1]], [-np.inf, np.inf]
            )
        inside = np.clip(x.astype(float), *self.range)
        return pd.cut(inside, self.learnt, labels=labels, include_lowest=True, **options)


METHODS = ("mean", "median", "std", "var", "quantile")


def population_version(function: Any) -> PopulationFunction | None:
    """What stands in for a function that summarises a column, if it is one of those."""
    if function is pd.qcut:
        return QuantileGroups()
    if function is patsy.center or function is patsy.standardize:
        return Standardize(function is patsy.standardize)
    for name in (*METHODS, "percentile"):
        if function is getattr(np, name) or function is getattr(np, f"nan{name}"):
            return Summary(name, function)
    return None
