"""The lasso and ridge regression as learners."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array
from twophase.checks import OptionError
from twophase.estimators.families import LOGISTIC
from twophase.estimators.penalised import Lasso, Penalised, PenalisedFit, Ridge
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.grouping import Grouping
from twophase.prediction.learners.base import Learner


@dataclass(frozen=True)
class PenalisedMember:
    intercept: float
    params: Array

    def predict(self, x: Array, offset: Array | float) -> Array:
        return LOGISTIC.mean(x @ self.params + self.intercept)


@dataclass(frozen=True)
class PenalisedLearner(Learner):
    """Without a `penalty`, it is chosen on five folds of the real rows."""

    options, memorises = ("penalty",), True
    estimator: ClassVar[type[Penalised]]

    penalty: float | None = None

    def __post_init__(self) -> None:
        if self.penalty is not None and not (
            isinstance(self.penalty, int | float) and self.penalty > 0
        ):
            raise OptionError(f"penalty must be a positive number, not {self.penalty!r}.")

    @property
    def description(self) -> str:
        how = "tuned on 5 folds" if self.penalty is None else f"{self.penalty:.4g}"
        return f"logistic {self.noun}, with its penalty {how}"

    def for_population(self, data: ModelData, rng: Generator) -> PenalisedFit:
        """Fitted to the enriched rows, with the offset that makes its terms the population's."""
        if data.rarer_class < 2:
            raise ValueError("Holding rows out needs at least 2 cases and 2 controls.")
        grouping = Grouping(data)
        estimator = self.estimator(
            data.x, data.y, grouping.weights, -grouping.shifts[grouping.groups]
        )
        return estimator.tuned(data.folds(5, rng), self.penalty)

    def adapted(self, real: ModelData, *, bagged: bool) -> "PenalisedLearner":
        if self.penalty is not None:
            return self
        estimator = self.estimator(real.x, real.y, real.weights, np.zeros(len(real)))
        return replace(
            self, penalty=estimator.tuned(real.folds(5, np.random.default_rng(0))).penalty
        )

    def fit(
        self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator
    ) -> PenalisedMember:
        assert self.penalty is not None
        weights = np.ones(len(y)) if mass is None else mass
        fit = self.estimator(rows.x, y, weights, np.zeros(len(y))).at(self.penalty)
        return PenalisedMember(fit.intercept, fit.params)


class LassoLearner(PenalisedLearner):
    noun, estimator = "lasso", Lasso


class RidgeLearner(PenalisedLearner):
    noun, estimator = "ridge regression", Ridge
