"""What every fitted regression can do."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, counted, lists_options, warn
from twophase.estimators.linear import row_variances
from twophase.estimators.rare_events import king_zeng_risk
from twophase.fitting.data import ModelMatrix
from twophase.fitting.model import Model
from twophase.fitting.results import Results
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.estimator import Estimator, Solution
from twophase.regression.prediction import Linear, Prediction


class RegressionResults(CoefficientResults):
    """A fitted GLM, whose coefficients give risks or means."""

    def __init__(self, model: Model, estimator: Estimator, solution: Solution) -> None:
        Results.__init__(self, model, Linear.of(solution, model.basis))
        self._add_coefficients(estimator, solution)

    def _add_coefficients(self, estimator: Estimator, solution: Solution) -> None:
        self.ratio_name, self._linear = (
            _ratio_name(self.model),
            Linear.of(solution, self.model.basis),
        )
        super()._add_coefficients(estimator, solution)

    @lists_options
    def predict(
        self,
        frame: Any = None,
        *,
        correction: str | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.Series:
        """The population risk, or mean, of each row.

        Parameters
        ----------
        frame : DataFrame, optional
            By default, the rows that were fitted.
        correction : {None, "king-zeng"}
            For logistic regression: average the risk over the coefficients' uncertainty.
        offset, exposure : array, optional
            If the model got them as arrays.

        Returns
        -------
        Series
            On the frame's index; NaN where a predictor is missing.
        """
        choose("correction", correction, (None, "king-zeng"))
        predict = self._king_zeng_risks if correction else self.predictor.predict

        def checked(matrix: ModelMatrix) -> Array:
            if self.ratio_name == "risk ratio":
                self._warn_past_one(self.model.family.mean(self._eta(matrix)))
            return predict(matrix)

        return self._predicted(checked, frame, offset=offset, exposure=exposure)

    def _king_zeng_risks(self, matrix: ModelMatrix) -> Array:
        is_plain = isinstance(self.predictor, Linear) and self.bias != "firth"
        if not (is_plain and self.model.family.is_logistic):
            raise OptionError(
                "correction='king-zeng' is defined only for logistic regression without "
                "resampling or Firth's penalty."
            )
        variance = self._errors(matrix.x @ self._transform) ** 2
        return king_zeng_risk(self.predictor.predict(matrix), variance)

    @property
    def fittedvalues(self) -> pd.Series:
        return self.predict()

    def _eta(self, matrix: ModelMatrix) -> Array:
        return self._linear.eta(matrix)

    def get_prediction(
        self, frame: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> Prediction:
        """Predicted risks, or means, with intervals built on the link's scale."""
        matrix, complete, index = self.model.read_new(frame, offset=offset, exposure=exposure)
        eta, errors, df = np.full((3, len(index)), np.nan)
        if complete.any():
            contrasts = matrix.x @ self._transform
            eta[complete], errors[complete] = self._eta(matrix), self._errors(contrasts)
            df[complete] = self._covariance.df(contrasts)
        errors[self._warn_past_one(self.model.family.mean(eta))] = np.nan
        return Prediction(self.model.family, eta, errors, df, index)

    def _warn_past_one(self, means: Array) -> Array:
        """Which of these means would be risks above 1, as a log link allows."""
        is_risk = self.ratio_name == "risk ratio"
        past = means > 1 + 1e-9 if is_risk else np.zeros(len(means), dtype=bool)
        if past.any():
            shown = "are shown as 1" if self.model.family.is_binary else "are shown as they are"
            warn(
                f"The model's risk is above 1 for {counted(int(past.sum()), 'row')}, up to "
                f"{means[past].max():.3g}, so it does not hold there. These {shown}, and have no "
                "interval. For risks, use logistic regression."
            )
        return past

    @cached_property
    def subsampling_share(self) -> pd.Series:
        """The share of each coefficient's variance that measuring the whole cohort would remove."""
        model, data = self.model, self.model.data
        if not (model.parts.has_phase_one and model.is_corrected):
            return pd.Series(np.nan, self._names)
        weighted = replace(self.solution.glm, weights=data.masses, offset=data.offset)
        census = replace(weighted.at_coefficients(self._values), directions=weighted.directions)
        phase_one = row_variances(self._transform, model.domain.phase_one(census.influence()))
        first_order = replace(model.domain, scheme=replace(model.domain.scheme, small_sample=False))
        whole = self.estimator.covariance(self.solution, first_order).errors(self._transform) ** 2
        shares = 1 - phase_one / np.where(self._infinite | (whole == 0), np.nan, whole)
        return pd.Series(shares, self._names).clip(0, 1)

    @cached_property
    def _subsampling(self) -> list[tuple[str, str]]:
        shares = self.subsampling_share.dropna()
        if len(shares):
            text = f"{shares.min():.0%} to {shares.max():.0%} of a coefficient's variance"
            return [("Subsampling", f"{text} (median {shares.median():.0%})")]
        if self.model.is_corrected and not self.model.parts.has_phase_one:
            return [("Subsampling", "100% of the variance, as there is no phase one")]
        return []


def _ratio_name(model: Model) -> str | None:
    family, data = model.family, model.data
    if family.link_name != "Log":
        return "odds ratio" if family.is_logistic else None
    if np.isin(data.y, (0, 1)).all() and not data.encoder.formula.offsets:
        return "risk ratio"
    return "rate ratio" if family.has_fixed_scale else "ratio of means"
