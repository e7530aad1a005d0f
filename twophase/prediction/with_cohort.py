"""Replace the part of a score that phase one explains with the cohort's own estimate of it.

With s the cohort's log-odds, f the learner's, and h the part of f that phase one predicts, the
new log-odds are about s + f - h. docs/formulas.md has the steps.
"""

from dataclasses import dataclass, replace

import numpy as np

from twophase.arrays import Array, ratio
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import fit_glm
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.grouping import Grouping
from twophase.fitting.model import Model, Procedure
from twophase.fitting.results import Results
from twophase.formula.gaps import flagged_rows
from twophase.parallel import Stream, Workers, child_seed, one_blas_thread
from twophase.prediction.learners.smooth import SmoothBasis
from twophase.prediction.scorer import Scorer, ScoringProcedure

# The slopes of s, h and f - h where held-out rows cannot tell, and how firmly.
_EXPECTED, _STIFFNESS = np.array([1.0, 0.0, 1.0]), 50.0
_PENALTIES = np.geomspace(1, 10_000, 9)  # of a line
_CURVED = 35.0  # how many times that a curve or a product has


def _ridge(free: Array, penalised: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """Both sets of coefficients, at the penalty with the least leave-one-out error."""
    roots = np.sqrt(weights)
    free, penalised, target = free * roots[:, None], penalised * roots[:, None], target * roots
    solver = np.linalg.pinv(free)
    left, sizes, right = np.linalg.svd(penalised - free @ (solver @ penalised), full_matrices=False)
    rest, leverage = target - free @ (solver @ target), np.einsum("ij,ji->i", free, solver)
    along = rest @ left

    def error(penalty: float) -> float:
        kept = sizes**2 / (sizes**2 + penalty)
        room = np.maximum(1 - leverage - left**2 @ kept, 1e-6)
        return float(np.sum(((rest - left @ (kept * along)) / room) ** 2))

    params = (sizes / (sizes**2 + min(_PENALTIES, key=error)) * along) @ right
    return solver @ (target - penalised @ params), params


@dataclass(frozen=True)
class Explained:
    """h, up to a constant. Without a `basis` it is linear in the phase-one terms."""

    basis: SmoothBasis | None
    of_cohort: float
    params: Array

    @classmethod
    def fit(
        cls, x: Array, s: Array, f: Array, y: Array, weights: Array, is_linear: bool
    ) -> "Explained":
        """The outcome is a term too, so that h follows phase one among people of one outcome."""
        if is_linear:
            basis, scales = None, ratio(1.0, x.std(axis=0))
        else:
            basis = SmoothBasis.of(x, weights * (y - np.average(y, weights=weights)))
            x, scales = basis.expand(x), np.where(basis.blocks()[0] > 1, _CURVED**-0.5, 1.0)
        free, params = _ridge(np.column_stack([np.ones(len(y)), y, s]), x * scales, f, weights)
        return cls(basis, float(free[2]), params * scales)

    def of(self, x: Array, s: Array) -> Array:
        own = x @ self.params if self.basis is None else self.basis.combined(x, self.params)
        return self.of_cohort * s + own


@dataclass(frozen=True)
class WithCohort:
    """`slopes` are those of s, h and f - h.

    Attributes
    ----------
    terms : array
        The positions of the phase-one terms in the model matrix.
    phase_two : list of str
        A new row that lacks all of these gets the cohort's own risk. It is empty if the sample
        has such rows too, and the learner knows them.
    """

    sample: Scorer
    cohort: Scorer
    explained: Explained
    terms: Array
    phase_two: list[str]
    slopes: Array
    intercept: float

    @property
    def facts(self) -> list[tuple[str, str]]:
        return self.sample.facts

    def log_odds(self, matrix: ModelMatrix) -> Array:
        cheap = ModelMatrix(matrix.columns, matrix.x[:, self.terms], 0.0)
        s, f = self.cohort.log_odds(cheap), self.sample.log_odds(matrix)
        h = self.explained.of(cheap.x, s)
        eta = self.intercept + self.slopes @ [s, h, f - h]
        lacking = [flagged_rows(matrix.columns, [name]) for name in self.phase_two]
        return np.where(np.all(lacking, axis=0), s, eta) if lacking else eta

    def predict(self, matrix: ModelMatrix) -> Array:
        return LOGISTIC.mean(self.log_odds(matrix))

    def remove_data(self) -> None:
        self.sample.remove_data()
        self.cohort.remove_data()


class CohortProcedure(Procedure):
    """`data.cohort` has lost whatever rows a fold holds out."""

    def __init__(self, of_sample: ScoringProcedure, of_cohort: ScoringProcedure) -> None:
        self.of_sample, self.of_cohort = of_sample, of_cohort
        self.description, self.suits_threads = of_sample.description, of_sample.suits_threads

    def train(self, data: ModelData, seed: int, workers: Workers) -> WithCohort:
        rows = data.cohort
        assert rows
        sample, f = self.of_sample.on_sample(replace(data, cohort=None), seed, workers)
        cohort, held_out = self.of_cohort.on_sample(
            rows.data, child_seed(seed, Stream.COHORT), workers
        )
        cheap, grouping = ModelMatrix(data.columns, data.x[:, rows.terms], 0.0), Grouping(data)
        s = np.where(rows.places >= 0, held_out[rows.places], cohort.log_odds(cheap))
        with one_blas_thread():
            explained = Explained.fit(
                cheap.x, s, f, data.y, grouping.weights, self.of_sample.is_linear
            )
            h = explained.of(cheap.x, s)
            x = np.column_stack([np.ones(len(s)), s, h, f - h])
            offset = x[:, 1:] @ _EXPECTED - grouping.shifts[grouping.groups]
            ridge = np.r_[0, np.full(3, _STIFFNESS)]
            params = fit_glm(x, data.y, grouping.weights, offset, ridge=ridge).params
        phase_two = [] if set(rows.phase_two) <= set(data.encoder.gappy) else rows.phase_two
        return WithCohort(
            sample, cohort, explained, rows.terms, phase_two, params[1:] + _EXPECTED, params[0]
        )

    def fit(self, model: Model) -> Results:
        joined = self.train(model.data, model.seed, model.workers)
        return self.of_sample.results(model, joined, joined.sample)
