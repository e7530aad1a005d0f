"""Linear contrasts and predictions, with statsmodels' names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.display.estimates import Estimates, interval, upper_tail
from twophase.display.summary import Summary, Tabular
from twophase.estimators.families import Logistic


@dataclass(frozen=True, repr=False, eq=False)
class Contrasts(Estimates):
    """The result of `t_test`.

    Attributes
    ----------
    effect, sd : array
    tvalue, statistic, pvalue : float or array
        A number for one contrast.
    """

    null: Any = 0.0

    @property
    def effect(self) -> Array:
        return self.estimate.to_numpy()

    @property
    def sd(self) -> Array:
        return self.se.to_numpy()

    @property
    def tvalue(self) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.squeeze((self.effect - self.null) / self.sd)[()]

    statistic = tvalue

    @property
    def pvalue(self) -> Any:
        return 2 * upper_tail(np.abs(self.tvalue), self.df)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Confidence limits, as an array with a row for each contrast."""
        return interval(self.effect, self.sd, self.df, alpha)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimates, limits and p-values."""
        return super().to_frame(alpha).assign(statistic=self.tvalue, pvalue=self.pvalue)

    summary_frame = to_frame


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
    df: float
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
        return np.sort(
            self.family.predicted(interval(self.eta, self.se_eta, self.df, alpha)), axis=1
        )

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """`mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`."""
        values = np.column_stack([self.predicted_mean, self.se_mean, self.conf_int(alpha)])
        return pd.DataFrame(
            values, self.index, ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        )

    summary_frame = to_frame

    def summary(self) -> Summary:
        """The predictions with 95% limits."""
        return Summary("Predictions", self.to_frame())
