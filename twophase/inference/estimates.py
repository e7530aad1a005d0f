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
from twophase.inference.delta import Source, gradients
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
    source: Source | None = field(default=None, compare=False, repr=False)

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


def derived(
    rows: Mapping[Any, Estimate], function: Callable[[pd.Series], Any], scale: str = "plain"
) -> dict[Any, Estimate]:
    """A function of the estimates, with the limits of t on its `scale`."""
    values = pd.Series([row.value for row in rows.values()], pd.Index(list(rows)), dtype=float)
    found, slopes = gradients(function, values, np.array([row.se for row in rows.values()]))
    estimates = {}
    for (name, value), gradient in zip(found.items(), slopes, strict=True):
        used = [row for row, slope in zip(rows.values(), gradient, strict=True) if slope != 0]
        if not (
            np.isfinite(value)
            and np.isfinite(gradient).all()
            and np.isfinite([r.value for r in used]).all()
        ):
            estimates[name] = Estimate(value, np.nan, np.nan)
            continue
        if not used:
            estimates[name] = Estimate(value, 0.0, np.inf)
            continue
        sources = [row.source for row in used]
        if (first := sources[0]) is None or any(type(each) is not type(first) for each in sources):
            raise ValueError(
                "These estimates do not hold their joint variance, as after pickling. Derive from "
                "the table as it was first computed."
            )
        source = first.combined(sources, gradient[gradient != 0])
        estimates[name] = Estimate(value, *source.precision(), scale, source=source)
    return estimates


def with_limits_of_parts(
    difference: Estimate, first: Estimate, second: Estimate, factor: float = 1.0
) -> Estimate:
    """`first` less `factor` times `second`, with their limits' skew (Zou and Donner 2008)."""
    errors = np.array([first.se, factor * second.se])
    correlation = np.clip(ratio(errors @ errors - difference.se**2, 2 * errors.prod()), -1, 1)
    limits = partial(_limits_of_difference, first, second, factor, float(correlation))
    return replace(difference, df=np.nan, own_limits=limits)


def shifted(estimate: Estimate, constant: float, sign: float = 1.0) -> Estimate:
    """The constant plus or minus an estimate, whose limits keep their skew."""
    source = estimate.source and estimate.source.combined([estimate.source], np.array([sign]))
    limits = partial(_shifted_limits, estimate, constant, sign)
    return replace(
        estimate,
        value=constant + sign * estimate.value,
        scale="plain",
        own_limits=limits,
        source=source,
    )


def _shifted_limits(
    estimate: Estimate, constant: float, sign: float, alpha: float
) -> tuple[float, float]:
    lower, upper = sorted(constant + sign * limit for limit in estimate.limits(alpha))
    return lower, upper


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
    label: Any = None  # of the index, or a list for its levels
    counts: Sequence[int] | None = None  # of the people behind each row, if it describes people

    def _series(self, name: str) -> pd.Series:
        index = pd.Index(list(self.rows))
        index = index.set_names(self.label) if self.label else index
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

    def derive(self, function: Callable[[pd.Series], Any], *, scale: str = "plain") -> "Estimates":
        """Any smooth function of these estimates, by the delta method. R: ``svycontrast``.

        Parameters
        ----------
        function : callable
            From the Series `estimate` to a number, or to a dict of named numbers.
        scale : {"plain", "log", "logit"}
            That on which the interval is symmetric: "log" for a ratio, "logit" for a share.

        Examples
        --------
        >>> import twophase as tp
        >>> cohort = tp.datasets.wilms()
        >>> d = tp.TwoPhaseDesign(cohort, "~ relapse + local_histology", subset="sampled")
        >>> risks = d.mean("~ relapse", by="histology")
        >>> ratio = risks.derive(lambda r: r.iloc[1] / r.iloc[0], scale="log")
        >>> ratio.to_frame().round(1).iloc[0, [0, 2, 3]].tolist()
        [3.9, 3.2, 4.8]
        """
        rows = derived(self.rows, function, choose("scale", scale, ("plain", "log", "logit")))
        return Estimates("Derived estimates", rows, self.facts, self.notes)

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
        frame = self.to_frame()
        frame.index = [", ".join(map(str, k)) if isinstance(k, tuple) else k for k in frame.index]
        return interval_plot({"": frame}, f"{self.title} (95% interval)", ax=ax)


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
