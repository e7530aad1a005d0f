"""What a learner is given, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array
from twophase.fitting.data import ModelData, ModelMatrix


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

    options: ClassVar[tuple[str, ...]] = ()
    model_options: ClassVar[tuple[str, ...]] = ()  # those of `Model` that only some learners use
    noun: ClassVar[str] = "learner"
    is_bagged: ClassVar[bool] = False  # each member needs a bootstrap of its own, as trees do
    suits_threads: ClassVar[bool] = True
    memorises: ClassVar[bool] = True  # so that its training rows cannot judge it
    is_calibrated: ClassVar[bool] = True  # known to aim at the risks of its training set
    skips_empty_rows: ClassVar[bool] = False  # so that a mass of 0 is as good as leaving a row out
    cost_per_row: ClassVar[int] = 1  # on cheap fits, threads only queue for the interpreter

    @classmethod
    def of(cls, learner: Any, **options: Any) -> "Learner":
        """From what the user passed as `learner`, and this learner's `options`."""
        return cls(**options)

    @property
    @abstractmethod
    def description(self) -> str: ...

    def for_gaps(self, real: ModelData) -> "Learner":
        """This learner, for rows with gaps. By default it takes the medians and indicators."""
        return self

    def adapted(self, real: ModelData, *, bagged: bool) -> "Learner":
        """This learner, set up for the columns of the real rows."""
        return self

    def prepare(self, x: Array) -> Array:
        """The matrix in the form that `fit` and the members take."""
        return x

    @abstractmethod
    def fit(self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator) -> Member:
        """`mass` is how many rows each stands for; None if all stand for 1."""
