"""The AUC and DeLong's tests, with or without a design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.checks import OptionError, choose, lists_options
from twophase.design.base import Design
from twophase.display.summary import Summary, Tabular
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised
from twophase.inference.intervals import interval, upper_tail
from twophase.inference.joint_test import Test
from twophase.metrics.scored import ScoredRows, read_scored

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
    estimate, se, df : float
    nobs : int
    """

    area: Estimate
    nobs: int
    facts: Sequence[tuple[str, str]]
    notes: Sequence[str]

    @classmethod
    def of(cls, scored: ScoredRows, auc: Linearised) -> "AUC":
        area = scored.area(auc)
        notes = [*scored.notes, _NO_SPREAD] if area.se == 0 else scored.notes
        return cls(area, len(scored.y), scored.facts, notes)

    @property
    def estimate(self) -> float:
        return self.area.value

    @property
    def se(self) -> float:
        return self.area.se

    @property
    def df(self) -> float:
        return self.area.df

    def conf_int(self, alpha: float = 0.05) -> Interval:
        """On the logit scale with a design. Without one it is DeLong's, cut off at 0 and 1."""
        return Interval(*np.clip(self.area.limits(alpha), 0, 1).tolist())

    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimate with its limits."""
        row = {"estimate": self.estimate, "se": self.se, **self.conf_int(alpha)._asdict()}
        row |= {"df": self.df} if np.isfinite(self.df) else {}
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
        row |= {"df": self.df} if np.isfinite(self.df) else {}
        facts = [*self.facts, ("Alternative", f"AUC a {_ALTERNATIVES[self.alternative]} AUC b")]
        notes = [*self.notes, _NO_SPREAD] if self.se == 0 and self.difference else self.notes
        return Summary("DeLong's test", pd.DataFrame(row, index=["a - b"]), facts, notes)


@lists_options
def auc(
    y: Any,
    score: Any,
    design: Design | None = None,
    *,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
) -> AUC:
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
    time : float, optional
        With ``y="Surv(time, died)"``: the horizon. `design` may then be a plain frame.
    subset : str or array, optional
        A subgroup of the design.

    Returns
    -------
    AUC

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837.

    Examples
    --------
    >>> import twophase as tp
    >>> round(tp.auc([0, 0, 0, 1, 1, 1], [1, 2, 3, 2, 4, 5]).estimate, 4)
    0.8333
    """
    scored, (values,) = read_scored(y, {"score": score}, design, event, time, subset)
    return AUC.of(scored, scored.auc(values))


def paired_test(
    scored: ScoredRows, a: Linearised, b: Linearised, alternative: str = "two-sided"
) -> AUCTest:
    difference, text = scored.estimate(a - b), (scored.facts, scored.notes)
    size = len(scored.y)
    return AUCTest(a.estimate, b.estimate, difference.se, size, difference.df, alternative, *text)


@lists_options
def delong(
    y: Any,
    score_a: Any,
    score_b: Any,
    design: Design | None = None,
    alternative: str = "two-sided",
    *,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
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

    Returns
    -------
    AUCTest

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837.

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
        scored, scores = read_scored(
            y, {"score_a": score_a, "score_b": score_b}, design, event, time, subset
        )
        return paired_test(scored, scored.auc(scores[0]), scored.auc(scores[1]), alternative)
    a, b = (
        auc(y, score_a, design, event=event, time=time, subset=subset),
        auc(y_b, score_b, design_b, event=event, time=time, subset=subset),
    )
    variance = a.se**2 + b.se**2
    # Welch's degrees of freedom, as in pROC.
    spread = sum(each.se**4 / np.fmin(each.df, each.nobs - 1) for each in (a, b))
    df = variance**2 / spread if spread else np.inf
    facts = [(f"{k}, {tag}", v) for tag, each in (("a", a), ("b", b)) for k, v in each.facts]
    notes = ["The test is unpaired.", *a.notes, *b.notes]
    se, size = float(np.sqrt(variance)), a.nobs + b.nobs
    return AUCTest(a.estimate, b.estimate, se, size, df, alternative, facts, notes)


@lists_options
def delong_joint(
    y: Any,
    scores: Any,
    design: Design | None = None,
    *,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
) -> Test:
    """Test that several scores of the same rows all have the same AUC.

    Parameters
    ----------
    y, design, event, subset
        As in `auc`.
    scores : dict, DataFrame or list

    Returns
    -------
    Test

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
    scored, values = read_scored(y, named, design, event, time, subset)
    areas = [scored.auc(each) for each in values]
    differences = [area - areas[0] for area in areas[1:]]
    gaps = np.array([each.estimate for each in differences])
    covariance = scored.covariance(Influence(np.array([d.influence.values for d in differences]).T))
    estimates = ", ".join(f"{n}: {a.estimate:.4f}" for n, a in zip(named, areas, strict=True))
    facts = [*scored.facts, ("AUCs", estimates)]
    return Test.wald(
        "Joint test of equal AUCs", gaps, np.eye(len(gaps)), covariance, facts, scored.notes
    )
