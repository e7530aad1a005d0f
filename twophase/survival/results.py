"""A fitted Cox model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, lists_options
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.model import Model, Procedure
from twophase.fitting.results import Results
from twophase.fitting.standardised import Scenario, Standardization
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised, stacked, weighted_mean
from twophase.parallel import Workers
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.prediction import Prediction
from twophase.regression.ratios import OddsRatioResults
from twophase.survival.estimator import AT_LEAST_ONE, Cox, CoxSolution
from twophase.survival.model import SurvivalModel
from twophase.survival.proportionality import ProportionalityTest, check_proportionality
from twophase.survival.risks import RiskModel, Risks


class CoxResults(Standardization, CoefficientResults):
    """A Cox model. It has the tests and tables of `WeightedResults`, with hazard ratios."""

    model: SurvivalModel
    estimator: Cox
    solution: CoxSolution
    ratio_name = "hazard ratio"
    _separation_remedy = "A level may have no event. Merge levels, or drop the term."

    def __init__(self, model: Model, estimator: Cox, solution: CoxSolution) -> None:
        Results.__init__(self, model, self)
        self._add_coefficients(estimator, solution)
        self._facts.append(("Ties", estimator.ties.title()))
        if self.model.follow_up.has_competing:
            self._notes.append(
                "Hazard ratios are cause-specific. Risks allow for the competing events."
            )

    @cached_property
    def _risk_model(self) -> RiskModel:
        self.model.require_rows()
        return RiskModel(self.estimator, self.model.data, self.model.baselines)

    @cached_property
    def _risks(self) -> Risks:
        return self._risk_model.risks

    def _require_design_variance(self) -> None:
        self.model.require_rows()
        if not self.use_t:
            raise OptionError("This needs the design's variance. Use method='weighted'.")

    def _rows(self, frame: Any) -> Any:
        if frame is None and self.model.data.owners is not None:
            raise ValueError("People have several rows here. Pass a frame with the values to hold.")
        return frame

    @lists_options
    def predict(self, frame: Any = None, *, time: float | None = None) -> pd.Series:
        """Each row's absolute risk by `time`, from the time scale's origin.

        Returns
        -------
        Series
            On the frame's index; NaN where a predictor is missing.
        """
        return self._predicted(self._risks.at(time).predict, self._rows(frame))

    @lists_options
    def get_prediction(self, frame: Any = None, *, time: float | None = None) -> Prediction:
        """Those risks, with intervals on the scale of the log cumulative hazard."""
        self._require_design_variance()
        risks = self._risks.at(time)
        matrix, complete, index = self.model.read_new(self._rows(frame))
        eta, errors, df = np.full((3, len(index)), np.nan)
        if complete.any():
            eta[complete] = AT_LEAST_ONE.link(risks.predict(matrix))
            spread = self._of_each_row if len(risks.hazards) > 1 else self._of_log_hazard
            errors[complete], df[complete] = spread(risks, matrix)
        return Prediction(AT_LEAST_ONE, eta, errors, df, index)

    def _of_log_hazard(self, risks: Risks, matrix: ModelMatrix) -> Array:
        """It is linear in the coefficients and in the log of the baseline's."""
        model, domain, (hazard,) = self._risk_model, self.model.domain, risks.hazards
        (x, baselines), found = risks.read(matrix), np.full((2, len(matrix)), np.nan)
        influences, separation = model.coefficient_influences(domain), model.solutions[0].separation
        for baseline in np.unique(baselines).tolist():
            slots, rows = hazard.slots(baseline, risks.time or 0), baselines == baseline
            if slots.any() and not separation:
                level = model.influence(
                    [(slots / hazard.steps[slots].sum(), 0 * hazard.params)], influences
                )
                covariance = domain.covariance(stacked([level, influences[0]]), x.shape[1])
                contrasts = np.column_stack([np.ones(rows.sum()), x[rows]])
                found[0, rows], found[1, rows] = (
                    covariance.errors(contrasts),
                    covariance.df(contrasts),
                )
        return found

    def _of_each_row(self, risks: Risks, matrix: ModelMatrix) -> Array:
        model, domain, found = (
            self._risk_model,
            self.model.domain,
            np.full((2, len(matrix)), np.nan),
        )
        influences = model.coefficient_influences(domain)
        for row in range(len(matrix)):
            (risk,), slopes = risks.with_slopes(matrix.take(np.array([row])), np.ones(1))
            if risk > 0 and not self.separated:
                estimate = domain.estimate(
                    Linearised(risk, model.influence(slopes, influences)), self.df_model
                )
                found[:, row] = (
                    estimate.se / AT_LEAST_ONE.slope(AT_LEAST_ONE.link(risk)),
                    estimate.df,
                )
        return found

    def _averaged(
        self, scenarios: Sequence[Scenario], time: float | None, notes: list[str]
    ) -> list[Estimate]:
        self._require_design_variance()
        model, data, risks = self.model, self.model.data, self._risks.at(time)
        if data.owners is not None or self.separated:
            raise ValueError("Standardising needs one row for each person, and no separation.")
        influences, levels = self._risk_model.coefficient_influences(model.domain), []
        for changes, among in scenarios:
            matrix, weights = (
                ModelMatrix.of(data.encoder, data.columns | changes, len(data)),
                data.weights * among,
            )
            each, slopes = risks.with_slopes(matrix, weights / weights.sum())
            mean = weighted_mean(each, weights)
            influence = Influence(mean.influence.values * among) + self._risk_model.influence(
                slopes, influences
            )
            levels.append(Linearised(mean.estimate, influence, "logit"))
        notes.append(f"Risks are by time {time:g}.")
        return [model.domain.estimate(each, len(model.exog_names)) for each in levels]

    def check_model(self) -> ProportionalityTest:
        """Test that each hazard ratio is constant over time. The result has a `plot`."""
        self._require_design_variance()
        return check_proportionality(self.model, self.solution)

    def importance(self, **options: Any) -> NoReturn:
        """Not for a time to event."""
        raise ValueError("A Cox model has no importance. Use wald_test_terms(), or compare().")

    def _drop_rows(self) -> None:
        vars(self)["_risks"] = self._risks
        del self._risk_model
        super()._drop_rows()


class NestedResults(OddsRatioResults):
    """A conditional fit to nested case-control sets. It is as `OddsRatioResults`, for hazards."""

    ratio_name = "hazard ratio"

    def predict(self, frame: Any = None, **options: Any) -> NoReturn:
        """Risks need the weighted fit, so this says how to get it."""
        raise ValueError(
            "A conditional fit has no baseline hazard. For risks, use method='weighted'."
        )

    get_prediction = standardize = check_model = predict


class CoxRegression(Procedure):
    """`time` is the horizon of the risks that folds predict."""

    description = "Cox proportional hazards"

    def __init__(self, estimator: Cox, model: SurvivalModel, time: float | None = None) -> None:
        self.estimator, self.baselines, self.time = estimator, model.baselines, time

    def fit(self, model: Model) -> CoxResults:
        return CoxResults(model, self.estimator, self.estimator.checked_solution(model))

    def train(self, data: ModelData, seed: int, workers: Workers) -> Risks:
        return replace(RiskModel(self.estimator, data, self.baselines).risks, time=self.time)
