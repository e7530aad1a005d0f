"""Test the model that prior correction and maximum likelihood rely on.

The weighted fit's score is the prior-corrected one's times k = w1 (1 - p) + w0 p. So the fits
differ if the residuals go with x k, and this is the score test of that, on the steadier x log k.
"""

from dataclasses import dataclass, replace

import numpy as np

from twophase.arrays import Array, cross_product
from twophase.design.redrawing import outcome_groups, weights_by_outcome
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import GLMFit, fit_glm
from twophase.estimators.linear import whitener
from twophase.estimators.prior import OutcomeTable, prior_covariance
from twophase.estimators.separation import find_separation
from twophase.fitting.model import Model
from twophase.inference.influence import Influence
from twophase.inference.joint_test import Test
from twophase.regression.offsets import GroupOffsets, StratumOffsets
from twophase.regression.outcome_strata import is_selected_on_predictors, outcome_strata

_TITLE = "Model check"
_DRAWS, _SIMULATED_ROWS = 1999, 1000
# The design fixes the residuals' sum in some directions, and little but noise is left there.
_LEAST_SHARE = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class SimulatedTest(Test):
    """A test whose p-value comes from outcomes drawn under the fitted model."""

    simulated_pvalue: float = 1.0

    @property
    def pvalue(self) -> float:
        return self.simulated_pvalue


def _prior_corrected_fit(model: Model, table: OutcomeTable | None) -> GLMFit:
    """Rows whose outcome was certain say nothing about the model, and get no weight."""
    data = model.data
    if table is None:
        weights, shift = GroupOffsets("model", is_selected_on_predictors(model)).weighting(data)
    else:
        shift = StratumOffsets(table).weighting(data)[1]
        weights = np.where(table.lacks_class[table.strata[data.cells]], 0.0, 1.0)
    fit = fit_glm(model.basis.x, data.y, weights, data.offset + shift)
    separation = find_separation(fit)
    return replace(fit, weights=np.where(separation.rows, 0, fit.weights)) if separation else fit


def _has_fine_strata(model: Model) -> bool:
    """Then the errors of the strata's weights and offsets go together, and add up to a bias."""
    strata = np.unique(outcome_groups(model.domain, model.data.y.astype(np.intp))[0])
    return len(strata) > max(np.sqrt(len(model.data)) / 2, 2)


def _test_columns(model: Model, fit: GLMFit) -> Array:
    """x log k less its projection on x, with unit information."""
    y, information = fit.y.astype(np.intp), fit.weights * fit.moments.information
    groups = outcome_groups(model.domain, y)[0]
    weights = weights_by_outcome(model.data.weights, model.data.counts, groups, y, True)
    if _has_fine_strata(model):
        weights = np.array([[model.data.weights[y == value].mean()] for value in (0, 1)])
    risk = LOGISTIC.mean(fit.x @ fit.params + model.data.offset)
    x = fit.x @ whitener(fit.information)
    columns = x * np.log(weights[1] * (1 - risk) + weights[0] * risk)[:, None]
    columns -= x @ ((x.T * information) @ columns)
    sizes, axes = np.linalg.eigh(cross_product(columns, information))
    return columns @ (axes[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8]))


def _simulated_test(fit: GLMFit, columns: Array, variance: Array) -> Test:
    """The statistic is referred to its spread when outcomes are drawn from the fit."""
    shares, axes = np.linalg.eigh(variance)
    kept = shares > _LEAST_SHARE
    columns, (chances, residuals, information) = columns @ axes[:, kept], fit.moments
    columns *= fit.weights[:, None]
    statistic = float(np.sum((residuals @ columns) ** 2 / shares[kept]))
    # Only the rows with the most extreme values are drawn. The others' sum is normal.
    order = np.argsort(-np.einsum("ij,ij->i", columns, columns).round(12), kind="stable")
    extreme, rest = order[:_SIMULATED_ROWS], order[_SIMULATED_ROWS:]
    rng = np.random.default_rng(0)  # so that the test is repeatable
    outcomes = rng.random((_DRAWS, len(extreme))) < chances[extreme]
    scores = (outcomes - chances[extreme]) @ columns[extreme]
    sizes, axes = np.linalg.eigh(cross_product(columns[rest], information[rest]))
    scores += rng.standard_normal(scores.shape) * np.sqrt(np.maximum(sizes, 0)) @ axes.T
    as_large = np.count_nonzero((scores**2).sum(axis=1) >= statistic - 1e-9)
    pvalue = (1 + as_large) / (1 + _DRAWS)
    return SimulatedTest(_TITLE, statistic, int(kept.sum()), simulated_pvalue=pvalue)


def _score_test(model: Model) -> Test:
    split = outcome_strata(model)
    fit = _prior_corrected_fit(model, split.table if split else None)
    columns, domain = _test_columns(model, fit), model.domain
    if not columns.size:
        return Test(_TITLE, 0.0, 0)
    if split and domain.units is None:
        on_columns = replace(fit, x=columns * fit.weights[:, None])
        variance = prior_covariance(on_columns, split.table, domain.cells, domain.counts, "model")
        return _simulated_test(fit, columns, variance)
    if np.isin(fit.weights, (0, 1)).all() and domain.units is None:
        return _simulated_test(fit, columns, np.eye(columns.shape[1]))
    # Weights remain, and tell of the outcome beyond the fit, so only the design's variance holds.
    scores = columns * (fit.weights * fit.moments.score)[:, None]
    covariance = domain.covariance(Influence(scores / domain.weights[:, None]), len(fit.params))
    return Test.wald(_TITLE, scores.sum(axis=0), np.eye(columns.shape[1]), covariance)


class ModelCheck:
    """For the results of an estimator that relies on its model."""

    model: Model

    def check_model(self) -> Test:
        """Test the logistic model, in the ways that would part this fit from the weighted one.

        If it is rejected, only the weighted fit still estimates what the whole cohort would have
        given. The p-value is simulated, and is never below 0.0005.

        Returns
        -------
        Test
        """
        self.model.require_rows()
        model = self.model.by_person
        test = _score_test(model)
        note = (
            "A small p-value says that the model is wrong or omits a stratum variable. Then report "
            "the weighted fit, or extend the formula."
        )
        if _has_fine_strata(model):
            note += " The strata are too many for their size to test their own part in the model."
        if not test.df_num:
            note = "The formula fits all that could be tested, so there is nothing to test."
        return replace(test, facts=[("Formula", self.model.formula)], notes=[note])
