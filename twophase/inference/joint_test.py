"""The result of a test of several hypotheses at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twophase.arrays import Array
from twophase.display.summary import Summary, Tabular
from twophase.estimators.linear import whitener
from twophase.inference.covariance import Covariance


@dataclass(frozen=True, repr=False, eq=False)
class Test(Tabular):
    """A joint test: F if `df_denom` is finite, and otherwise chi-squared.

    Attributes
    ----------
    statistic, pvalue : float
    df_num, df_denom : float
    """

    __test__ = False

    title: str
    statistic: float
    df_num: float
    df_denom: float = np.inf
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()

    @classmethod
    def wald(
        cls, title: str, gaps: Array, contrasts: Array, covariance: Covariance, *text: Any
    ) -> "Test":
        """That the `contrasts`, which were estimated as `gaps`, are all 0."""
        chi2, rank, df, factor = np.nan, len(gaps), covariance.most_df, 1.0
        if np.isfinite(gaps + covariance.errors(contrasts)).all():
            whitening = whitener(contrasts @ covariance.matrix @ contrasts.T)
            chi2, rank = float(np.sum((gaps @ whitening) ** 2)), whitening.shape[1]
            if rank:
                df, factor = covariance.joint_df(whitening.T @ contrasts)
        statistic = chi2 if np.isinf(df) else factor * chi2 / max(rank, 1)
        return cls(title, statistic, rank, df, *text)

    @property
    def pvalue(self) -> float:
        if self.df_num == 0:
            return 1.0
        if np.isinf(self.df_denom):
            return float(special.chdtrc(self.df_num, self.statistic))
        return float(special.fdtrc(self.df_num, self.df_denom, self.statistic))

    @property
    def fvalue(self) -> float:
        return self.statistic / self.df_num if np.isinf(self.df_denom) else self.statistic

    def summary(self) -> Summary:
        """The statistic, its degrees of freedom and the p-value."""
        row: dict[str, Any] = {"statistic": self.statistic, "df_num": self.df_num}
        if np.isfinite(self.df_denom):
            row["df_denom"] = self.df_denom
        kind = "chi2" if np.isinf(self.df_denom) else "F"
        frame = pd.DataFrame({**row, "pvalue": self.pvalue}, index=[kind])
        return Summary(self.title, frame, self.facts, self.notes)
