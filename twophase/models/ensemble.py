"""The one loop that joins a correction to a learner."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from twophase.arrays import Array, take_rows
from twophase.checks import counted
from twophase.learners import Tree
from twophase.learners.base import Batch, Constant, Learner, Member
from twophase.parallel import SERIAL, Workers, random_stream
from twophase.resampling.corrections import Bootstrapped, Correction
from twophase.resampling.training import Inputs, TrainingSet

_BAGS, _SINGLE_SET = 0, 1


@dataclass(frozen=True)
class Ensemble:
    """Members whose risks are averaged. Training sets are not kept: the seed gives them again."""

    correction: Correction
    learner: Learner
    seed: int
    members: list[Member]
    sizes: Array
    case_shares: Array
    workers: Workers = SERIAL

    def predict(self, inputs: Inputs) -> Array:
        task = partial(_predict, self.learner.prepare(inputs.x), inputs.offset)
        # Threads suit prediction; shipping members to a cluster would cost more than it saves.
        is_long = len(inputs.x) >= 5_000 and self.learner.suits_threads
        total = np.zeros(len(inputs.x))
        workers = self.workers if is_long else SERIAL
        for risks in workers.map(task, self.members, threads=True, local=True):
            total += risks
        return np.clip(total / len(self.members), 0, 1)

    def training_set(self, bag: int) -> TrainingSet:
        return self.correction.draw(random_stream(self.seed, _BAGS, bag))

    def out_of_bag(self, bag: int) -> Array:
        """The real rows that a member has not seen."""
        return np.delete(np.arange(len(self.correction.observed)), self.training_set(bag).rows)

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
    rng = random_stream(seed, _BAGS, bag)
    training, observed = correction.draw(rng), correction.observed
    y = observed.y[training.rows]
    mass = training.mass
    share = float(np.average(y, weights=mass))
    if y.min() == y.max():
        return Constant(float(y[0])), training.size, share
    if training.columns is None:
        x, offset = take_rows(real_x, training.rows), observed.inputs.offset
        offset = offset[training.rows] if isinstance(offset, np.ndarray) else offset
    else:
        inputs = Inputs.of(observed.encoder, training.columns, len(y))
        x, offset = learner.prepare(inputs.x), inputs.offset
    return learner.fit(Batch(x, y, offset, mass), rng), training.size, share


def fit_ensemble(
    correction: Correction, learner: Learner, size: int, seed: int, workers: Workers
) -> Ensemble:
    """Fit `size` members, or one if neither the correction nor the learner averages.

    A forest is merged with a bagged correction: one tree for each training set.
    """
    observed = correction.observed
    if isinstance(learner, Tree) and not correction.is_bagged:
        correction = Bootstrapped(correction, random_stream(seed, _SINGLE_SET))
    real = Batch(observed.inputs.x, observed.y, observed.inputs.offset, correction.weights)
    learner = learner.adapted(observed.encoder, real, bagged=correction.is_bagged)
    task = partial(_fit_member, correction, learner, learner.prepare(real.x), seed)
    fitted = list(
        workers.map(
            task,
            range(size if correction.is_bagged else 1),
            threads=learner.suits_threads,
            worthwhile=correction.rows_per_set * learner.cost_per_row > 15_000,
            unit="bag",
        )
    )
    members, sizes, shares = zip(*fitted, strict=True)
    quiet = replace(workers, progress=False)
    return Ensemble(
        correction, learner, seed, list(members), np.array(sizes), np.array(shares), quiet
    )
