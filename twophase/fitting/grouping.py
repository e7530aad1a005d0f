"""The groups within which a shift of the log-odds can replace the weights."""

import numpy as np

from twophase.arrays import Array, by_outcome
from twophase.data.columns import Columns, code
from twophase.estimators.prior import prior_shifts
from twophase.fitting.data import ModelData
from twophase.formula.encoder import evaluate

_FEWEST = 3  # of each class, for a group to have its own shift


class Grouping:
    """Rows grouped by the stratum variables that a formula holds, so that new rows can be too.

    Any grouping by predictors is valid, since weights cover what varies within a group.
    Groups that are short of a class are therefore pooled.
    """

    def __init__(self, data: ModelData, *, as_one: bool = False) -> None:
        strata, predictors = data.strata, set(() if as_one else data.columns)
        held = [j for j, v in enumerate(strata.variables) if predictors.issuperset(v.columns)]
        self.strata, of_cell = strata.coarsened(held)
        fine = of_cell[data.cells]
        counts = by_outcome(fine, data.y, len(self.strata), data.counts)
        own = counts.min(axis=1) >= _FEWEST
        has_pool = not own.any() or counts[~own].sum(axis=0).min() >= _FEWEST
        self.size = int(own.sum()) + (1 if has_pool else 0)
        self._pool = self.size - 1 if has_pool else int(counts[own].sum(axis=1).argmax())
        self._group_of = np.where(own, np.cumsum(own) - 1, self._pool)
        self.groups = self._group_of[fine]
        self.shifts, self.weights = prior_shifts(
            data.y, data.weights, self.groups, self.size, data.counts
        )

    def of(self, columns: Columns, size: int) -> Array:
        """The group of each new row."""
        cells = self.strata.locate([code(evaluate(v, columns)[0]) for v in self.strata.variables])
        return np.broadcast_to(np.append(self._group_of, self._pool)[cells], size)
