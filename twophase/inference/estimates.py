"""Estimates with their standard errors and intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, ratio
from twophase.checks import choose, listing
from twophase.display.figures import interval_plot
from twophase.display.summary import Summary, Tabular
from twophase.inference.covariance import Covariance
from twophase.inference.influence import Linearised
from twophase.inference.intervals import interval, upper_tail

DECIDING = 0.5  # of a variance, which three rows must hold for the summary to say so


@dataclass(frozen=True)
class Estimate:
    """One estimate. Without `own_limits`, its limits are t's on its `scale`."""

    value: float
    se: float
    df: float
    scale: str = "plain"
    own_limits: Callable[[float], tuple[float, float]] | None = None
    deciding_share: float = 0.0

    @classmethod
    def of(cls, linearised: Linearised, covariance: Covariance) -> "Estimate":
        itself, effects = np.ones((1, 1)), linearised.fold_effects
        se = np.sqrt(covariance.errors(itself).item() ** 2 + effects @ effects)
        df, share = np.asarray(covariance.df(itself)).item(), covariance.deciding_share(itself)
        return cls(linearised.estimate, float(se), df, linearised.scale, None, share.item())

    def limits(self, alpha: float = 0.05) -> tuple[float, float]:
        if self.own_limits is not None:
            return self.own_limits(alpha)
        lower, upper = interval(self.value, self.se, self.df, alpha, self.scale).tolist()
        return lower, upper

    def to_row(self, alpha: float = 0.05) -> dict[str, float]:
        lower, upper = self.limits(alpha)
        return {"estimate": self.value, "se": self.se, "lower": lower, "upper": upper}


def with_limits_of_parts(
    difference: Estimate, first: Estimate, second: Estimate, factor: float = 1.0
) -> Estimate:
    """`first` less `factor` times `second`, with their limits' skew (Zou and Donner 2008)."""
    errors = np.array([first.se, factor * second.se])
    correlation = np.clip(ratio(errors @ errors - difference.se**2, 2 * errors.prod()), -1, 1)
    limits = partial(_limits_of_difference, first, second, factor, float(correlation))
    return replace(difference, df=np.nan, own_limits=limits)


def _limits_of_difference(
    first: Estimate, second: Estimate, factor: float, correlation: float, alpha: float
) -> tuple[float, float]:
    a = np.abs(np.subtract(first.limits(alpha), first.value))
    b = factor * np.abs(np.subtract(second.limits(alpha), second.value))[::-1]
    below, above = np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0)).tolist()
    difference = first.value - factor * second.value
    return difference - below, difference + above


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Tabular):
    """Named estimates with standard errors.

    Attributes
    ----------
    estimate, se : Series
    df : Series
        The degrees of freedom of each interval. They are infinite for a normal one, and NaN for
        a proportion or a difference of two, whose limits are not t's.
    """

    title: str
    rows: Mapping[Any, Estimate]
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    extra: dict[str, Any] = field(default_factory=dict)
    label: str | None = None  # of the index
    counts: Sequence[int] | None = None  # of the people behind each row, if it describes people

    def _series(self, name: str) -> pd.Series:
        index = pd.Index(list(self.rows), name=self.label)
        return pd.Series([getattr(row, name) for row in self.rows.values()], index, dtype=float)

    @property
    def estimate(self) -> pd.Series:
        return self._series("value")

    @property
    def se(self) -> pd.Series:
        return self._series("se")

    @property
    def df(self) -> pd.Series:
        return self._series("df")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits, `lower` and `upper`."""
        return self.to_frame(alpha)[["lower", "upper"]]

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimates, standard errors, confidence limits and any degrees of freedom."""
        df = self.df
        frame = pd.DataFrame([row.to_row(alpha) for row in self.rows.values()], df.index)
        frame = frame.assign(**self.extra)
        return frame.assign(df=df) if np.isfinite(df).any() else frame

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table with its notes."""
        notes = [f"lower and upper are {100 * (1 - alpha):g}% confidence limits.", *self.notes]
        if decided := [name for name, row in self.rows.items() if row.deciding_share > DECIDING]:
            notes.append(
                f"Three rows hold most of the variance of {listing(decided)}. More rows from the "
                "strata with large weights would be more precise; allocate() says which."
            )
        return Summary(self.title, self.to_frame(alpha), self.facts, notes, self.counts)

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates with their 95% intervals, and return the axes."""
        return interval_plot({"": self.to_frame()}, f"{self.title} (95% interval)", ax=ax)


@dataclass(frozen=True, repr=False, eq=False)
class LevelsAndContrasts(Estimates):
    """Risks or means, and then each one's difference from the first and its ratio to it."""

    def plot(self, ax: Any = None, *, kind: str = "levels") -> Any:
        """Draw the "levels", "differences" or "ratios", each on its own scale; return the axes."""
        count = (len(self.rows) + 2) // 3
        rows, reference = {
            "levels": (slice(count), None),
            "differences": (slice(count, None, 2), 0),
            "ratios": (slice(count + 1, None, 2), 1),
        }[choose("kind", kind, ("levels", "differences", "ratios"))]
        xlabel = f"{self.title if kind == 'levels' else kind.capitalize()} (95% interval)"
        frames = {"": self.to_frame().iloc[rows]}
        return interval_plot(frames, xlabel, reference=reference, log=kind == "ratios", ax=ax)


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
        return 2 * upper_tail(np.abs(self.tvalue), np.squeeze(self.df.to_numpy()))

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Confidence limits, as an array with a row for each contrast."""
        return super().conf_int(alpha).to_numpy()

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimates, limits and p-values."""
        return super().to_frame(alpha).assign(statistic=self.tvalue, pvalue=self.pvalue)

    summary_frame = to_frame
