"""A GLM as a learner."""

from dataclasses import dataclass, replace

import numpy as np

from twophase.arrays import Array
from twophase.estimators.families import Logistic
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis
from twophase.formula.encoder import Encoder
from twophase.learners.base import Batch, Learner


@dataclass(frozen=True)
class LinearMember:
    family: Logistic
    params: Array

    def predict(self, x: Array, offset: Array | float) -> Array:
        return self.family.mean(x @ self.params + offset)


@dataclass(frozen=True)
class GLMLearner(Learner):
    """Bags start from the fit to the real rows, which also settles a level that a bag lacks."""

    memorises = False

    family: Logistic
    transform: Array | None = None
    start: Array | None = None
    bagged: bool = False

    @property
    def description(self) -> str:
        return f"GLM, {self.family.name} family, {self.family.link_name} link"

    def adapted(self, encoder: Encoder, real: Batch, *, bagged: bool) -> "GLMLearner":
        basis = Basis.of(real.x)
        start = fit_glm(basis.x, real.y, real.mass, offset=real.offset, family=self.family).params
        transform = None if basis.x is real.x else basis.transform
        return replace(self, transform=transform, start=start, bagged=bagged)

    def prepare(self, x: Array) -> Array:
        return x if self.transform is None else (self.transform.T @ x.T).T

    def fit(self, batch: Batch, rng: np.random.Generator) -> LinearMember:
        # A bag needs no more precision than its own noise, and stopping early tames separation.
        rarer = min(batch.y.sum(), len(batch.y) - batch.y.sum())
        tolerance = float(np.clip(rarer / 1000, 0.01, 4)) if self.bagged else 1e-11
        fit = fit_glm(
            batch.x,
            batch.y,
            batch.mass,
            offset=batch.offset,
            family=self.family,
            start=self.start,
            tolerance=tolerance,
        )
        return LinearMember(self.family, fit.params)
