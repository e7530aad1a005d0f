"""Corrections that reuse the real rows. Each yields training sets and knows no learner."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from twophase.arrays import Array, group_sums
from twophase.data.columns import take
from twophase.fitting.data import ModelData
from twophase.prediction.resampling.training import TrainingSet


def ip_weights(data: ModelData, integer: bool) -> Array:
    """Weights relative to the smallest (the paper's eq. 2), with a whole total in each stratum.

    Rounding each weight, as the paper does, would turn a ratio of 1.4 into 1.
    """
    relative = data.weights / data.weights.min()
    if integer:
        return np.floor(relative + 0.5 + 1e-9)
    totals = group_sums(relative, data.groups, len(data.members))
    return relative * (np.floor(totals + 0.5 + 1e-9) / totals)[data.groups]


def _unless_flat(weights: Array) -> Array | None:
    return None if np.allclose(weights, 1, rtol=1e-12, atol=0) else weights


class Correction(ABC):
    """A way to make training sets.

    Attributes
    ----------
    is_bagged : bool
        Whether a model averages over many training sets.
    repeats_rows : bool
        Whether a learner can recognise the real rows, so that they cannot judge it.
    makes_rows, shrinks_spread : bool
        Whether rows are synthetic, and whether they are less spread out than the real ones.
    facts, notes, warnings : list
        What was drawn, and what had to be adjusted for these data.
    """

    options: ClassVar[tuple[str, ...]] = ()
    makes_rows: ClassVar[bool] = False
    shrinks_spread: ClassVar[bool] = False
    is_bagged: ClassVar[bool] = True
    repeats_rows: ClassVar[bool] = True

    def __init__(self, data: ModelData, weights: Array) -> None:
        self.data, self.weights = data, weights
        self.facts: list[tuple[str, str]] = []
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.rows_per_set = len(data)  # distinct rows, at most

    @classmethod
    def of(cls, data: ModelData, weights: Array, seed: int, **options: Any) -> "Correction":
        """With the user's `options`, and a seed for any fitting that is random."""
        return cls(data, weights, **options)

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> TrainingSet: ...


class AsSampled(Correction):
    """Each real row once, with whatever weight it is given."""

    is_bagged = False

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        return TrainingSet(np.arange(len(self.weights)), None, _unless_flat(self.weights))


class StratifiedBootstrap(Correction):
    """A bootstrap that keeps each group's size.

    Otherwise a tree that lacks a case has fewer cases, and out-of-bag risks point the wrong way.
    """

    def __init__(self, data: ModelData, weights: Array, groups: Array) -> None:
        super().__init__(data, weights)
        sizes = np.bincount(groups)
        self._order = np.argsort(groups, kind="stable")
        self._sizes, self._starts = (np.repeat(v, sizes) for v in (sizes, np.cumsum(sizes) - sizes))
        self._row_weights = _unless_flat(weights)

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        rows = self._order[self._starts + rng.integers(self._sizes)]
        return TrainingSet.from_counts(np.bincount(rows, minlength=len(rows)), self._row_weights)


class Oversampling(Correction):
    """Each row as often as its weight says."""

    is_bagged = False

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        rows = np.concatenate(self.data.members)
        return TrainingSet(rows, self.weights[rows])


class Bagging(Correction):
    """n draws with replacement, in proportion to the weights."""

    def __init__(self, data: ModelData, weights: Array) -> None:
        super().__init__(data, weights)
        share = weights @ data.y / weights.sum()
        self._rare, self._share = data.y == (share < 0.5), min(share, 1 - share)
        self._chance = -np.expm1(len(weights) * np.log1p(-self._share))
        if self._chance < 0.5:
            self.notes.append(
                f"Only {self._chance:.2%} of bags would hold both classes, so each is drawn "
                "conditional on that, and its rarer class is weighted down to match."
            )

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        size = len(self.weights)
        if self._chance >= 0.5:
            return TrainingSet.from_counts(rng.multinomial(size, self.weights / self.weights.sum()))
        first = int(np.log1p(-rng.random() * self._chance) / np.log1p(-self._share))
        rare = 1 + rng.binomial(size - first - 1, self._share)
        counts = np.zeros(size, dtype=np.int64)
        for rows, number in ((self._rare, rare), (~self._rare, size - rare)):
            counts[rows] = rng.multinomial(number, self.weights[rows] / self.weights[rows].sum())
        return TrainingSet.from_counts(counts, np.where(self._rare, self._chance, 1.0))


class Costing(Correction):
    """Rejection sampling, conditional on every stratum being there.

    The condition over-represents rare strata, so their rows are weighted by the stratum's
    chance of being there.
    """

    def __init__(self, data: ModelData, weights: Array) -> None:
        super().__init__(data, weights)
        self._acceptance = weights / weights.max()
        with np.errstate(divide="ignore"):
            log_rejected = np.log1p(-self._acceptance)
        # The chance that a stratum has an accepted row among its first so many.
        self._reached = [-np.expm1(np.cumsum(log_rejected[rows])) for rows in data.members]
        chances = np.array([reached[-1] for reached in self._reached])[data.groups]
        self._row_weights = None if chances.min() > 1 - 1e-6 else chances

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        accepted = rng.random(len(self.weights)) < self._acceptance
        for rows, reached in zip(self.data.members, self._reached, strict=True):
            first = np.searchsorted(reached, rng.random() * reached[-1])
            accepted[rows[:first]], accepted[rows[first]] = False, True
        return replace(TrainingSet.from_counts(accepted, self._row_weights), counts=None)


class Bootstrapped(Correction):
    """A forest's own bootstrap, of a correction that makes a single training set."""

    def __init__(self, single: Correction, rng: np.random.Generator) -> None:
        super().__init__(single.data, single.weights)
        self.notes, self.warnings, self._whole = single.notes, single.warnings, single.draw(rng)
        self.facts, self.rows_per_set = single.facts, single.rows_per_set

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        whole, size = self._whole, len(self._whole.rows)
        if whole.counts is None:
            counts = np.bincount(rng.integers(size, size=size), minlength=size)
        else:
            counts = rng.multinomial(round(whole.size), whole.counts / whole.size)
        drawn = TrainingSet.from_counts(counts, whole.weights)
        columns = None if whole.columns is None else take(whole.columns, drawn.rows)
        return replace(drawn, rows=whole.rows[drawn.rows], columns=columns)
