"""Train without each fold in turn."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from twophase.arrays import Array
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.parallel import SERIAL, Workers, child_seed


class Predictor(Protocol):
    def predict(self, matrix: ModelMatrix) -> Array: ...


P = TypeVar("P", bound=Predictor)
Trainer = Callable[[ModelData, int, Workers], P]


def _train_without(
    train: Trainer[P], data: ModelData, folds: Array, seed: int, fold: int
) -> tuple[Array, P]:
    predictor = train(data.keep(folds != fold), child_seed(seed, fold), SERIAL)
    return np.flatnonzero(folds == fold), predictor


def fold_predictors(
    train: Trainer[P], data: ModelData, folds: Array, seed: int, workers: Workers, threads: bool
) -> Iterator[tuple[Array, P]]:
    """Each fold's rows, with a predictor that has not seen them."""
    data.encoder.require_rowwise()
    if data.is_binary and data.rarer_class < 2:
        raise ValueError("Holding rows out needs at least 2 cases and 2 controls.")
    task, numbers = partial(_train_without, train, data, folds, seed), np.unique(folds).tolist()
    return workers.map(task, numbers, threads=threads, worthwhile=data.x.size > 5_000, unit="fold")


def held_out_risks(predictors: Iterable[tuple[Array, Predictor]], data: ModelData) -> Array:
    risks = np.empty(len(data))
    for rows, predictor in predictors:
        risks[rows] = predictor.predict(data.take(rows))
    return risks
