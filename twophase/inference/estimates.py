"""Estimates with their standard errors and intervals."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.display.figures import interval_plot
from twophase.display.summary import Summary, Tabular
from twophase.inference.intervals import interval, upper_tail


class Linearised(NamedTuple):
    """An estimate whose error is the weighted sum of its influence values.

    `scale` is that on which its interval is symmetric: "plain", "log" or "logit".
    """

    estimate: float
    influence: Array
    scale: str = "plain"

    def __sub__(self, other: "Linearised") -> "Linearised":
        return Linearised(self.estimate - other.estimate, self.influence - other.influence)

    def __truediv__(self, other: "Linearised") -> "Linearised":
        ratio = self.estimate / other.estimate
        return Linearised(ratio, (self.influence - ratio * other.influence) / other.estimate, "log")


def averaged(repeats: Iterable[Linearised]) -> Linearised:
    """The mean of estimates from the same rows."""
    estimates, influences, scales = zip(*repeats, strict=True)
    return Linearised(float(np.mean(estimates)), np.mean(influences, axis=0), scales[0])


def weighted_mean(values: Array, weights: Array, scale: str = "plain") -> Linearised:
    total = weights.sum()
    mean = float(weights @ values / total)
    return Linearised(mean, (values - mean) / total, scale)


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

    @classmethod
    def of(
        cls,
        title: str,
        named: Mapping[Any, Linearised],
        covariance: Callable[[Array], Array],
        df: float,
        **text: Any,
    ) -> "Estimates":
        """From influence values, and a design's way to turn them into a covariance."""
        estimates, influences, scales = zip(*named.values(), strict=True)
        errors = np.sqrt(np.maximum(covariance(np.array(influences).T).diagonal(), 0))
        index = pd.Index(list(named))
        return cls(title, pd.Series(estimates, index), pd.Series(errors, index), df, scales, **text)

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
