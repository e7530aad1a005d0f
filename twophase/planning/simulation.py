"""Simulated studies, on arrays, so that a thousand take about a second."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twophase.arrays import Array, take_rows
from twophase.checks import FitError
from twophase.design.domain import Domain
from twophase.design.schemes.scheme import Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.estimators.prior import OutcomeTable
from twophase.fitting.model import Model
from twophase.parallel import random_stream
from twophase.planning.frame import SamplingFrame
from twophase.regression.estimator import Estimator, Solution, Unweighted
from twophase.regression.likelihood import Semiparametric
from twophase.regression.offsets import StratumOffsets
from twophase.regression.outcome_strata import outcome_strata

# The estimators that need the outcome among the strata, made from a study's table of cells.
_ON_OUTCOME: dict[str, Callable[[OutcomeTable], Estimator]] = {
    "prior": StratumOffsets,
    "ml": lambda table: Semiparametric(table, table.totals),
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design and an estimator. Without `planned` numbers it is a simple random sample."""

    allocation: str
    method: str
    size: int
    planned: Array | None = None


class Simulation:
    """Studies drawn from a population that is distributed as the cohort is."""

    def __init__(
        self, frame: SamplingFrame, model: Model, target: str, seed: int, small_sample: bool
    ) -> None:
        census = self._census_estimator().checked_solution(model)
        if census.separation:
            raise ValueError("The formula has separation even in the whole cohort. Merge levels.")
        self.sizes, self.seed, self.by_outcome = frame.sizes, seed, outcome_strata(model)
        self.contrast = model.basis.transform[model.exog_names.index(target)]
        self.truth, self._start = float(self.contrast @ census.params), census.params
        self.small_sample = small_sample
        self._cohort = replace(model.data, columns={}, x=model.basis.x)
        self._order, self._firsts = (
            np.concatenate(frame.members),
            np.cumsum(self.sizes) - self.sizes,
        )

    def _census_estimator(self) -> Estimator:
        return Unweighted()

    def _draw(self, candidate: Candidate, rng: np.random.Generator) -> tuple[Estimator, Domain]:
        """Sampling a resampled cohort without replacement is sampling this one with it."""
        size, strata = len(self._cohort), self._cohort.strata
        if candidate.planned is None:
            rows = self._order[rng.integers(size, size=candidate.size)]
            cells, unlimited = self._cohort.cells[rows], np.zeros(len(strata))
            draw = StratifiedDraw(strata, cells, np.ones(len(rows)), unlimited, np.ones(len(rows)))
            return Unweighted(), Domain(Scheme(draw), strata, rows, slice(None))
        cohort, planned = np.maximum(rng.multinomial(size, self.sizes / size), 1), candidate.planned
        sampled = np.where(planned == self.sizes, cohort, np.minimum(planned, cohort))
        cells, weights = np.repeat(np.arange(len(cohort)), sampled), cohort / sampled
        within = (rng.random(len(cells)) * self.sizes[cells]).astype(np.intp)
        draw = StratifiedDraw(strata, cells, weights[cells], sampled / cohort, np.ones(len(cells)))
        scheme = Scheme(draw, small_sample=self.small_sample)
        domain = Domain(scheme, strata, self._order[self._firsts[cells] + within], slice(None))
        if self.by_outcome is None or candidate.method not in _ON_OUTCOME:
            return Estimator(), domain
        known, counts = self.by_outcome.table, (cohort, sampled / cohort, sampled, sampled)
        table = OutcomeTable(known.strata, known.is_case, weights, *counts)
        return _ON_OUTCOME[candidate.method](table), domain

    def _estimate(self, estimator: Estimator, domain: Domain) -> list[float]:
        cohort, rows = self._cohort, domain.rows
        x, y, offset = take_rows(cohort.x, rows), cohort.y[rows], cohort.offset_of(rows)
        sampling: dict[str, Any] = {
            "weights": domain.weights,
            "cells": domain.cells,
            "counts": domain.counts,
        }
        data = replace(cohort, x=x, y=y, offset=offset, **sampling)
        solution = estimator.solve(data, self._start, rough=True)
        if np.abs(solution.glm.eta).max() > 8:  # separation is possible, and needs a full fit
            solution = estimator.solve(data, solution.glm.params)
        glm = solution.glm
        is_determined = np.vdot(glm.bread, glm.information) > len(self._start) - 0.5
        if solution.separation or not (glm.converged and is_determined):
            raise FitError("A coefficient has no finite estimate.")
        return self._row(estimator, solution, domain)

    def _row(self, estimator: Estimator, solution: Solution, domain: Domain) -> list[float]:
        covariance = estimator.covariance(solution, domain)
        row = self.contrast[None]
        found = row @ solution.params, covariance.errors(row), covariance.df(row)
        return np.hstack(found).tolist()

    def _one_study(self, candidate: Candidate, rng: np.random.Generator) -> list[float]:
        return self._estimate(*self._draw(candidate, rng))

    def run(self, task: tuple[Candidate, range]) -> Array:
        """Each repetition's estimate, standard error and df; NaN for a failed fit."""
        candidate, repetitions = task
        rng, results = random_stream(self.seed, repetitions.start), []
        for _ in repetitions:
            try:
                results.append(self._one_study(candidate, rng))
            except FitError:
                results.append([np.nan] * 3)
        return np.array(results)
