"""Logistic regression with offsets in place of the weights."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array
from twophase.design.domain import Domain
from twophase.estimators.prior import OutcomeTable, prior_covariance
from twophase.fitting.data import ModelData
from twophase.fitting.grouping import Grouping
from twophase.inference.covariance import Covariance
from twophase.regression.estimator import Estimator, Solution, model_based


class StratumOffsets(Estimator):
    """Breslow and Cain's pseudo-likelihood, for a sample that was drawn on the outcome."""

    def __init__(self, table: OutcomeTable, cov_type: str = "empirical") -> None:
        super().__init__()
        self.table, self.cov_type = table, cov_type

    def weighting(self, data: ModelData) -> tuple[Array | None, Array | float]:
        return None, self.table.offsets(data.cells, data.weights)

    def _bias(self, solution: Solution, domain: Domain) -> Array:
        """The logarithm of a count N is low by 1/(2N), which adds up over many small strata."""
        table, glm = self.table, solution.glm
        shifts = table.arranged(table.fractions / table.sampled / 2) @ [1, -1]
        slopes = glm.weights * glm.moments.information * shifts[table.strata[domain.cells]]
        return glm.bread @ (slopes @ glm.x)

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        if (
            domain.scheme.small_sample or domain.units is not None
        ) and self.cov_type == "empirical":
            covariance, bias = super().covariance(solution, domain), self._bias(solution, domain)
            return replace(covariance, matrix=covariance.matrix + np.outer(bias, bias))
        matrix = prior_covariance(
            solution.glm, self.table, domain.cells, domain.counts, self.cov_type
        )
        return model_based(matrix, domain)


class GroupOffsets(Estimator):
    """For any other design: the weights that offsets cannot replace stay."""

    def __init__(self, cov_type: str, is_selected_on_predictors: bool) -> None:
        super().__init__()
        self.cov_type, self.is_selected_on_predictors = cov_type, is_selected_on_predictors

    def weighting(self, data: ModelData) -> tuple[Array | None, Array | float]:
        if self.is_selected_on_predictors:
            return None, 0.0
        grouping = Grouping(data)
        is_flat = np.allclose(grouping.weights, 1, rtol=1e-9, atol=0)
        return None if is_flat else grouping.weights, -grouping.shifts[grouping.groups]

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        if self.cov_type == "empirical":
            return super().covariance(solution, domain)
        return model_based(solution.glm.bread, domain)
