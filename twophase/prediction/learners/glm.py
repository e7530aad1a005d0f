"""A GLM as a learner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array
from twophase.estimators.families import Logistic, read_family
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.prediction.learners.base import Learner


@dataclass(frozen=True)
class LinearMember:
    family: Logistic
    params: Array

    def predict(self, x: Array, offset: Array | float) -> Array:
        return self.family.mean(x @ self.params + offset)


@dataclass(frozen=True)
class GLMLearner(Learner):
    """Bags start from the fit to the real rows, which also settles a level that a bag lacks."""

    options, model_options = ("family",), ("offset", "exposure")
    memorises = False

    family: Logistic
    transform: Array | None = None
    start: Array | None = None
    bagged: bool = False

    @classmethod
    def of(cls, learner: Any, **options: Any) -> "GLMLearner":
        return cls(read_family(options.get("family")))

    @property
    def description(self) -> str:
        return self.family.description

    def adapted(self, real: ModelData, *, bagged: bool) -> "GLMLearner":
        basis = Basis.of(real.x)
        start = fit_glm(
            basis.x, real.y, real.weights, offset=real.offset, family=self.family
        ).params
        transform = None if basis.x is real.x else basis.transform
        return replace(self, transform=transform, start=start, bagged=bagged)

    def prepare(self, x: Array) -> Array:
        return x if self.transform is None else (self.transform.T @ x.T).T

    def fit(self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator) -> LinearMember:
        # A bag needs no more precision than its own noise, and stopping early tames separation.
        rarer = min(y.sum(), len(y) - y.sum())
        tolerance = float(np.clip(rarer / 1000, 0.01, 4)) if self.bagged else 1e-11
        fit = fit_glm(rows.x, y, mass, rows.offset, self.family, self.start, tolerance)
        return LinearMember(self.family, fit.params)
