"""Which predictors synthetic rows may perturb, and on which scale."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import special

from twophase.arrays import Array
from twophase.checks import OptionError, listing
from twophase.data.columns import Coded, Columns, take
from twophase.fitting.data import ModelData
from twophase.formula.encoder import undefined_rows
from twophase.formula.expression import Expression


class Scale:
    """A feature as it is."""

    def forward(self, values: Array) -> Array:
        return values

    def back(self, values: Array) -> Array:
        return values


class LogScale(Scale):
    def forward(self, values: Array) -> Array:
        return np.log(values)

    def back(self, values: Array) -> Array:
        return np.exp(values)


class RankScale(Scale):
    """Normal scores. The way back stays within the observed range, and keeps ties as atoms."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.distinct, positions, counts = np.unique(
            values, return_inverse=True, return_counts=True
        )
        shares = np.bincount(positions, weights)
        above = np.cumsum(shares)
        middle, half = above - shares / 2, shares / 2 * (1 - 1 / counts)
        self.scores = special.ndtri(middle)
        self.knots = special.ndtri(np.column_stack([middle - half, middle + half]).ravel())
        # Ties shrink the scores' spread, and draws with that spread would miss the tails.
        self.mean = shares @ self.scores
        self.spread = np.sqrt(shares @ (self.scores - self.mean) ** 2)

    def forward(self, values: Array) -> Array:
        return (np.interp(values, self.distinct, self.scores) - self.mean) / self.spread

    def back(self, values: Array) -> Array:
        return np.interp(values, self.knots, np.repeat(self.distinct, 2))


@dataclass(frozen=True)
class Features:
    """The predictors of a formula, by how synthetic rows get them.

    Attributes
    ----------
    continuous : dict
        Drawn anew, with the name of the scale on which the formula stays defined.
    discrete : list
        Copied together from one real row: factors, two-valued numbers and stratum variables.
    """

    continuous: dict[str, str]
    discrete: list[str]

    @property
    def description(self) -> str:
        how = {"plain": "", "log": " (log scale)", "rank": " (empirical margin)"}
        parts = [name + how[scale] for name, scale in self.continuous.items()]
        return listing(parts, 12, quote=False) or "no feature, as all are discrete"

    @classmethod
    def of(cls, data: ModelData, forced: Collection[str] = ()) -> "Features":
        encoder, columns = data.encoder, data.columns
        encoder.require_rowwise()
        expressions = [*encoder.formula.factors.values(), *encoder.formula.offsets]
        fixed = data.strata.column_names
        for expression in expressions:
            is_factor = encoder.levels.get(expression.code, (False, True)) != (False, True)
            if is_factor or expression.is_marked or _tests_equality(expression, columns):
                fixed.update(expression.columns)
        numeric = {n: c for n, c in columns.items() if n not in fixed and not isinstance(c, Coded)}
        if wrong := [name for name in forced if name not in numeric]:
            raise OptionError(
                f"continuous= names {listing(wrong)}, but takes only numeric predictors that are "
                f"neither factors nor stratum variables: {listing(numeric, 20)}."
            )
        continuous = {
            name: _scale_of(name, values, columns, expressions)
            for name, values in numeric.items()
            if name in forced or len(np.unique(values)) > 2
        }
        return cls(continuous, [name for name in columns if name not in continuous])


def _tests_equality(expression: Expression, columns: Columns) -> bool:
    """Whether a nudge changes a condition, as in I(parity == 0), which no draw would ever meet."""
    if expression.column:
        return False
    real = expression.evaluate(columns)[0]
    if not isinstance(real, Coded):
        if real.ndim > 1 or len(np.unique(real)) > 2:
            return False
        real = Coded((real > real.min()).astype(np.intp), (False, True))
    moved = []
    for sign in (-1, 1):
        nudged = {
            name: c if isinstance(c, Coded) else c + sign * 1e-9 * (1 + j) * np.ptp(c)
            for j, (name, c) in enumerate((n, columns[n]) for n in expression.columns)
        }
        value = expression.evaluate(nudged)[0]
        moved.append(
            (value.codes if isinstance(value, Coded) else value > value.min()) != real.codes
        )
    return bool(np.logical_or(*moved).any())


def _scale_of(name: str, values: Array, columns: Columns, expressions: list[Expression]) -> str:
    """The scale on which the formula is defined wherever draws may fall: plain, log or rank."""
    users = [e for e in expressions if name in e.columns and e.column is None]
    low, high, spread = values.min(), values.max(), values.std()

    def is_tame(probes: Array, limit: float) -> bool:
        rows = take(columns, np.arange(len(probes)) % len(values)) | {name: probes}
        for expression in users:
            try:
                probed, real = expression.evaluate(rows)[0], expression.evaluate(columns)[0]
            except ValueError:
                return False
            if undefined_rows(probed).any():
                return False
            if isinstance(real, Coded) or isinstance(probed, Coded):
                continue
            if np.abs(probed).max() / limit > np.abs(real).max():
                return False
        return True

    # Zero is probed however far off it is, so that log(x) always draws on the log scale.
    below = np.append(np.linspace(low - 5 * spread, low, 200), [0.0] if low > 0 else [])
    if not users or (is_tame(below, 1e3) and is_tame(high + spread * np.arange(8), np.inf)):
        return "plain"
    if low > 0 and is_tame(np.geomspace(low / 100, high * 100, 200), np.inf):
        return "log"
    return "rank"


def make_scale(kind: str, values: Array, weights: Array) -> Scale:
    if kind == "rank":
        return RankScale(values, weights)
    return LogScale() if kind == "log" else Scale()
