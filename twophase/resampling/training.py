"""The real rows that a model learns from, and the training sets made of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twophase.arrays import Array, ratio, renumber, rows_by_group, take_rows
from twophase.data.columns import Columns, take
from twophase.design.variance import made_up
from twophase.formula.encoder import Encoder


@dataclass(frozen=True)
class Inputs:
    """Complete rows to predict: their columns, and the matrix and offset made of those."""

    columns: Columns
    x: Array
    offset: Array | float

    @classmethod
    def of(cls, encoder: Encoder, columns: Columns, size: int) -> "Inputs":
        return cls(columns, encoder.matrix(columns, size), encoder.offset(columns))

    def take(self, rows: Array) -> "Inputs":
        offset = self.offset[rows] if isinstance(self.offset, np.ndarray) else self.offset
        return Inputs(take(self.columns, rows), take_rows(self.x, rows), offset)


@dataclass(frozen=True)
class Observed:
    """Real rows with their design weights.

    Attributes
    ----------
    stratum_columns : frozenset
        The columns that define the strata, which are never perturbed.
    """

    encoder: Encoder
    inputs: Inputs
    y: Array
    weights: Array
    cells: Array
    stratum_columns: frozenset[str]
    is_binary: bool = True

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def groups(self) -> Array:
        """Cells, split by a binary outcome where the strata do not hold it."""
        split = 2 * self.cells + (self.y.astype(np.intp) if self.is_binary else 0)
        return renumber(split, int(split.max()) + 1)[1]

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each group."""
        return rows_by_group(self.groups, int(self.groups.max()) + 1)

    def keep(self, kept: Array) -> "Observed":
        """A training fold. Its weights are recomputed, so that each group keeps its total."""
        rows = np.flatnonzero(kept)
        return replace(
            self,
            inputs=self.inputs.take(rows),
            y=self.y[rows],
            weights=made_up(self.weights, self.groups, kept, int(self.groups.max()) + 1),
            cells=self.cells[rows],
        )

    def folds(self, count: int, rng: np.random.Generator, *, spread_ties: bool = False) -> Array:
        """Each row's fold, dealt in turn within each group, and so within each class too.

        `spread_ties` parts identical rows, so that a fold does not take a whole rare pattern.
        """
        x, keys = self.inputs.x, rng.random(len(self))
        if spread_ties:
            keys = np.sin(1e3 * (x @ ratio(rng.random(x.shape[1]), x.std(axis=0))))
        classes = self.y if self.is_binary else np.zeros(len(self))
        order = np.lexsort((keys, self.groups, classes))
        folds = np.empty(len(self), dtype=np.intp)
        folds[order] = np.arange(len(self)) % count
        return folds


@dataclass(frozen=True)
class TrainingSet:
    """Real rows, or synthetic ones that take their outcome and stratum from a real row.

    Attributes
    ----------
    rows : array
        The real row behind each row.
    counts : array or None
        How often each row is repeated. A fraction is the average over its stratum.
    weights : array or None
        What each copy stands for, where copies alone do not give the population's shares.
    columns : dict or None
        The predictors, if they are not those of the real rows.
    """

    rows: Array
    counts: Array | None = None
    weights: Array | None = None
    columns: Columns | None = None

    @classmethod
    def from_counts(cls, counts: Array, weights: Array | None = None) -> "TrainingSet":
        rows = np.flatnonzero(counts)
        return cls(rows, counts[rows], None if weights is None else weights[rows])

    @property
    def mass(self) -> Array | None:
        """Counts times weights; None if all are 1."""
        if self.counts is None:
            return self.weights
        return self.counts * (1.0 if self.weights is None else self.weights)

    @property
    def size(self) -> float:
        return len(self.rows) if self.counts is None else float(self.counts.sum())
