"""Prior correction of logistic regression."""

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, choose
from twophase.design.domain import Domain
from twophase.estimators.prior import OutcomeTable, prior_covariance
from twophase.fitting.data import ModelData
from twophase.fitting.grouping import Grouping
from twophase.fitting.model import Model
from twophase.regression.bias import require_logistic, with_bias_correction
from twophase.regression.estimator import Estimator, Solution, Unweighted
from twophase.regression.kinds import LikelihoodResults, PriorResults
from twophase.regression.outcome_strata import (
    is_selected_on_predictors,
    outcome_strata,
    refuse_undefined,
)
from twophase.regression.procedure import Regression


class StratumOffsets(Estimator):
    """Breslow and Cain's pseudo-likelihood, for a sample that was drawn on the outcome."""

    def __init__(self, table: OutcomeTable, cov_type: str = "empirical") -> None:
        super().__init__()
        self.table, self.cov_type = table, cov_type

    def weighting(self, data: ModelData) -> tuple[Array | None, Array | float]:
        return None, self.table.offsets(data.cells, data.weights)

    def covariance(self, solution: Solution, domain: Domain) -> Array:
        domain.require_variance()
        return prior_covariance(solution.glm, self.table, domain.cells, self.cov_type)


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

    def covariance(self, solution: Solution, domain: Domain) -> Array:
        kind = Unweighted if self.cov_type == "model" else Estimator
        return kind().covariance(solution, domain)


def prior_regression(
    model: Model, bias: str | None = None, cov_type: str | None = None
) -> Regression:
    if choose("cov_type", cov_type, (None, "model", "empirical")) is None:
        cov_type = "model" if bias == "firth" else "empirical"
    if bias == "firth" and cov_type == "empirical":
        raise OptionError("bias='firth' needs cov_type='model': a sandwich fails under separation.")
    require_logistic(model.family, "Prior correction of a GLM")
    refuse_undefined(model, "prior")
    estimator = _offsets(model, str(cov_type))
    if (bias or cov_type == "model") and estimator.weighting(model.data)[0] is not None:
        raise OptionError(
            "bias= and cov_type='model' need an unweighted fit, but here weights remain, as "
            "they vary among rows of one stratum and outcome. Leave them out."
        )
    results = LikelihoodResults if bias == "firth" else PriorResults
    return Regression(with_bias_correction(estimator, bias), results)


def _offsets(model: Model, cov_type: str) -> Estimator:
    split = outcome_strata(model)
    if split is None:
        return GroupOffsets(cov_type, is_selected_on_predictors(model))
    if (lacks_class := split.table.lacks_class).any():
        raise ValueError(
            f"The stratum {split.strata.labels(lacks_class)} has no cases or no controls in the "
            "cohort, so it has no offset. Use method='weighted' or 'ml'."
        )
    estimator = StratumOffsets(split.table, cov_type)
    estimator.notes = split.notes
    return estimator
