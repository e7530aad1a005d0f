"""Corrections that make new rows within each stratum."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from twophase.arrays import Array, group_sums
from twophase.checks import OptionError, counted, whole_number
from twophase.data.columns import Coded, Columns, take
from twophase.fitting.data import ModelData
from twophase.formula.encoder import undefined_rows
from twophase.limits import MAX_TRAINING_ROWS, check_matrix
from twophase.parallel import Stream, random_stream
from twophase.prediction.resampling.corrections import Correction
from twophase.prediction.resampling.distributions import Distribution, read_distribution
from twophase.prediction.resampling.features import Features
from twophase.prediction.resampling.stratum_model import (
    StratumModel,
    continuous_values,
    discrete_indicators,
)
from twophase.prediction.resampling.training import TrainingSet

Drawn = tuple[Array, dict[str, Array]]  # real rows to copy, and the columns to replace in them


def _capped(targets: Array, least: Array, most_rows: int) -> Array:
    """Lower the largest strata to a common size, until the total fits."""
    if targets.sum() <= most_rows:
        return targets
    ordered = np.sort(targets)
    levels = (most_rows - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    level = levels[np.argmax(levels < ordered)]
    return np.maximum(np.minimum(targets, int(level)), least)


class Synthetic(Correction):
    """n′ rows, as many from each stratum as its weights add up to."""

    options: ClassVar[tuple[str, ...]] = ("max_rows", "continuous")
    makes_rows = True

    def __init__(
        self, data: ModelData, weights: Array, max_rows: int = 250_000, continuous: Any = ()
    ) -> None:
        super().__init__(data, weights)
        if whole_number("max_rows", max_rows) > MAX_TRAINING_ROWS:
            raise OptionError(f"max_rows={max_rows:,} is past the limit of {MAX_TRAINING_ROWS:,}.")
        if not data.strata.variables:
            raise ValueError(
                "This method makes rows within strata, and this design has none. Give it "
                "strata=, or use 'prior', 'blend', 'oversampling', 'bagging' or 'costing'."
            )
        self.features = Features.of(
            data, [continuous] if isinstance(continuous, str) else continuous
        )
        sampled = np.bincount(data.groups)
        targets = np.rint(group_sums(weights, data.groups, len(sampled))).astype(np.int64)
        self.sizes = _capped(targets, sampled, int(max_rows))
        self.rows_per_set = int(self.sizes.sum())
        check_matrix(self.rows_per_set, data.x.shape[1], "the synthetic rows")
        self._row_weights = None
        if (self.sizes < targets).any():
            stands_for = targets / self.sizes
            self._row_weights = np.repeat(stands_for / stands_for.max(), self.sizes)
            self.notes.append(
                f"A full training set would have {targets.sum():,} rows. The largest strata are "
                f"thinned to max_rows={max_rows:,}, and weighted to keep their share."
            )

    @abstractmethod
    def _draw_stratum(self, group: int, rng: np.random.Generator) -> Drawn: ...

    def _repeated(self, group: int, rng: np.random.Generator) -> Array:
        """Positions in the stratum, each repeated by its weight; fractions fall at random."""
        edges = np.cumsum(self.weights[self.data.members[group]])
        size = self.sizes[group]
        reached = np.floor(edges * (size / edges[-1]) + rng.uniform(0.01, 0.99)).astype(np.intp)
        return np.repeat(np.arange(len(edges)), np.diff(reached, prepend=0))

    def draw(self, rng: np.random.Generator) -> TrainingSet:
        parts = [self._draw_stratum(group, rng) for group in range(len(self.sizes))]
        rows = np.concatenate([donors for donors, _ in parts])
        real = self.data.columns
        columns = take({name: real[name] for name in self.features.discrete}, rows)
        for name in self.features.continuous:
            pieces = [new[name] if name in new else real[name][donors] for donors, new in parts]
            columns[name] = np.concatenate(pieces)  # type: ignore[arg-type]
        self._restore_undefined(columns, rows)
        return TrainingSet(rows, None, self._row_weights, {name: columns[name] for name in real})

    def _restore_undefined(self, columns: Columns, rows: Array) -> None:
        """No scale of one column keeps log(a - b) defined, so such a row keeps its real values."""
        formula, real = self.data.encoder.formula, self.data.columns
        wrong = np.zeros(len(rows), dtype=bool)
        for expression in (*formula.factors.values(), *formula.offsets):
            scales = [self.features.continuous.get(name) for name in expression.columns]
            if expression.column is None and (len(scales) > 1 or scales == ["rank"]):
                wrong |= undefined_rows(expression.evaluate(columns)[0])
        if wrong.any():
            for name, column in columns.items():
                if not isinstance(column, Coded):
                    column[wrong] = real[name][rows[wrong]]


class FromDistribution(Synthetic):
    """With a distribution fitted to each stratum."""

    options = (*Synthetic.options, "distribution")

    @classmethod
    def of(cls, data: ModelData, weights: Array, seed: int, **options: Any) -> Correction:
        distribution = read_distribution(options.pop("distribution", "normal"))
        correction = cls(data, weights, **options)
        correction._fit(distribution, random_stream(seed, Stream.DISTRIBUTIONS))
        return correction

    def _fit(self, distribution: Distribution, rng: np.random.Generator) -> None:
        data, features, given = self.data, self.features, not self.repeats_rows
        self.models = [
            StratumModel(data, features, rows, distribution, rng, given_discrete=given)
            for rows in data.members
        ]
        drawn = f"{type(distribution).__name__}, for {features.description}"
        self.facts.append(("Distribution", drawn))
        if shrunk := sum(model.is_shrunk for model in self.models):
            self.warnings.append(
                f"In {shrunk} of {len(self.models)} strata there are no more rows than continuous "
                "features, so their covariance is shrunk towards its diagonal."
            )


class StochasticOversampling(FromDistribution):
    """Algorithm 1: copies, plus the noise of eq. 9 that restores each stratum's covariance."""

    def _draw_stratum(self, group: int, rng: np.random.Generator) -> Drawn:
        model, size = self.models[group], self.sizes[group]
        positions = self._repeated(group, rng)
        copies = size / len(model.rows)
        if not model.names or copies <= 1:
            return model.rows[positions], {}
        noise = (model.sample(size, rng) - model.mean) * np.sqrt((copies - 1) / (size - 1))
        noise += np.take(model.values.T, positions, axis=1).T
        return model.rows[positions], model.columns(noise)


class ParametricBagging(FromDistribution):
    """Algorithm 2: fresh draws from each stratum's fitted distribution."""

    repeats_rows = False

    def _draw_stratum(self, group: int, rng: np.random.Generator) -> Drawn:
        model, size = self.models[group], self.sizes[group]
        positions = np.zeros(size, dtype=np.intp)
        if model.has_discrete:
            positions = np.repeat(np.arange(len(model.rows)), rng.multinomial(size, model.weights))
        if not model.names:
            return model.rows[positions], {}
        values = model.sample(size, rng)
        if model.shifts is not None:
            values = values + np.take(model.shifts.T, positions, axis=1).T
        return model.rows[positions], model.columns(values)


class SMOTE(Synthetic):
    """The real rows, and points between each and its nearest neighbours in the stratum."""

    options = (*Synthetic.options, "k")
    is_bagged, shrinks_spread = False, True

    def __init__(self, data: ModelData, weights: Array, k: int = 5, **options: Any) -> None:
        super().__init__(data, weights, **options)
        k = whole_number("k", k)
        grown = [
            len(rows) for rows, n in zip(data.members, self.sizes, strict=True) if n > len(rows)
        ]
        if small := [size for size in grown if size <= k]:
            self.warnings.append(
                f"k={k} is reduced in {len(small)} of {len(self.sizes)} strata, to as few as "
                f"{counted(min(small) - 1, 'neighbour')}, as they have too few rows."
            )
        self.k = k

    def neighbours(self, group: int) -> Array:
        """Each row's nearest others, with every feature in its own standard deviations."""
        from scipy.spatial import KDTree

        rows = self.data.members[group]
        values = continuous_values(self.data, self.features, rows).values()
        scaled = [(v - v.mean()) / v.std() for v in values]
        # Rounded, so that ties fall the same way in any units.
        points = np.column_stack(
            [*scaled, discrete_indicators(self.data, self.features, rows)]
        ).round(9)
        k = min(self.k, len(rows) - 1)
        nearest = KDTree(points).query(points, k + 1)[1]
        is_self = nearest == np.arange(len(rows))[:, None]
        is_self[~is_self.any(axis=1), -1] = True
        return nearest[~is_self].reshape(len(rows), k)

    def _draw_stratum(self, group: int, rng: np.random.Generator) -> Drawn:
        rows = self.data.members[group]
        bases = self._repeated(group, rng)
        values = continuous_values(self.data, self.features, rows)
        if not values or len(bases) == len(rows):
            return rows[bases], {}
        neighbours = self.neighbours(group)
        others = neighbours[bases, rng.integers(neighbours.shape[1], size=len(bases))]
        is_copy = np.diff(bases, prepend=-1) == 0
        gaps = rng.random(len(bases)) * is_copy
        # Discrete values stay those of the base row: taking the neighbour's would lose rare levels.
        return rows[bases], {n: v[bases] + gaps * (v[others] - v[bases]) for n, v in values.items()}
