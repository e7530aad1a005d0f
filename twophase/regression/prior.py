"""Prior correction of logistic regression."""

from twophase.checks import OptionError, choose
from twophase.fitting.model import Model
from twophase.regression.bias import require_logistic, with_bias_correction
from twophase.regression.estimator import Estimator
from twophase.regression.kinds import LikelihoodResults, PriorResults
from twophase.regression.offsets import GroupOffsets, StratumOffsets
from twophase.regression.outcome_strata import (
    is_selected_on_predictors,
    outcome_strata,
    refuse_clusters,
    refuse_undefined,
)
from twophase.regression.procedure import Regression


def prior_regression(
    model: Model, bias: str | None = None, cov_type: str | None = None
) -> Regression:
    if choose("cov_type", cov_type, (None, "model", "empirical")) is None:
        cov_type = "model" if bias == "firth" else "empirical"
    if bias == "firth" and cov_type == "empirical":
        raise OptionError("bias='firth' needs cov_type='model': a sandwich fails under separation.")
    require_logistic(model.family, "Prior correction of a GLM")
    refuse_undefined(model, "prior")
    if cov_type == "model":
        refuse_clusters(model, "bias='firth'" if bias == "firth" else "cov_type='model'")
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
