"""The result of a test of several hypotheses at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twophase.display.summary import Summary, Tabular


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
    df_num: int
    df_denom: float = np.inf
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()

    @classmethod
    def from_chi2(cls, title: str, chi2: float, df_num: int, df_denom: float, *text: Any) -> "Test":
        statistic = chi2 if np.isinf(df_denom) else chi2 / max(df_num, 1)
        return cls(title, float(statistic), df_num, df_denom, *text)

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
            row["df_denom"] = int(self.df_denom)
        kind = "chi2" if np.isinf(self.df_denom) else "F"
        frame = pd.DataFrame({**row, "pvalue": self.pvalue}, index=[kind])
        return Summary(self.title, frame, self.facts, self.notes)
