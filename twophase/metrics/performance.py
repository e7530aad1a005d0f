"""Accuracy and calibration of given risks. Each metric is an estimate and its influence values."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from twophase.arrays import Array
from twophase.checks import OptionError, listing, lists_options
from twophase.design.base import Design
from twophase.design.descriptive import weighted_mean
from twophase.display.estimates import Estimates
from twophase.estimators.glm import fit_glm
from twophase.estimators.separation import find_separation
from twophase.metrics.ranking import auc_influence
from twophase.metrics.scored import Outcomes, read_scored


class Metric(NamedTuple):
    estimate: float
    influence: Array
    scale: str = "plain"


def undefined(outcomes: Outcomes) -> Metric:
    return Metric(np.nan, np.full(len(outcomes.y), np.nan))


def ratio_of_totals(outcomes: Outcomes, top: Array, bottom: Array, scale: str) -> Metric:
    weights = outcomes.weights
    total = weights @ bottom
    if not total:
        return undefined(outcomes)
    estimate = weights @ top / total
    return Metric(float(estimate), (top - estimate * bottom) / total, scale)


def share(outcomes: Outcomes, hits: Array, among: Array) -> Metric:
    return ratio_of_totals(outcomes, hits & among, among, "logit")


def mean_of(outcomes: Outcomes, values: Array, scale: str = "plain") -> Metric:
    estimate, influence = weighted_mean(values, outcomes.weights)
    return Metric(float(estimate), influence, scale)


def benefit(outcomes: Outcomes, treated: Array, threshold: float) -> Metric:
    return mean_of(outcomes, treated * np.where(outcomes.y, 1, -threshold / (1 - threshold)))


def check_risks(risk: Array) -> Array:
    if (wrong := (risk < 0) | (risk > 1)).any():
        raise ValueError(
            f"Risks must lie between 0 and 1, but {wrong.sum():,} do not, such as "
            f"{listing(risk[wrong], 3)}. For other scores, use auc, roc_curve or classification."
        )
    return risk


def _calibration(outcomes: Outcomes, risk: Array) -> dict[str, Metric]:
    metrics = dict.fromkeys(("calibration intercept", "calibration slope"), undefined(outcomes))
    inner = risk[(risk > 0) & (risk < 1)]
    if not len(inner):
        return metrics
    # A forest's 0 has no log-odds; it stands for a risk below the smallest that it can give.
    logits = special.logit(np.clip(risk, inner.min() / 2, min((1 + inner.max()) / 2, 1 - 1e-16)))
    y, weights = outcomes.y.astype(float), outcomes.weights
    x = np.array([np.ones(len(y)), logits - logits.mean()]).T
    level = fit_glm(x[:, :1], y, weights, offset=logits)
    metrics["calibration intercept"] = Metric(level.params[0], level.influence()[:, 0])
    if np.ptp(logits) > 1e-9:
        line = fit_glm(x, y, weights)
        if not find_separation(line):
            metrics["calibration slope"] = Metric(line.params[1], line.influence()[:, 1])
    return metrics


def risk_metrics(outcomes: Outcomes, risk: Array) -> dict[str, Metric]:
    check_risks(risk)
    scale = "plain" if outcomes.sample is None else "logit"
    return {
        "AUC": Metric(*auc_influence(outcomes.y, risk, outcomes.design_weights), scale),
        "Brier score": mean_of(outcomes, (outcomes.y - risk) ** 2, "logit"),
        "observed/expected": ratio_of_totals(outcomes, outcomes.y, risk, "log"),
        **_calibration(outcomes, risk),
    }


def averaged(repeats: Iterable[dict[str, Metric]]) -> dict[str, Metric]:
    """The mean over repeats on the same rows, whose influence is the mean influence."""
    every = list(repeats)
    return {
        name: Metric(
            float(np.mean([each[name].estimate for each in every])),
            np.mean([each[name].influence for each in every], axis=0),
            first.scale,
        )
        for name, first in every[0].items()
    }


def tabulate(
    title: str, outcomes: Outcomes, metrics: dict[Any, Metric], notes: Sequence[str] = ()
) -> Estimates:
    return Estimates(
        title,
        pd.Series({name: metric.estimate for name, metric in metrics.items()}),
        pd.Series({name: outcomes.standard_error(m.influence) for name, m in metrics.items()}),
        outcomes.df,
        [metric.scale for metric in metrics.values()],
        facts=outcomes.facts,
        notes=[*outcomes.notes, *notes],
    )


@lists_options
def performance(y: Any, risk: Any, design: Design | None = None, *, event: Any = None) -> Estimates:
    """The AUC, Brier score, observed/expected ratio, and calibration intercept and slope.

    The intercept is fitted with the slope held at 1. For both, a risk of exactly 0 or 1 is moved
    halfway to the nearest other risk. Arguments are as in `auc`.

    Examples
    --------
    >>> import twophase as tp
    >>> table = tp.performance([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.5, 0.9])
    >>> print(round(table.estimate["observed/expected"], 3))
    1.0
    """
    outcomes, (values,) = read_scored(y, {"risk": risk}, design, event)
    return tabulate("Performance of the risks", outcomes, risk_metrics(outcomes, values))


@lists_options
def classification(
    y: Any, score: Any, design: Design | None = None, *, threshold: float, event: Any = None
) -> Estimates:
    """Sensitivity, specificity and predictive values of calling ``score >= threshold`` a case.

    The other arguments are as in `auc`.

    Examples
    --------
    >>> import twophase as tp
    >>> table = tp.classification([0, 0, 1, 1], [1, 3, 2, 4], threshold=2)
    >>> table.estimate[["sensitivity", "specificity"]].tolist()
    [1.0, 0.5]
    """
    if np.ndim(threshold) or np.isnan(threshold):
        raise OptionError(f"threshold must be one number, not {threshold!r}.")
    outcomes, (values,) = read_scored(y, {"score": score}, design, event)
    case, called = outcomes.y, values >= threshold
    metrics = {
        "sensitivity": share(outcomes, called, case),
        "specificity": share(outcomes, ~called, ~case),
        "positive predictive value": share(outcomes, case, called),
        "negative predictive value": share(outcomes, ~case, ~called),
    }
    return tabulate(f"Classification at score ≥ {threshold:g}", outcomes, metrics)
