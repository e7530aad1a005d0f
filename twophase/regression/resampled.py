"""A GLM under a resampling correction. Each aims at the weighted fit, and has its variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.design.domain import Domain
from twophase.fitting.data import ModelMatrix
from twophase.fitting.folds import Predictor
from twophase.fitting.model import Model
from twophase.inference.covariance import Covariance
from twophase.parallel import Workers
from twophase.prediction.ensemble import Ensemble
from twophase.prediction.learners.glm import LinearMember
from twophase.prediction.resampled import ResampledLearner
from twophase.prediction.resampling.corrections import Oversampling
from twophase.prediction.results import EnsembleResults, SyntheticResults
from twophase.regression.estimator import Estimator, Solution
from twophase.regression.results import RegressionResults


class _WithoutIntervals(Estimator):
    cov_type = ""
    notes = (
        "No standard errors are shown: interpolation shrinks the features' spread, which "
        "biases the coefficients. Use method='weighted' for inference.",
    )

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        return Covariance(np.full_like(solution.glm.bread, np.nan), np.nan)


class ResampledResults(RegressionResults, EnsembleResults):
    """A GLM fitted by "oversampling", "bagging" or "costing"."""

    def __init__(self, model: Model, predictor: Predictor, ensemble: Ensemble, *text: Any) -> None:
        EnsembleResults.__init__(self, model, predictor, ensemble, *text)
        correction = ensemble.correction
        estimator = (_WithoutIntervals if correction.shrinks_spread else Estimator)(model.family)
        solution = estimator.checked_solution(model, correction.weights)
        if correction.makes_rows:
            bags = [each.params for each in ensemble.members if isinstance(each, LinearMember)]
            solution = replace(solution, params=np.mean(bags, axis=0))
            if correction.is_bagged and len(bags) < 20:
                self._notes.append(
                    "With under 20 bags, the coefficients carry noise from the draws."
                )
        elif correction.is_bagged:
            # A mean over small bags would carry their noise, their bias and any separation.
            self._notes.append(
                "Coefficients are the weighted fit's, which are the limit of the pooled bags' as "
                "bags are added. Risks are the bags' average."
            )
        self._add_coefficients(estimator, solution)

    def _eta(self, matrix: ModelMatrix) -> Array:
        return self.model.family.link(self.predictor.predict(matrix))


class SyntheticRegressionResults(ResampledResults, SyntheticResults):
    """A GLM fitted by "smote", "stochastic" or "parametric"."""


class ResampledGLM(ResampledLearner):
    def _recalibrated(self, ensemble: Ensemble, seed: int, workers: Workers) -> Predictor:
        if self.correction is Oversampling:  # this is the weighted fit, whose mean risk is right
            return ensemble
        return super()._recalibrated(ensemble, seed, workers)

    def fit(self, model: Model) -> EnsembleResults:
        model.basis  # noqa: B018  (refuses collinear terms before any bag is fitted)
        return super().fit(model)

    def _results(self, model: Model, predictor: Predictor, ensemble: Ensemble, *text: Any) -> Any:
        kind = SyntheticRegressionResults if self.correction.makes_rows else ResampledResults
        return kind(model, predictor, ensemble, *text)
