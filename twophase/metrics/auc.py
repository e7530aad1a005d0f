"""The AUC and DeLong's tests, with or without a design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, lists_options
from twophase.design.base import Design
from twophase.display.estimates import Test, interval, upper_tail
from twophase.display.summary import Summary, Tabular
from twophase.estimators.linear import quadratic_form
from twophase.metrics.ranking import auc_influence
from twophase.metrics.scored import Outcomes, read_scored

_ALTERNATIVES = {"two-sided": "differs from", "greater": "is above", "less": "is below"}
_NO_SPREAD = "The standard error is 0, which in a small sample overstates the certainty."


class Interval(NamedTuple):
    lower: float
    upper: float


@dataclass(frozen=True, repr=False)
class AUC(Tabular):
    """An area under the ROC curve.

    Attributes
    ----------
    estimate, se : float
    nobs : int
    """

    estimate: float
    se: float
    nobs: int
    df: float
    facts: Sequence[tuple[str, str]]
    notes: Sequence[str]

    @classmethod
    def of(cls, outcomes: Outcomes, estimate: float, influence: Array) -> "AUC":
        se = outcomes.standard_error(influence)
        notes = [*outcomes.notes, *[_NO_SPREAD] * (se == 0)]
        return cls(estimate, se, len(outcomes.y), outcomes.df, outcomes.facts, notes)

    def conf_int(self, alpha: float = 0.05) -> Interval:
        """On the logit scale with a design. Without one it is DeLong's, cut off at 0 and 1."""
        scale = "plain" if np.isinf(self.df) else "logit"
        return Interval(
            *interval(self.estimate, self.se, self.df, alpha, scale).clip(0, 1).tolist()
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimate with its limits."""
        row = {"estimate": self.estimate, "se": self.se, **self.conf_int(alpha)._asdict()}
        title = f"Area under the ROC curve, with {100 * (1 - alpha):g}% limits"
        return Summary(title, pd.DataFrame(row, index=["AUC"]), self.facts, self.notes)


@dataclass(frozen=True, repr=False)
class AUCTest(Tabular):
    """A test of two AUCs.

    Attributes
    ----------
    auc_a, auc_b, difference, se, statistic, pvalue : float
        The difference is a - b.
    nobs : int
    """

    auc_a: float
    auc_b: float
    se: float
    nobs: int
    df: float
    alternative: str = "two-sided"
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()

    @property
    def difference(self) -> float:
        return self.auc_a - self.auc_b

    @property
    def statistic(self) -> float:
        if self.se < 1e-14:
            return 0.0 if abs(self.difference) < 1e-14 else np.copysign(np.inf, self.difference)
        return self.difference / self.se

    @property
    def pvalue(self) -> float:
        if self.alternative == "two-sided":
            return float(2 * upper_tail(abs(self.statistic), self.df))
        sign = 1 if self.alternative == "greater" else -1
        return float(upper_tail(sign * self.statistic, self.df))

    def conf_int(self, alpha: float = 0.05) -> Interval:
        """Two-sided limits for the difference, whatever the alternative."""
        return Interval(*interval(self.difference, self.se, self.df, alpha).clip(-1, 1).tolist())

    def summary(self, alpha: float = 0.05) -> Summary:
        """Both AUCs, their difference and the test."""
        row = {name: getattr(self, name) for name in ("auc_a", "auc_b", "difference", "se")}
        row |= self.conf_int(alpha)._asdict() | {"statistic": self.statistic, "pvalue": self.pvalue}
        facts = [*self.facts, ("Alternative", f"AUC a {_ALTERNATIVES[self.alternative]} AUC b")]
        notes = [*self.notes, *[_NO_SPREAD] * (self.se == 0 and self.difference != 0)]
        return Summary("DeLong's test", pd.DataFrame(row, index=["a - b"]), facts, notes)


@lists_options
def auc(y: Any, score: Any, design: Design | None = None, *, event: Any = None) -> AUC:
    """The area under the ROC curve, with ties counting half. R: ``pROC::ci.auc``.

    Higher scores must mean cases; the direction is never flipped. The score is treated as
    fixed, so on a model's own training rows the result is optimistic: use `cross_validate`.

    Parameters
    ----------
    y, score : array, Series or str
        Series are matched by label. With a design, column names work too.
    design : Design, optional
        Gives the population's AUC, with the design's variance.
    event : optional
        The label of a case, where that is unclear.

    Examples
    --------
    >>> import twophase as tp
    >>> round(tp.auc([0, 0, 0, 1, 1, 1], [1, 2, 3, 2, 4, 5]).estimate, 4)
    0.8333
    """
    outcomes, (values,) = read_scored(y, {"score": score}, design, event)
    return AUC.of(outcomes, *auc_influence(outcomes.y, values, outcomes.design_weights))


def paired_test(
    outcomes: Outcomes,
    a: tuple[float, Array],
    b: tuple[float, Array],
    alternative: str = "two-sided",
) -> AUCTest:
    se, size = outcomes.standard_error(a[1] - b[1]), len(outcomes.y)
    return AUCTest(a[0], b[0], se, size, outcomes.df, alternative, outcomes.facts, outcomes.notes)


@lists_options
def delong(
    y: Any,
    score_a: Any,
    score_b: Any,
    design: Design | None = None,
    alternative: str = "two-sided",
    *,
    event: Any = None,
    y_b: Any = None,
    design_b: Design | None = None,
) -> AUCTest:
    """Test two AUCs. R: ``pROC::roc.test``.

    The test is not valid for nested models scored on their own training rows.

    Parameters
    ----------
    y, score_a, score_b, design, event
        As in `auc`. A paired test uses the rows on which both scores are known.
    alternative : {"two-sided", "greater", "less"}
        "greater" means that a's AUC is above b's.
    y_b, design_b : optional
        The outcome and design of `score_b`, if it is from other people: an unpaired test.

    Examples
    --------
    >>> import twophase as tp
    >>> test = tp.delong([0, 0, 0, 1, 1, 1], [1, 2, 3, 2, 4, 5], [2, 1, 4, 3, 1, 5])
    >>> round(test.pvalue, 4)
    0.499
    """
    choose("alternative", alternative, _ALTERNATIVES)
    if y_b is None:
        if design_b is not None:
            raise OptionError("design_b= is for an unpaired test, which also needs y_b=.")
        outcomes, scores = read_scored(y, {"score_a": score_a, "score_b": score_b}, design, event)
        first, second = (auc_influence(outcomes.y, s, outcomes.design_weights) for s in scores)
        return paired_test(outcomes, first, second, alternative)
    a, b = auc(y, score_a, design, event=event), auc(y_b, score_b, design_b, event=event)
    variance = a.se**2 + b.se**2
    # Welch's degrees of freedom, as in pROC.
    spread = sum(each.se**4 / min(each.df, each.nobs - 1) for each in (a, b))
    df = variance**2 / spread if spread else np.inf
    facts = [(f"{k}, {tag}", v) for tag, each in (("a", a), ("b", b)) for k, v in each.facts]
    notes = ["The test is unpaired.", *a.notes, *b.notes]
    se, size = float(np.sqrt(variance)), a.nobs + b.nobs
    return AUCTest(a.estimate, b.estimate, se, size, df, alternative, facts, notes)


@lists_options
def delong_joint(y: Any, scores: Any, design: Design | None = None, *, event: Any = None) -> Test:
    """Test that several scores of the same rows all have the same AUC.

    Parameters
    ----------
    y, design, event
        As in `auc`.
    scores : dict, DataFrame or list

    Examples
    --------
    >>> import twophase as tp
    >>> scores = [[1, 2, 3, 2, 4, 5], [2, 1, 4, 3, 1, 5], [3, 1, 2, 6, 2, 1]]
    >>> tp.delong_joint([0, 0, 0, 1, 1, 1], scores).df_num
    2
    """
    pairs = scores.items() if isinstance(scores, Mapping | pd.DataFrame) else enumerate(scores, 1)
    named = {f"score {name}": values for name, values in pairs}
    if len(named) < 2:
        raise OptionError("The joint test needs at least two scores.")
    outcomes, values = read_scored(y, named, design, event)
    fits = [auc_influence(outcomes.y, each, outcomes.design_weights) for each in values]
    gaps = np.array([estimate - fits[0][0] for estimate, _ in fits[1:]])
    covariance = outcomes.covariance(np.array([z - fits[0][1] for _, z in fits[1:]]).T)
    chi2, rank = quadratic_form(gaps, covariance)
    estimates = ", ".join(f"{name}: {fit[0]:.4f}" for name, fit in zip(named, fits, strict=True))
    text = {"facts": [*outcomes.facts, ("AUCs", estimates)], "notes": outcomes.notes}
    return Test.from_chi2("Joint test of equal AUCs", chi2, rank, outcomes.df, **text)
