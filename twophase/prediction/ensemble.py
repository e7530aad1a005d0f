"""The one loop that joins a correction to a learner."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from twophase.arrays import Array, take_rows
from twophase.checks import counted, whole_number
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.folds import Trainer, fold_predictors
from twophase.fitting.model import Procedure
from twophase.parallel import SERIAL, Stream, Workers, child_seed, random_stream
from twophase.prediction.learners.base import Constant, Learner, Member
from twophase.prediction.resampling.corrections import Bootstrapped, Correction
from twophase.prediction.resampling.training import TrainingSet


@dataclass(frozen=True)
class Ensemble:
    """Members whose risks are averaged. Training sets are not kept: the seed gives them again."""

    correction: Correction
    learner: Learner
    seed: int
    members: Sequence[Member]
    sizes: Array
    case_shares: Array
    workers: Workers = SERIAL

    def predict(self, matrix: ModelMatrix) -> Array:
        task = partial(_predict, self.learner.prepare(matrix.x), matrix.offset)
        # Threads suit prediction; shipping members to a cluster would cost more than it saves.
        is_long = len(matrix.x) >= 5_000 and self.learner.suits_threads
        total = np.zeros(len(matrix.x))
        workers = self.workers if is_long else SERIAL
        for risks in workers.map(task, self.members, threads=True, local=True):
            total += risks
        return np.clip(total / len(self.members), 0, 1)

    def remove_data(self) -> None:
        """In place, as several predictors may hold it."""
        object.__setattr__(self, "correction", None)

    def training_set(self, bag: int) -> TrainingSet:
        return self.correction.draw(random_stream(self.seed, Stream.BAGS, bag))

    @property
    def one_class(self) -> int:
        return sum(isinstance(member, Constant) for member in self.members)

    def learner_warnings(self) -> list[str]:
        """What the learner warned of, once each."""
        counts = Counter(text for m in self.members for text in getattr(m, "warned", ()))
        return [f"In {counted(n, 'fit')}, the learner warned: {text}" for text, n in counts.items()]


def _predict(x: Array, offset: Array | float, member: Member) -> Array:
    return member.predict(x, offset)


def _fit_member(
    correction: Correction, learner: Learner, real_x: Array, seed: int, bag: int
) -> tuple[Member, float, float]:
    rng = random_stream(seed, Stream.BAGS, bag)
    training, data = correction.draw(rng), correction.data
    y = data.y[training.rows]
    mass = training.mass
    share = float(np.average(y, weights=mass))
    if y.min() == y.max():
        return Constant(float(y[0])), training.size, share
    if training.columns is None and learner.skips_empty_rows and real_x.shape[1] > 50:
        mass = np.bincount(training.rows, mass, len(data)).astype(float)  # spares a wide copy
        rows, y = ModelMatrix({}, real_x, data.offset), data.y
    elif training.columns is None:
        rows = ModelMatrix({}, take_rows(real_x, training.rows), data.offset_of(training.rows))
    else:
        rows = ModelMatrix.of(data.encoder, training.columns, len(y))
        rows = replace(rows, x=learner.prepare(rows.x))
    return learner.fit(rows, y, mass, rng), training.size, share


def fit_ensemble(
    correction: Correction, learner: Learner, size: int, seed: int, workers: Workers
) -> Ensemble:
    """Fit `size` members, or one if neither the correction nor the learner averages.

    A forest is merged with a bagged correction: one tree for each training set.
    """
    if learner.is_bagged and not correction.is_bagged:
        correction = Bootstrapped(correction, random_stream(seed, Stream.SINGLE_SET))
    real = replace(correction.data, weights=correction.weights)
    learner = learner.adapted(real, bagged=correction.is_bagged)
    task = partial(_fit_member, correction, learner, learner.prepare(real.x), seed)
    bags = range(size if correction.is_bagged else 1)
    is_long = correction.rows_per_set * learner.cost_per_row * max(real.x.shape[1] / 50, 1) > 15_000
    fitted = workers.map(task, bags, threads=learner.suits_threads, worthwhile=is_long, unit="bag")
    members, sizes, shares = zip(*fitted, strict=True)
    quiet = replace(workers, progress=False)
    return Ensemble(correction, learner, seed, members, np.array(sizes), np.array(shares), quiet)


class EnsembleProcedure(Procedure):
    """Fits a learner through the ensemble loop."""

    def __init__(self, learner: Learner, n_estimators: int = 300) -> None:
        self.learner, self.size = learner, whole_number("n_estimators", n_estimators)
        self.description, self.suits_threads = learner.description, learner.suits_threads

    def inner_folds(
        self,
        train: Trainer[Ensemble],
        data: ModelData,
        seed: int,
        workers: Workers,
        **dealing: bool,
    ) -> Iterator[tuple[Array, Ensemble]]:
        """Five folds, by which a fit calibrates itself."""
        folds = data.folds(5, random_stream(seed, Stream.FOLDS), **dealing)
        seed = child_seed(seed, Stream.FOLD_FITS)
        return fold_predictors(train, data, folds, seed, workers, self.suits_threads)
