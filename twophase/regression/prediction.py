"""A regression's predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.display.summary import Summary, Tabular
from twophase.estimators.families import Logistic
from twophase.estimators.linear import Basis
from twophase.fitting.data import ModelMatrix
from twophase.inference.intervals import interval
from twophase.regression.estimator import Solution


@dataclass(frozen=True)
class Linear:
    """Predicts from the coefficients of a model matrix's own columns."""

    family: Logistic
    params: Array

    @classmethod
    def of(cls, solution: Solution, basis: Basis) -> "Linear":
        params = solution.params if solution.risk_params is None else solution.risk_params
        return cls(solution.glm.family, basis.transform @ params)

    def eta(self, matrix: ModelMatrix) -> Array:
        return matrix.x @ self.params + matrix.offset

    def predict(self, matrix: ModelMatrix) -> Array:
        return self.family.predicted(self.eta(matrix))


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Tabular):
    """The result of `get_prediction`.

    Attributes
    ----------
    predicted_mean, se_mean : Series
    """

    family: Logistic
    eta: Array
    se_eta: Array
    df: Array
    index: pd.Index

    @property
    def predicted_mean(self) -> pd.Series:
        return pd.Series(self.family.predicted(self.eta), self.index)

    @property
    def se_mean(self) -> pd.Series:
        return pd.Series(np.abs(self.family.slope(self.eta)) * self.se_eta, self.index)

    predicted, se = predicted_mean, se_mean

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Confidence limits, as an array with a row for each prediction."""
        limits = self.family.within_range(interval(self.eta, self.se_eta, self.df, alpha), self.eta)
        return np.sort(self.family.predicted(limits), axis=1)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """`mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`."""
        values = np.column_stack([self.predicted_mean, self.se_mean, self.conf_int(alpha)])
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        return pd.DataFrame(values, self.index, names)

    summary_frame = to_frame

    def summary(self) -> Summary:
        """The predictions with 95% limits."""
        return Summary("Predictions", self.to_frame())
