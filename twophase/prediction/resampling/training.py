"""The training sets that are made of a model's real rows."""

from dataclasses import dataclass

import numpy as np

from twophase.arrays import Array
from twophase.data.columns import Columns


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
