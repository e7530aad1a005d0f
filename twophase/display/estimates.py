"""Estimates with intervals, and test results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twophase.arrays import Array
from twophase.checks import proportion
from twophase.display.figures import interval_plot
from twophase.display.summary import Summary, Tabular


def critical_value(alpha: float, df: float) -> float:
    """The two-sided quantile of t, or of the normal if `df` is infinite."""
    tail = proportion("alpha", alpha) / 2
    return float(-special.ndtri(tail) if np.isinf(df) else -special.stdtrit(df, tail))


def upper_tail(statistic: Any, df: float) -> Any:
    return special.ndtr(-statistic) if np.isinf(df) else special.stdtr(df, -statistic)


def interval(estimate: Any, se: Any, df: float, alpha: float, scale: Any = "plain") -> Array:
    """Limits, symmetric on the "plain", "log" or "logit" scale. `se` is on the plain one."""
    estimate, scale = np.asarray(estimate, dtype=float), np.asarray(scale)
    margin = np.multiply.outer([-1, 1], critical_value(alpha, df) * np.asarray(se))
    limits = estimate + margin
    with np.errstate(all="ignore"):
        if (log := (scale == "log") & (estimate > 0)).any():
            limits = np.where(log, estimate * np.exp(margin / estimate), limits)
        if (logit := (scale == "logit") & (estimate > 0) & (estimate < 1)).any():
            shifted = special.logit(estimate) + margin / (estimate * (1 - estimate))
            limits = np.where(logit, special.expit(shifted), limits)
    return limits.T


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Tabular):
    """Named estimates with standard errors.

    Attributes
    ----------
    estimate, se : Series
    df : float
        Degrees of freedom of the intervals; infinite for normal ones.
    """

    title: str
    estimate: pd.Series
    se: pd.Series
    df: float
    scale: str | Sequence[str] = "plain"
    extra: dict[str, Any] = field(default_factory=dict)
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits, `lower` and `upper`."""
        return self.to_frame(alpha)[["lower", "upper"]]

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimates, standard errors and confidence limits."""
        lower, upper = interval(self.estimate, self.se, self.df, alpha, self.scale).T
        columns = {"estimate": self.estimate, "se": self.se, "lower": lower, "upper": upper}
        columns |= self.extra
        return pd.DataFrame({k: np.asarray(v) for k, v in columns.items()}, self.estimate.index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table with its notes."""
        level = f"lower and upper are {100 * (1 - alpha):g}% confidence limits."
        return Summary(self.title, self.to_frame(alpha), self.facts, [level, *self.notes])

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates with their 95% intervals, and return the axes."""
        return interval_plot({"": self.to_frame()}, f"{self.title} (95% interval)", ax=ax)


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
    def from_chi2(
        cls, title: str, chi2: float, df_num: int, df_denom: float, **text: Any
    ) -> "Test":
        statistic = chi2 if np.isinf(df_denom) else chi2 / max(df_num, 1)
        return cls(title, float(statistic), df_num, df_denom, **text)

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


@dataclass(frozen=True, repr=False, eq=False)
class Table(Tabular):
    """A result that is only a table."""

    content: Summary

    @property
    def table(self) -> pd.DataFrame:
        return self.to_frame()

    def summary(self) -> Summary:
        """The table with its notes."""
        return self.content

    def summary_frame(self) -> pd.DataFrame:
        """statsmodels' name for `to_frame`."""
        return self.to_frame()
