"""Columns of any type as the terms of an imputation model."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from twophase.arrays import Array, ratio
from twophase.data.columns import Coded, Column, Columns

_MOST_LEVELS, _MOST_CURVES, _MOST_PRODUCTS = 40, 15, 80
# Ridge penalties: lines are all but free, and curves and products must earn their place.
_LINE, _EXTRA = 0.1, 30.0


class _Levels:
    """An indicator for each common level. Missing is a level."""

    knots = np.empty(0)

    def __init__(self, column: Coded) -> None:
        shares = np.bincount(column.codes + 1) / len(column)
        commonest = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
        commonest = commonest[shares[commonest] > 0]
        kept = commonest[1:] if len(commonest) <= 2 else commonest
        self.codes, self.shares = kept - 1, shares[kept]

    def lines(self, column: Column) -> Array:
        assert isinstance(column, Coded)
        return (column.codes == self.codes[:, None]) - self.shares[:, None]


class _Number:
    """Standardised, and held within the fitted range. A gap is the mean, with an indicator."""

    def __init__(self, column: Array) -> None:
        known = column[~np.isnan(column)]
        self.has_gaps = len(known) < len(column)
        known = known if len(known) else np.zeros(1)
        self.mean, self.scale = known.mean(), ratio(1.0, known.std())
        standardised = (known - self.mean) * self.scale
        self.low, self.high = standardised.min(), standardised.max()
        self.knots = np.unique(np.quantile(standardised, [0.05, 0.35, 0.65, 0.95], method="lower"))

    def lines(self, column: Column) -> Array:
        standardised = np.clip((np.asarray(column) - self.mean) * self.scale, self.low, self.high)
        gaps = np.isnan(standardised)
        standardised[gaps] = 0
        return np.array([standardised, gaps]) if self.has_gaps else standardised[None]


def _natural_spline(values: Array, knots: Array) -> Array:
    """The curved columns of a cubic spline that is straight past its outer knots."""
    past = np.maximum(values - knots[:, None], 0)
    cubes = past * past * past
    pieces = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return (pieces[:-1] - pieces[-1]) / (knots[-1] - knots[0])


class Regressors:
    """Lines, and optionally curves and the products of some `pairs` of columns.

    The products of `needed` pairs are as free as lines.

    Attributes
    ----------
    ridge : array
        The penalty of each term.
    """

    def __init__(
        self,
        columns: Columns,
        curved: Collection[str] = (),
        pairs: Sequence[tuple[str, str]] = (),
        needed: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._parts: dict[str, _Levels | _Number] = {
            name: _Levels(c) if isinstance(c, Coded) else _Number(np.asarray(c))
            for name, c in columns.items()
        }
        self._curved = [name for name in curved if len(self._parts[name].knots) > 2][:_MOST_CURVES]
        widths = {name: len(part.lines(columns[name][:1])) for name, part in self._parts.items()}
        self._pairs: list[tuple[str, str]] = []
        of_products: list[float] = []
        for pair in dict.fromkeys([*needed, *pairs]):
            width = widths[pair[0]] * widths[pair[1]]
            if len(of_products) + width <= _MOST_PRODUCTS:
                self._pairs.append(pair)
                of_products += [_LINE if pair in needed else _EXTRA] * width
        curves = sum(len(self._parts[name].knots) - 2 for name in self._curved)
        self.ridge = np.r_[np.repeat([_LINE, _EXTRA], [sum(widths.values()), curves]), of_products]

    def matrix(self, columns: Columns, size: int) -> Array:
        """With a column for each term, and no constant."""
        lines = {name: part.lines(columns[name]) for name, part in self._parts.items()}
        curves = [_natural_spline(lines[name][0], self._parts[name].knots) for name in self._curved]
        bounded = {name: lines[name].clip(-3, 3) for name in {*itertools.chain(*self._pairs)}}
        products = [(bounded[a][:, None] * bounded[b]).reshape(-1, size) for a, b in self._pairs]
        return np.vstack([np.empty((0, size)), *lines.values(), *curves, *products]).T
