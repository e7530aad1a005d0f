"""What the uncorrected and the prior-corrected fit share, and the uncorrected one itself."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import choose
from twophase.design.base import Design
from twophase.estimators.glm import GLMFit
from twophase.models.base import Model, Predictor
from twophase.models.ensemble import Ensemble, fit_ensemble
from twophase.models.regression import (
    Linear,
    Regression,
    checked_fit,
    firth_profile,
    model_covariance,
    moved,
    refit_intercept,
    train_glm,
    with_king_zeng,
)
from twophase.models.regression_results import RegressionResults
from twophase.models.results import Results, ensemble_text
from twophase.parallel import Workers
from twophase.resampling.corrections import AsSampled
from twophase.resampling.training import Observed

_FIRTH = (
    "Coefficients have Firth's penalty; p-values and limits are from its profile likelihood. "
    "Risks use a refitted intercept, as the penalty pulls them towards one half."
)


class Unweighted(Model):
    """A fit without the design's weights, for which both small-sample corrections are defined."""

    def __init__(
        self, formula: str, design: Design, *, bias: str | None = None, **shared: Any
    ) -> None:
        super().__init__(formula, design, **shared)
        self.bias = choose("bias", bias, (None, "king-zeng", "firth"))
        if bias:
            self._require_logistic(f"bias={bias!r}")

    @abstractmethod
    def _regression(self, fit: GLMFit) -> Regression: ...

    def _fit_glm(
        self, weights: Array | None, shift: Array | float, **text: Any
    ) -> RegressionResults:
        data = self.data
        offset = data.observed.inputs.offset + shift
        fit, separation = checked_fit(data, weights, offset)
        if self.bias == "firth":
            profile = firth_profile(fit, offset)
            fit = moved(fit, profile.best.params, offset)
            regression = replace(
                self._regression(fit), profile=profile, use_t=False, notes=(_FIRTH,)
            )
            risks = Linear(
                data.family, data.basis.transform, refit_intercept(fit, offset, fit.params)
            )
            return RegressionResults(self, regression, risks, **text)
        regression = replace(self._regression(fit), separation=separation)
        if self.bias:
            regression = with_king_zeng(regression, fit, data)
        return RegressionResults(self, regression, **text)


class Uncorrected(Unweighted):
    """Any learner on the sample as it is: the baseline. Its risks are not the population's.

    Parameters
    ----------
    formula, design, **shared
        See `Model`.
    bias : {None, "king-zeng", "firth"}
        For logistic regression: correct small-sample bias, which is not selection bias.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy", subset="sampled")
    >>> print(round(tp.Uncorrected("leprosy ~ scar", d).fit().predict().mean(), 3))
    0.5
    """

    method = "none"
    title = "no correction (uncorrected baseline)"
    assumption = "a simple random sample; otherwise results describe the sample, not the population"

    def _regression(self, fit: GLMFit) -> Regression:
        return Regression(fit.params, partial(model_covariance, fit), use_t=False)

    def _ensemble(self, observed: Observed, seed: int, workers: Workers) -> Ensemble:
        correction = AsSampled(observed, np.ones(len(observed)))
        return fit_ensemble(correction, self.learner, self.n_estimators, seed, workers)

    def fit(self) -> Results:
        """Fit the model."""
        observed = self.data.observed
        if not self.is_glm:
            ensemble = self._ensemble(observed, self.seed, self.workers)
            return Results(self, ensemble, **ensemble_text(self, ensemble))
        return self._fit_glm(None, 0.0, facts=[("Covariance type", "nonrobust")])

    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        if self.is_glm:
            return train_glm(observed, self.data.family, None, 0.0, self.bias)
        return self._ensemble(observed, seed, workers)
