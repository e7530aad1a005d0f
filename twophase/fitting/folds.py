"""Train without each fold in turn."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, warn, whole_number
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.parallel import SERIAL, Workers, child_seed


class Predictor(Protocol):
    def predict(self, matrix: ModelMatrix) -> Array: ...


P = TypeVar("P", bound=Predictor)
Trainer = Callable[[ModelData, int, Workers], P]


def _train_without(
    train: Trainer[P], data: ModelData, folds: Array, seed: int, left_out: tuple[int, ...]
) -> tuple[Array, P]:
    is_out = np.isin(folds, left_out)
    return np.flatnonzero(is_out), train(data.keep(~is_out), child_seed(seed, *left_out), SERIAL)


def fold_predictors(
    train: Trainer[P],
    data: ModelData,
    folds: Array,
    seed: int,
    workers: Workers,
    threads: bool,
    pairs: Sequence[tuple[int, int]] = (),
) -> Iterator[tuple[Array, P]]:
    """Each fold's rows, with a predictor that has not seen them; and then each pair of folds'."""
    data.encoder.require_rowwise()
    if data.is_binary and data.rarer_class < 2:
        raise ValueError("Holding rows out needs at least 2 cases and 2 controls.")
    left_out = [*((fold,) for fold in np.unique(folds).tolist()), *pairs]
    task = partial(_train_without, train, data, folds, seed)
    return workers.map(task, left_out, threads=threads, worthwhile=data.x.size > 5_000, unit="fit")


def folds_for_scoring(data: ModelData, count: int, rng: np.random.Generator) -> Array:
    """Folds in which cases can be paired with controls."""
    if whole_number("folds", count, 2) > len(data):
        raise OptionError(f"folds={count} is more than the {len(data)} rows.")
    if not data.is_binary:
        return data.folds(int(count), rng)
    most = int(np.clip(data.rarer_class // 5, min(max(data.rarer_class, 2), 10), 100))
    if count > most:
        warn(
            f"Using {most} folds, not {count}. Cases are compared with controls within a fold, as "
            f"pooling biases the AUC, and the rarer class has {data.rarer_class:,} rows to share."
        )
    count = min(int(count), most)
    folds = data.folds(count, rng)
    if data.units is not None:
        return folds
    # Otherwise a small stratum's cases would mostly be paired with its own controls.
    return np.where(data.y == 1, rng.permutation(count)[folds], folds)


def held_out_risks(predictors: Iterable[tuple[Array, Predictor]], data: ModelData) -> Array:
    risks = np.empty(len(data))
    for rows, predictor in predictors:
        risks[rows] = predictor.predict(data.take(rows))
    return risks
