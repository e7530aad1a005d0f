"""Simulated studies of a time to event: stratified, case-cohort and nested samples."""

from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array, group_means
from twophase.checks import FitError
from twophase.design.domain import Domain
from twophase.design.schemes.risk_set import Eligibility
from twophase.design.schemes.scheme import Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.fitting.data import ModelData
from twophase.planning.controls import risk_set_controls
from twophase.planning.simulation import Candidate, Simulation
from twophase.regression.estimator import Estimator
from twophase.regression.ratios import Conditional
from twophase.survival.estimator import Cox, UnweightedCox

CASE_COHORT, NESTED = "case-cohort", "nested"


class CoxSimulation(Simulation):
    """Case-cohort and nested samples take every case, and measure about as many people."""

    def _census_estimator(self) -> Estimator:
        return UnweightedCox()

    def of_all_cases(self, sizes: list[int]) -> list[Candidate]:
        """For the sizes that leave room for controls."""
        sizes = [size for size in sizes if size >= 1.2 * self._cohort.y.sum()]
        kinds = (CASE_COHORT, "weighted"), (NESTED, "conditional")
        return [Candidate(name, method, size) for name, method in kinds for size in sizes]

    def _data(self, rows: Array, **sampling: Any) -> ModelData:
        cohort, ones = self._cohort, np.ones(len(rows))
        assert cohort.follow_up
        fields: dict[str, Any] = {
            "y": cohort.y[rows],
            "weights": ones,
            "counts": ones,
            "follow_up": cohort.follow_up[rows],
        }
        return replace(cohort, **vars(cohort.take(rows)) | fields | sampling)

    def _fitted(self, estimator: Estimator, data: ModelData, domain: Any) -> list[float]:
        if not data.y.any() or np.linalg.matrix_rank(data.x - data.x[0]) < data.x.shape[1]:
            raise FitError("The sample has no event, or lacks a level.")
        solution = estimator.solve(data)
        if solution.separation:
            raise FitError("A coefficient has no finite estimate.")
        return self._row(estimator, solution, domain)

    def _estimate(self, estimator: Estimator, domain: Domain) -> list[float]:
        data = self._data(domain.rows, weights=domain.weights, cells=domain.cells)
        return self._fitted(Cox() if estimator.use_t else UnweightedCox(), data, domain)

    def _one_study(self, candidate: Candidate, rng: np.random.Generator) -> list[float]:
        if candidate.allocation not in (CASE_COHORT, NESTED) or candidate.planned is not None:
            return super()._one_study(candidate, rng)
        cohort = rng.integers(len(self._cohort), size=len(self._cohort))
        is_case = self._cohort.y[cohort] == 1
        if candidate.allocation == NESTED:
            return self._nested(cohort, int(is_case.sum()), candidate.size, rng)
        others = cohort[~is_case][: max(candidate.size - int(is_case.sum()), 2)]
        rows, strata = np.r_[others, cohort[is_case]], self._cohort.strata
        cells, fractions = (
            self._cohort.y[rows].astype(np.intp),
            np.array([len(others) / (~is_case).sum(), 1]),
        )
        two = replace(strata, variables=(), levels=(), keys=np.empty((2, 0), dtype=np.intp))
        draw = StratifiedDraw(two, cells, 1 / fractions[cells], fractions, np.ones(len(rows)))
        return self._estimate(
            Cox(), Domain(Scheme(draw, small_sample=self.small_sample), two, rows, slice(None))
        )

    def _nested(
        self, cohort: Array, cases: int, size: int, rng: np.random.Generator
    ) -> list[float]:
        """A control who is drawn twice, or is a case, costs nothing more."""
        assert self._cohort.follow_up
        eligibility, others = Eligibility(self._cohort.follow_up[cohort]), len(cohort) - cases
        draws = -len(cohort) * np.log1p(-min(max(size - cases, 1) / others, 0.99))
        wanted = (draws / cases + rng.random(cases)).astype(np.intp)
        controls, drawn_for = risk_set_controls(eligibility, wanted, rng)
        sets, rows = np.r_[np.arange(cases), drawn_for], cohort[np.r_[eligibility.cases, controls]]
        data = self._data(rows, y=1.0 * (np.arange(len(rows)) < cases))
        centred = data.x - group_means(data.x, sets, cases, data.counts)[sets]
        return self._fitted(Conditional(sets, None), replace(data, x=centred), None)
