"""Simulated studies, on arrays, so that a thousand take about a second."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, take_rows
from twophase.checks import FitError
from twophase.design.variance import Stratified
from twophase.estimators.glm import GLMFit, fit_glm
from twophase.estimators.linear import invert
from twophase.estimators.prior import OutcomeTable, prior_covariance, prior_shifts
from twophase.estimators.profile import maximise
from twophase.estimators.semiparametric import ProfileLikelihood
from twophase.estimators.separation import find_separation
from twophase.models.data import ModelData
from twophase.models.outcome_strata import outcome_strata
from twophase.models.regression import checked_fit
from twophase.parallel import random_stream
from twophase.planning.frame import SamplingFrame


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design and an estimator. Without `planned` numbers it is a simple random sample."""

    allocation: str
    method: str
    size: int
    planned: Array | None = None


class _Study(NamedTuple):
    rows: Array
    cells: Array
    cohort: Array
    sampled: Array


class Simulation:
    """Studies drawn from a population that is distributed as the cohort is."""

    def __init__(self, frame: SamplingFrame, data: ModelData, target: str, seed: int) -> None:
        census, separation = checked_fit(data, None, data.observed.inputs.offset)
        if separation:
            raise ValueError("The formula has separation even in the whole cohort. Merge levels.")
        self.strata, self.sizes, self.seed = frame.strata, frame.sizes, seed
        self.by_outcome = outcome_strata(data)
        self.contrast = data.basis.transform[data.encoder.coding.names.index(target)]
        self.truth = float(self.contrast @ census.params)
        order = np.concatenate(frame.members)
        self._x, self._y, self._start = take_rows(census.x, order), census.y[order], census.params
        self._offset = np.broadcast_to(data.observed.inputs.offset, len(order))[order]
        self._firsts = np.cumsum(self.sizes) - self.sizes

    def _draw(self, planned: Array, rng: np.random.Generator) -> _Study:
        """Sampling a resampled cohort without replacement is sampling this one with it."""
        cohort = np.maximum(rng.multinomial(len(self._y), self.sizes / len(self._y)), 1)
        sampled = np.where(planned == self.sizes, cohort, np.minimum(planned, cohort))
        cells = np.repeat(np.arange(len(cohort)), sampled)
        within = (rng.random(len(cells)) * self.sizes[cells]).astype(np.intp)
        return _Study(self._firsts[cells] + within, cells, cohort, sampled)

    def _fit(self, rows: Array, weights: Array | None = None, shift: Array | float = 0.0) -> GLMFit:
        x, offset = take_rows(self._x, rows), self._offset[rows] + shift
        fit = fit_glm(x, self._y[rows], weights, offset=offset, start=self._start, tolerance=1e-4)
        if np.abs(fit.eta).max() > 8:  # only then can there be separation, which needs a full fit
            fit = fit_glm(x, fit.y, weights, offset=offset, start=fit.params)
            if find_separation(fit):
                raise FitError("There is separation.")
        if not fit.converged or np.vdot(fit.bread, fit.information) < len(self._start) - 0.5:
            raise FitError("A coefficient is not determined.")
        return fit

    def _weighted(self, study: _Study) -> tuple[float, float]:
        fit = self._fit(study.rows, (study.cohort / study.sampled)[study.cells])
        z = fit.x @ (fit.bread @ self.contrast) * fit.moments.score
        scheme = Stratified(self.strata, study.cells, fit.weights, study.cohort)
        return self.contrast @ fit.params, scheme.variance(z[:, None]).total[0, 0]

    def _with_offsets(self, study: _Study, method: str) -> tuple[Array, Array]:
        split = self.by_outcome
        assert split
        weights, strata = study.cohort / study.sampled, split.of_cell[study.cells]
        shifts = prior_shifts(split.is_case, weights, split.of_cell, len(split.strata))[0]
        fit, cohort = self._fit(study.rows, None, -shifts[strata]), split.arranged(study.cohort)
        if method == "prior":
            sampled = split.arranged(study.sampled)
            table = OutcomeTable(strata, cohort, sampled, sampled, sampled)
            return fit.params, prior_covariance(fit, table, "empirical")
        likelihood = ProfileLikelihood(fit.x, fit.y, self._offset[study.rows], strata, cohort)
        best = maximise(likelihood, fit.params)
        return best.params, invert(best.information)

    def _estimate(self, candidate: Candidate, rng: np.random.Generator) -> tuple[float, float]:
        if candidate.planned is None:
            fit = self._fit(rng.integers(len(self._y), size=candidate.size))
            params, covariance = fit.params, fit.bread
        elif candidate.method == "weighted":
            return self._weighted(self._draw(candidate.planned, rng))
        else:
            study = self._draw(candidate.planned, rng)
            params, covariance = self._with_offsets(study, candidate.method)
        return self.contrast @ params, self.contrast @ covariance @ self.contrast

    def run(self, task: tuple[Candidate, range]) -> Array:
        """Each repetition's estimate and variance; NaN for a failed fit."""
        candidate, repetitions = task
        rng, results = random_stream(self.seed, repetitions.start), []
        for _ in repetitions:
            try:
                results.append(self._estimate(candidate, rng))
            except FitError:
                results.append((np.nan, np.nan))
        return np.array(results)
