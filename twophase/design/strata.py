"""The cells that a sample was drawn in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, renumber
from twophase.checks import listing
from twophase.data.columns import Coded, match_levels, read_levels, refuse_identifier
from twophase.formula.encoder import evaluate
from twophase.formula.expression import Expression
from twophase.formula.formula import Formula, require_complete

_KNOWN = "the stratum of every row must be known"


@dataclass(frozen=True)
class Strata:
    """Stratum variables, their levels, and each cell's position in those levels."""

    variables: tuple[Expression, ...]
    levels: tuple[tuple[Any, ...], ...]
    keys: Array

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def column_names(self) -> set[str]:
        return {name for variable in self.variables for name in variable.columns}

    @cached_property
    def index(self) -> pd.Index:
        if not self.variables:
            return pd.Index(["all"], name="stratum")
        index = pd.MultiIndex([list(v) for v in self.levels], list(self.keys.T), names=self.names)
        return index if index.nlevels > 1 else index.get_level_values(0)

    def label(self, cell: int) -> str:
        parts = zip(self.names, self.levels, self.keys[cell], strict=True)
        return ", ".join(f"{name}={levels[key]}" for name, levels, key in parts) or "all"

    def labels(self, cells: Array) -> str:
        """A few of the flagged cells, for a message."""
        labels = (f"({self.label(h)})" for h in np.flatnonzero(cells).tolist())
        return listing(labels, 4, quote=False)

    def columns(self) -> list[Coded]:
        """Each variable's level in each cell."""
        return [Coded(key, levels) for key, levels in zip(self.keys.T, self.levels, strict=True)]

    def locate(self, columns: Sequence[Coded]) -> Array:
        """The cell of each row of other data, matched by label; -1 if there is none."""
        if not columns:
            return np.zeros(1, dtype=np.intp)
        pairs = zip(columns, self.levels, strict=True)
        own = [Coded(match_levels(c.levels, v)[c.codes] + 1, (None, *v)) for c, v in pairs]
        found, cells = cross(self.variables, own, len(own[0]))
        known = {tuple(key): h for h, key in enumerate((self.keys + 1).tolist())}
        return np.array([known.get(tuple(key), -1) for key in found.keys.tolist()], np.intp)[cells]

    def coarsened(self, keep: Sequence[int]) -> tuple["Strata", Array]:
        """The strata of only some variables, and the new cell of each old one."""
        columns = self.columns()
        return cross([self.variables[j] for j in keep], [columns[j] for j in keep], len(self))

    def outcome_variable(self, y: Array, cells: Array) -> int | None:
        """Which stratum variable is the binary outcome, under whatever name or labels."""
        if not separates(cells, y):
            return None
        cases = np.bincount(cells, y, len(self))
        sizes = np.bincount(cells, minlength=len(self))
        for j, keys in enumerate(self.keys[sizes > 0].T):
            agrees = keys == (cases[sizes > 0] > 0)
            if len(self.levels[j]) == 2 and (agrees.all() or not agrees.any()):
                return j
        return None


def separates(cells: Array, values: Array) -> bool:
    """Whether no cell holds two different values, as when a stratum id encodes the outcome."""
    one_of_each = np.zeros(cells.max() + 1)
    one_of_each[cells] = values
    expected = one_of_each[cells]
    return bool((np.abs(expected - values) <= 1e-9 * np.abs(expected)).all())


def cross(
    variables: Sequence[Expression], columns: Sequence[Coded], size: int
) -> tuple[Strata, Array]:
    """The combinations of levels that occur, and each row's cell."""
    keys, cells = np.zeros((1, 0), dtype=np.intp), np.zeros(size, dtype=np.intp)
    for column in columns:
        width = len(column.levels)
        cells *= width
        cells += column.codes
        present, cells = renumber(cells, len(keys) * width)
        keys = np.column_stack([keys[present // width], present % width])
    return Strata(tuple(variables), tuple(c.levels for c in columns), keys), cells


def stratify(frame: pd.DataFrame, strata: str | Sequence[str] | None) -> tuple[Strata, Array]:
    """The strata that a formula such as "~ y + z" defines on a frame, and each row's cell."""
    if strata is None:
        return cross([], [], len(frame))
    formula = Formula.one_sided(strata, frame.columns)
    variables = list(formula.factors.values())
    return cross(variables, [_levels_of(v, formula, frame) for v in variables], len(frame))


def _levels_of(variable: Expression, formula: Formula, frame: pd.DataFrame) -> Coded:
    if variable.column is None:
        columns = formula.read(frame, variable.columns)
        require_complete(columns, _KNOWN)
        value = evaluate(variable, columns)[0]
        values = pd.Series(value.to_pandas() if isinstance(value, Coded) else value)
    else:
        values = frame[variable.column]
    refuse_identifier(values, variable.name, "a stratum")
    levels = read_levels(values, variable.name)
    require_complete({variable.name: levels}, _KNOWN)
    return levels
