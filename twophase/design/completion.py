"""Every cohort row's phase-two variables, as they might be."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from twophase.arrays import Array
from twophase.data.columns import Coded, Columns, take
from twophase.design.imputation import Conditional, Imputation, fit_conditional
from twophase.design.regressors import Regressors

_CELL = "(cell)"


def _shares(variables: int, draws: int) -> Array:
    """A Latin hypercube in mirrored pairs: each variable gets evenly spaced quantiles.

    All rows share it. So the result needs no seed, and does not depend on the rows' order.
    """
    lower = np.tile((np.arange(draws // 2) + 0.5) / draws, (variables, 1))
    rng = np.random.default_rng(0)
    half = rng.permuted(np.where(rng.random(lower.shape) < 0.5, lower, 1 - lower), axis=1)
    return np.hstack([half, 1 - half]).T


class Completion:
    """Each phase-two variable is regressed on the cells, phase one and the earlier ones.

    Parameters
    ----------
    known : dict
        The cohort's phase-one columns, the most telling first. They may have gaps.
    cells : array
        Each cohort row's.
    measured : dict
        The phase-two columns on the cohort's rows `fitted`.
    factors : collection of str
        Numbers that stand for levels.
    stated : list of Imputation
        The user's own models, for some of those columns.
    """

    def __init__(
        self,
        known: Columns,
        cells: Array,
        fitted: Array,
        measured: Columns,
        factors: Collection[str],
        stated: Sequence[Imputation] = (),
    ) -> None:
        self._known = known | {_CELL: Coded(cells, tuple(range(cells.max() + 1)))}
        self._stated = {each.name: each for each in stated}
        self._names = sorted(measured, key=lambda name: name not in self._stated)
        pairs = list(itertools.combinations(list(known)[:12], 2))
        self._regressors = Regressors(take(self._known, fitted), known, pairs)
        self._lines = {name: Regressors({name: measured[name]}) for name in self._names}
        x, ridge = self._matrix(fitted), np.r_[0, self._regressors.ridge]
        self._width, ones = x.shape[1], np.ones(len(fitted))
        self._models: dict[str, Conditional] = {}
        self._own_parts: dict[str, Array] = {}
        self._position = np.full(len(cells), -1)
        self._position[fitted] = np.arange(len(fitted))
        for name in self._names:
            if name not in self._stated:
                model = fit_conditional(x, measured[name], name in factors, ones, ridge)
                self._models[name] = model
                self._own_parts[name] = model.own_parts(x, measured[name], ridge)
            x = np.hstack([x, self._lines[name].matrix(measured, len(x))])
            ridge = np.r_[ridge, self._lines[name].ridge]

    def _matrix(self, rows: Array) -> Array:
        terms = self._regressors.matrix(take(self._known, rows), len(rows))
        return np.vstack([np.ones(len(rows)), terms.T]).T

    def of(self, rows: Array, draws: int) -> Iterator[Columns]:
        """Equally likely values for these cohort rows. The sampled rows' own play no part."""
        x = self._matrix(rows).T if self._models else np.empty(0)
        fixed = {name: m.params[: self._width].T @ x for name, m in self._models.items()}
        # Otherwise the sample would seem better predicted than the cohort, and errors too small.
        at = self._position[rows]
        for name, parts in self._own_parts.items():
            fixed[name][:, at >= 0] -= parts[:, at[at >= 0]]
        for shares in _shares(len(self._names), draws) if self._names else [()]:
            columns: Columns = {}
            earlier = np.empty((0, len(rows)))
            for name, share in zip(self._names, shares, strict=True):
                if name in self._stated:
                    model, predictors = self._stated[name].model, self._stated[name].fitted[:, rows]
                else:
                    model = self._models[name]
                    predictors = fixed[name] + model.params[self._width :].T @ earlier
                columns[name] = model.quantile(predictors, share)
                if name != self._names[-1]:
                    earlier = np.vstack([earlier, self._lines[name].matrix(columns, len(rows)).T])
            yield columns
