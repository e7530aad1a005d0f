"""Fit a regression estimator, to the whole sample or to a fold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from twophase.checks import OptionError
from twophase.estimators.linear import Basis
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model, Procedure
from twophase.fitting.results import Results
from twophase.parallel import Workers
from twophase.regression.bias import with_bias_correction
from twophase.regression.estimator import Estimator, Unweighted
from twophase.regression.kinds import FirthResults, WeightedResults
from twophase.regression.prediction import Linear
from twophase.regression.results import RegressionResults


class Regression(Procedure):
    def __init__(self, estimator: Estimator, results: Callable[..., Results]) -> None:
        self.estimator, self.results = estimator, results
        self.description = estimator.family.description

    def fit(self, model: Model) -> Results:
        return self.results(model, self.estimator, self.estimator.checked_solution(model))

    def train(self, data: ModelData, seed: int, workers: Workers) -> Linear:
        """In a fold, aliased or separated columns are no error."""
        basis = Basis.of(data.x)
        return Linear.of(self.estimator.solve(replace(data, x=basis.x)), basis)


def weighted_regression(model: Model, bias: str | None = None) -> Regression:
    if bias == "firth":
        raise OptionError(
            "bias='firth' is not defined with weights, as the penalty would depend on their "
            "scale. Use it with method='prior'."
        )
    estimator = with_bias_correction(Estimator(model.family), bias)
    weights, y = model.data.weights, model.data.y
    if bias and any(np.ptp(w) > 1e-9 * w[0] for w in (weights[y == 0], weights[y == 1])):
        raise OptionError(
            "With weights, bias='king-zeng' is defined only for one weight for cases and "
            "one for controls, and this design has more. Use it with method='prior'."
        )
    return Regression(estimator, WeightedResults)


def uncorrected_regression(model: Model, bias: str | None = None) -> Regression:
    estimator = with_bias_correction(Unweighted(model.family), bias)
    return Regression(estimator, FirthResults if bias == "firth" else RegressionResults)
