"""What a learner is given, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from twophase.arrays import Array
from twophase.formula.encoder import Encoder


@dataclass(frozen=True)
class Batch:
    """One training set as arrays. `mass` is how many rows each stands for; None if all 1."""

    x: Array
    y: Array
    offset: Array | float
    mass: Array | None


class Member(Protocol):
    """A learner fitted to one training set."""

    def predict(self, x: Array, offset: Array | float) -> Array: ...


@dataclass(frozen=True)
class Constant:
    """What a training set with one class predicts."""

    risk: float

    def predict(self, x: Array, offset: Array | float) -> Array:
        return np.full(len(x), self.risk)


class Learner(ABC):
    """Fits one training set. It knows nothing of designs or corrections."""

    suits_threads: ClassVar[bool] = True
    memorises: ClassVar[bool] = True  # so that its training rows cannot judge it
    cost_per_row: ClassVar[int] = 1  # on cheap fits, threads only queue for the interpreter

    @property
    @abstractmethod
    def description(self) -> str: ...

    def adapted(self, encoder: Encoder, real: Batch, *, bagged: bool) -> "Learner":
        """This learner, set up for the columns of the real rows."""
        return self

    def prepare(self, x: Array) -> Array:
        """The matrix in the form that `fit` and the members take."""
        return x

    @abstractmethod
    def fit(self, batch: Batch, rng: np.random.Generator) -> Member: ...
