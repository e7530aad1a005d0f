"""Whether, within strata, being sampled still depends on columns that are known for everyone.

Each column becomes a few indicators. Their counts among the sampled are hypergeometric, so
Bennett's inequality bounds the p-value however rare or skewed the column is.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array, cross_product, ratio, renumber, tally
from twophase.design.strata import separates
from twophase.estimators.linear import invert, row_variances

FALSE_ALARMS = 0.001  # at most, over all of a design's columns
_MOST_ROWS = 2000  # of the sampled, and of the others
_MOST_LEVELS = 20


class Finding(NamedTuple):
    """`pvalue` is adjusted for all the columns, and `own_pvalue` is not.

    `kind` is what the column is to the design.
    """

    pvalue: float
    kind: str
    own_pvalue: float


BALANCED = "balanced"
UNBALANCED = "depends"
CONSTANT_OUTSIDE = "depends, and is constant outside"
FROM_SAMPLING = "results from sampling"
IDENTIFIER = "an id"


def _at_most(rows: Array, rng: np.random.Generator) -> Array:
    return rows if len(rows) <= _MOST_ROWS else rows[_some_of(len(rows), rng)]


def _some_of(count: int, rng: np.random.Generator) -> Array:
    return rng.choice(count, min(count, _MOST_ROWS), replace=False, shuffle=False)


def _numeric_indicators(values: Array) -> Array:
    """Missing, above the least and three quantiles, the greatest, and in neither tail."""
    some = np.sort(values[:, :: max(values.shape[1] // 200, 1)], axis=1)
    known = np.count_nonzero(~np.isnan(some), axis=1)
    quantiles = np.take_along_axis(some, np.outer(known, [0.2, 0.5, 0.8]).astype(np.intp), 1)
    least, greatest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    cuts = np.column_stack([least, quantiles, np.nextafter(greatest, -np.inf)])
    indicators = np.empty((len(values), 7, values.shape[1]), dtype=bool)
    indicators[:, 0] = np.isnan(values)
    indicators[:, 1:6] = values[:, None, :] > cuts[:, :, None]
    indicators[:, 6] = indicators[:, 2] & ~indicators[:, 4]
    return indicators


def _level_indicators(values: Any) -> Array:
    """Missing, and each of the commonest levels."""
    try:
        codes, levels = pd.factorize(values)
    except (TypeError, NotImplementedError):  # lists and the like, which no formula can read
        return pd.isna(values)[None]
    commonest = np.argsort(-np.bincount(codes + 1)[1:], kind="stable")[: _MOST_LEVELS + 1]
    indicators = codes == np.append(-1, commonest)[:, None]
    for i, level in enumerate(np.asarray(levels)[commonest], 1):
        if isinstance(level, str | bytes) and not level.strip():
            indicators[0] |= indicators[i]
    return indicators


def _log_tail(deviations: Array, variances: Array) -> Array:
    """Bennett's bound on the log of the two-sided p-value."""
    size, variances = np.abs(deviations), np.maximum(variances, 1e-9)
    return np.log(2) + size - (variances + size) * np.log1p(size / variances)


@dataclass(frozen=True)
class Balance:
    """The sampled against the unsampled rows of a cohort.

    Attributes
    ----------
    rows : array
        The positions of the sampled.
    cells : array
        Every row's cell.
    skipped : collection of str
        The columns that the design already accounts for.
    model : tuple of array, or None
        A selection model's matrix and fitted chances.
    counts, units : array or None
        The people in each row, if they are grouped; each row's cluster.
    """

    frame: pd.DataFrame
    rows: Array
    cells: Array
    sizes: Array
    skipped: Collection[str]
    model: tuple[Array, Array] | None = None
    counts: Array | None = None
    units: Array | None = None

    @cached_property
    def _sampled_sizes(self) -> Array:
        counts = None if self.counts is None else self.counts[self.rows]
        return tally(self.cells[self.rows], counts, len(self.sizes))

    def _people_among(self, rows: Array, rng: np.random.Generator) -> Array:
        """Some of the people in these grouped rows, each as its row."""
        assert self.counts is not None
        ends = np.cumsum(self.counts[rows])
        return rows[np.searchsorted(ends, _some_of(int(ends[-1]), rng), "right")]

    def _both_sides(self, flag: Array) -> list[Array]:
        """A bounded number of the sampled rows of partly sampled cells, and of the other rows."""
        rng, is_partial = np.random.default_rng(0), self._sampled_sizes < self.sizes
        inside = self.rows[is_partial[self.cells[self.rows]]]
        if self.counts is not None:
            return [self._people_among(rows, rng) for rows in (inside, np.flatnonzero(~flag))]
        if self.units is not None and separates(self.units, flag):  # whole clusters were drawn
            firsts = np.unique(self.units, return_index=True)[1]
            return [_at_most(firsts[flag[firsts] == side], rng) for side in (True, False)]
        if len(self.rows) > len(flag) / 10:
            return [_at_most(rows, rng) for rows in (inside, np.flatnonzero(~flag))]
        anyone = _some_of(len(flag), rng)
        return [_at_most(inside, rng), anyone[~flag[anyone]]]

    @cached_property
    def _compared(self) -> tuple[Array, Array]:
        """Those rows and their groups, in order of cell and flag."""
        flag = np.zeros(len(self.frame), dtype=bool)
        flag[self.rows] = True
        rows = np.concatenate(self._both_sides(flag))
        groups = 2 * renumber(self.cells[rows], len(self.sizes))[1] + flag[rows]
        order = np.argsort(groups.astype(np.min_scalar_type(2 * len(self.sizes))), kind="stable")
        return rows[order], groups[order]

    @cached_property
    def unsampled(self) -> Array:
        """A bounded number of the rows outside the sample."""
        rows, groups = self._compared
        return rows[groups % 2 == 0]

    def _indicators(self) -> tuple[list[str], list[Array]]:
        """Each column's indicators, of which the first says that it is missing."""
        rows, numbers, others = self._compared[0], {}, {}
        for name, values in self.frame.items():
            if name in self.skipped:
                continue
            taken = values.values.take(rows)
            if isinstance(taken, np.ndarray) and taken.dtype.kind in "biuf":
                numbers[name] = taken
            elif taken.dtype.kind in "mM":
                dates = pd.Series(taken)
                numbers[name] = (dates - dates.min()).dt.total_seconds().to_numpy(float)
            elif taken.dtype.kind in "biuf":
                numbers[name] = taken.to_numpy(float, na_value=np.nan)
            else:
                others[name] = _level_indicators(taken)
        columns, indicators = list(numbers.values()), []
        for start in range(0, len(columns), 200):  # a wide panel is not copied all at once
            indicators += [
                *_numeric_indicators(np.array(columns[start : start + 200], dtype=float))
            ]
        return [*numbers, *others], [*indicators, *others.values()]

    def _modelled_deviations(self, indicators: Array) -> tuple[Array, Array]:
        """The scores for adding each indicator to the selection model, with their variances."""
        assert self.model
        rows, flag = self._compared[0], self._compared[1] % 2
        x, chances = (each[rows] for each in self.model)
        sampled = self._sampled_sizes @ (self._sampled_sizes < self.sizes)
        thinning = (
            flag.sum() / sampled / ((1 - flag).sum() / (self.sizes - self._sampled_sizes).sum())
        )
        chances = thinning * chances / (1 + (thinning - 1) * chances)
        weights = chances * (1 - chances)
        slopes, bread = indicators @ (x * weights[:, None]), invert(cross_product(x, weights))
        deviations = indicators @ (flag - chances) - slopes @ bread @ ((flag - chances) @ x)
        return deviations[:, None], (indicators @ weights - row_variances(slopes, bread))[:, None]

    @cached_property
    def findings(self) -> dict[str, Finding]:
        if len(self.rows) == len(self.frame):
            return {}
        groups, (names, by_column) = self._compared[1], self._indicators()
        if not names:
            return {}
        indicators, sizes = (
            np.vstack(by_column),
            np.bincount(groups, minlength=groups[-1] // 2 * 2 + 2),
        )
        counts = np.zeros((len(indicators), len(sizes)))
        firsts = (np.cumsum(sizes) - sizes)[sizes > 0]
        counts[:, sizes > 0] = np.add.reduceat(indicators.view(np.uint8), firsts, 1, np.uint16)
        if self.model:
            deviations, variances = self._modelled_deviations(indicators)
        else:
            deviations, variances = _hypergeometric_deviations(counts, sizes)
        # Half of the level is for the strata together, and half for each alone.
        together = _log_tail(deviations.sum(axis=1), variances.sum(axis=1))
        alone = _log_tail(deviations, variances).min(axis=1) + np.log(deviations.shape[1])
        pvalues = np.exp(np.minimum(together, alone)) * 2 * len(indicators)
        ends = np.cumsum([len(each) for each in by_column]).tolist()
        findings = {}
        for name, own in zip(names, map(slice, [0, *ends], ends), strict=True):
            pvalue = min(*pvalues[own].tolist(), 1.0)
            kind = BALANCED if pvalue > FALSE_ALARMS else self._kind(name, counts[own], sizes)
            own_pvalue = pvalues[own].min() * (own.stop - own.start) / len(indicators)
            findings[name] = Finding(pvalue, kind, own_pvalue)
        return findings

    def _kind(self, name: str, counts: Array, sizes: Array) -> str:
        """Of a column that the flag clearly goes with."""
        outside, size_outside = counts[:, ::2].sum(axis=1), sizes[::2].sum()
        if outside[0] >= 0.9 * size_outside or ((counts == 0) | (counts == sizes)).all():
            return FROM_SAMPLING
        if np.isin(outside, (0, size_outside)).all() and self.is_constant_outside(name):
            return CONSTANT_OUTSIDE
        values = self.frame[name].iloc[self._compared[0]]
        return IDENTIFIER if values.dtype.kind in "iu" and values.is_unique else UNBALANCED

    def is_constant_outside(self, name: str) -> bool:
        return self.frame[name].iloc[np.delete(np.arange(len(self.frame)), self.rows)].nunique() < 2

    @property
    def unbalanced(self) -> list[str]:
        """The columns that selection seems to have depended on, the clearest first."""
        found = {n: f for n, f in self.findings.items() if f.kind in (UNBALANCED, CONSTANT_OUTSIDE)}
        return sorted(found, key=found.__getitem__)


def _hypergeometric_deviations(counts: Array, sizes: Array) -> tuple[Array, Array]:
    """In each cell, the sampled count less its expectation, and the variance of that."""
    drawn, everyone = sizes[1::2], sizes[::2] + sizes[1::2]
    shares = (counts[:, ::2] + counts[:, 1::2]) / everyone
    variances = shares * (1 - shares) * ratio(drawn * (everyone - drawn), everyone - 1)
    return counts[:, 1::2] - drawn * shares, variances
