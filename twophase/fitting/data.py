"""The arrays that a model learns from and predicts for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array, ratio, renumber, rows_by_group, take_rows
from twophase.data.columns import Columns, take
from twophase.data.follow_up import FollowUp
from twophase.design.schemes.stratified import reweight_for_losses
from twophase.design.strata import Strata
from twophase.formula.encoder import Encoder


@dataclass(frozen=True)
class ModelMatrix:
    """The predictors of complete rows: their columns, and the matrix and offset made of those."""

    columns: Columns
    x: Array
    offset: Array | float

    @staticmethod
    def of(encoder: Encoder, columns: Columns, size: int) -> "ModelMatrix":
        return ModelMatrix(columns, encoder.matrix(columns, size), encoder.offset(columns))

    def __len__(self) -> int:
        return len(self.x)

    def offset_of(self, rows: Array) -> Array | float:
        return self.offset[rows] if isinstance(self.offset, np.ndarray) else self.offset

    def take(self, rows: Array) -> "ModelMatrix":
        return ModelMatrix(take(self.columns, rows), take_rows(self.x, rows), self.offset_of(rows))


@dataclass(frozen=True)
class ModelData(ModelMatrix):
    """Sampled rows with their outcome, design weights and cells."""

    y: Array
    weights: Array
    cells: Array
    strata: Strata
    encoder: Encoder
    is_binary: bool
    counts: Array  # of the people in each row; only regressions meet grouped rows
    units: Array | None = None  # each row's cluster
    follow_up: FollowUp | None = None  # of a time to event, whose indicator is y
    owners: Array | None = None  # each row's person, if rows are intervals
    cohort: "CohortRows | None" = None

    @property
    def masses(self) -> Array:
        return self.weights * self.counts

    @property
    def rarer_class(self) -> int:
        """The number of cases or of controls, whichever is smaller."""
        return int(min(self.y.sum(), len(self) - self.y.sum()))

    @cached_property
    def groups(self) -> Array:
        """Cells, split by a binary outcome where the strata do not hold it."""
        split = 2 * self.cells + (self.y.astype(np.intp) if self.is_binary else 0)
        return renumber(split, int(split.max()) + 1)[1]

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each group."""
        return rows_by_group(self.groups, int(self.groups.max()) + 1)

    def keep(self, kept: Array) -> "ModelData":
        """A training fold. Its weights are recomputed, so that each group keeps its total."""
        rows = np.flatnonzero(kept)
        weights = reweight_for_losses(self.weights, self.groups, kept, int(self.groups.max()) + 1)
        matrix = vars(self.take(rows))
        sampling: dict[str, Any] = {
            "weights": weights,
            "cells": self.cells[rows],
            "counts": self.counts[rows],
        }
        units = None if self.units is None else self.units[rows]
        return replace(
            self,
            **matrix,
            **sampling,
            y=self.y[rows],
            units=units,
            follow_up=None if self.follow_up is None else self.follow_up[rows],
            cohort=None if self.cohort is None else self.cohort.without(kept, self.units),
        )

    def folds(self, count: int, rng: np.random.Generator, *, spread_ties: bool = False) -> Array:
        """Each row's fold, dealt in turn within each group, and so within each class too.

        `spread_ties` parts identical rows, so that a fold does not take a whole rare pattern.
        """
        if self.units is not None:
            return self._folds_of_clusters(self.units, count, rng)
        x, keys = self.x, rng.random(len(self))
        if spread_ties:
            keys = np.sin(1e3 * (x @ ratio(rng.random(x.shape[1]), x.std(axis=0))))
        classes = self.y if self.is_binary else np.zeros(len(self))
        order = np.lexsort((keys, self.groups, classes))
        folds = np.empty(len(self), dtype=np.intp)
        folds[order] = np.arange(len(self)) % count
        return folds

    def _folds_of_clusters(self, units: Array, count: int, rng: np.random.Generator) -> Array:
        """Whole clusters, dealt in turn from the one with the most cases."""
        units = renumber(units, int(units.max()) + 1)[1]
        cases = np.bincount(units, self.y * self.is_binary)
        if len(cases) < 2:
            raise ValueError("Holding rows out needs at least 2 clusters.")
        order = np.lexsort((rng.random(len(cases)), -cases))
        return (np.argsort(order) % count)[units]


@dataclass(frozen=True)
class CohortRows:
    """The outcome and the phase-one terms, for the cohort or a large part of it.

    Attributes
    ----------
    terms : array
        The positions of `data`'s columns in the sample's matrix.
    places : array
        Each sampled row's position in `data`, or -1.
    phase_two : list of str
        The other predictors.
    """

    data: ModelData
    terms: Array
    places: Array
    phase_two: list[str]

    def without(self, kept: Array, units: Array | None) -> "CohortRows":
        """Without the sampled rows that are held out, and the rest of their clusters."""
        stays = ~np.isin(np.arange(len(self.data)), self.places[~kept])
        if units is not None and self.data.units is not None:
            stays &= ~np.isin(self.data.units, units[~kept])
        positions = np.append(np.cumsum(stays) - 1, -1)
        return replace(self, data=self.data.keep(stays), places=positions[self.places[kept]])
