"""ROC, calibration and decision curves, with the design's intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import lists_options, proportion, whole_number
from twophase.design.base import Design
from twophase.display import curves
from twophase.display.summary import Summary, Tabular
from twophase.inference.estimates import Estimate
from twophase.metrics.performance import benefit, check_risks
from twophase.metrics.ranking import Ranking
from twophase.metrics.scored import ScoredRows, read_scored


def _limits(estimate: Estimate, name: str, prefix: str = "") -> dict[str, Any]:
    row = estimate.to_row()
    return {name: row.pop("estimate")} | {prefix + key: value for key, value in row.items()}


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Tabular):
    """A curve, as a table and a figure."""

    kind: str
    frame: pd.DataFrame
    scored: ScoredRows

    def summary(self) -> Summary:
        """The points of the curve."""
        title = curves.TITLES[self.kind]
        return Summary(
            title, self.frame, self.scored.facts, self.scored.notes, self.frame.get("rows")
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve, and return the axes."""
        return curves.PLOTS[self.kind]({"model": self.frame}, ax)


@dataclass(frozen=True, repr=False, eq=False)
class ROCCurve(Curve):
    """Sensitivity and specificity at every distinct score."""

    score: Array

    def intervals(self, thresholds: Sequence[float] | None = None) -> pd.DataFrame:
        """Pointwise 95% limits at some thresholds; by default up to 20, spread along the curve."""
        if thresholds is None:
            along = (self.frame["sensitivity"] + 1 - self.frame["specificity"]).to_numpy()
            picked = np.searchsorted(along, np.linspace(0, 2, 22)[1:-1])
            thresholds = list(self.frame.index[np.unique(picked)])
        scored, case, rows = self.scored, self.scored.is_case, []
        for threshold in thresholds:
            called = scored.condition(self.score >= threshold)
            found = _limits(scored.share(called, case), "sensitivity", "sensitivity_")
            rows.append(
                found | _limits(scored.share(~called, ~case), "specificity", "specificity_")
            )
        return pd.DataFrame(rows, pd.Index(thresholds, name="threshold"))


def roc_points(scored: ScoredRows, score: Array) -> pd.DataFrame:
    order, starts, cases, controls = Ranking.of(scored.y, score, scored.design_weights)
    thresholds = score[order if starts is None else order[starts]]
    found, alarms = (np.append(0, np.cumsum(each[::-1])) for each in (cases, controls))
    columns = {"sensitivity": found / found[-1], "specificity": 1 - alarms / alarms[-1]}
    return pd.DataFrame(columns, pd.Index(np.append(np.inf, thresholds[::-1]), name="threshold"))


def calibration_points(scored: ScoredRows, risk: Array, bins: int = 10) -> pd.DataFrame:
    """Groups of equal population share. Tied risks stay together."""
    scored.require_prevalence()
    distinct, positions = np.unique(check_risks(risk), return_inverse=True)
    mass = np.bincount(positions, scored.weights) / scored.weights.sum()
    groups = ((np.cumsum(mass) - mass / 2) * bins).astype(np.intp)
    groups = positions if len(distinct) <= bins else groups[positions]
    rows = []
    for group in np.unique(groups):
        inside = groups == group
        weights = scored.weights[inside]
        row = {"rows": len(weights), "predicted": weights @ risk[inside] / weights.sum()}
        rows.append(
            row | _limits(scored.share(scored.is_case, scored.condition(inside)), "observed")
        )
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="group"))


def decision_points(
    scored: ScoredRows, risk: Array, thresholds: Sequence[float] | None = None
) -> pd.DataFrame:
    scored.require_prevalence()
    prevalence = np.average(scored.y, weights=scored.weights)
    if thresholds is None:  # the range in which a decision is open: up to five times the odds
        odds = 5 * prevalence / (1 - prevalence)
        thresholds = list(np.linspace(0, odds / (1 + odds), 41)[1:])
    cuts = [
        cut if cut == 0 else proportion("A threshold", cut)
        for cut in np.atleast_1d(thresholds).tolist()
    ]
    check_risks(risk)
    rows = [
        _limits(benefit(scored, risk >= cut, cut), "net_benefit")
        | {"treat_all": prevalence - (1 - prevalence) * cut / (1 - cut)}
        for cut in cuts
    ]
    return pd.DataFrame(rows, pd.Index(cuts, name="threshold"))


POINTS: Mapping[str, Any] = {
    "roc": roc_points,
    "calibration": calibration_points,
    "decision": decision_points,
}


@lists_options
def roc_curve(
    y: Any,
    score: Any,
    design: Design | None = None,
    *,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
) -> ROCCurve:
    """The ROC curve. Arguments are as in `auc`.

    Returns
    -------
    ROCCurve

    Examples
    --------
    >>> import twophase as tp
    >>> tp.roc_curve([0, 0, 1, 1], [1, 3, 2, 4]).to_frame()["sensitivity"].tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    scored, (values,) = read_scored(y, {"score": score}, design, event, time, subset)
    return ROCCurve("roc", roc_points(scored, values), scored, values)


@lists_options
def calibration_curve(
    y: Any,
    risk: Any,
    design: Design | None = None,
    *,
    bins: int = 10,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
) -> Curve:
    """Observed against predicted risk, in `bins` groups of equal population share.

    The other arguments are as in `auc`.

    Returns
    -------
    Curve

    Examples
    --------
    >>> import twophase as tp
    >>> curve = tp.calibration_curve([0, 0, 1, 1, 0, 1], [0.3, 0.3, 0.3, 0.6, 0.6, 0.6])
    >>> curve.to_frame()["observed"].round(2).tolist()
    [0.33, 0.67]
    """
    scored, (values,) = read_scored(y, {"risk": risk}, design, event, time, subset)
    points = calibration_points(scored, values, whole_number("bins", bins))
    return Curve("calibration", points, scored)


@lists_options
def net_benefit(
    y: Any,
    risk: Any,
    design: Design | None = None,
    *,
    thresholds: Sequence[float] | None = None,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
) -> Curve:
    """The decision curve: the net benefit of treating where ``risk >= threshold``.

    By default, 40 thresholds up to five times the population's odds. The other arguments are as
    in `auc`.

    Returns
    -------
    Curve

    References
    ----------
    Vickers and Elkin (2006), Medical Decision Making 26:565.

    Examples
    --------
    >>> import twophase as tp
    >>> curve = tp.net_benefit([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.8], thresholds=[0.5])
    >>> curve.to_frame()["net_benefit"].tolist()
    [0.25]
    """
    scored, (values,) = read_scored(y, {"risk": risk}, design, event, time, subset)
    return Curve("decision", decision_points(scored, values, thresholds), scored)
