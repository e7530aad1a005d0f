"""Accuracy and calibration of given risks. Each metric is an estimate and its influence values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from twophase.arrays import Array
from twophase.checks import OptionError, listing, lists_options
from twophase.design.base import Design, parts_of
from twophase.design.groups import by_group
from twophase.design.redrawing import glm_influence
from twophase.design.shares import joint_share
from twophase.estimators.glm import GLMFit, fit_glm
from twophase.estimators.separation import find_separation
from twophase.inference.estimates import Estimate, Estimates, with_limits_of_parts
from twophase.inference.influence import Influence, Linearised, Redrawn, weighted_mean
from twophase.metrics.scored import ScoredRows, read_scored


def undefined(scored: ScoredRows) -> Linearised:
    return Linearised(np.nan, Influence(np.full(len(scored.y), np.nan)))


def _coefficient(scored: ScoredRows, fit: GLMFit) -> Linearised:
    """The last one of a fit to the scored rows."""
    domain = scored.domain
    influence = Influence(fit.influence()) if domain is None else glm_influence(fit, domain)
    return Linearised(fit.params[-1], influence @ np.eye(len(fit.params))[-1])


def benefit(scored: ScoredRows, treated: Array, threshold: float) -> Estimate:
    """True positives less false ones, weighted by the threshold's odds."""
    odds, domain = threshold / (1 - threshold), scored.domain
    net = weighted_mean(treated * np.where(scored.y, 1, -odds), scored.weights)
    if domain is None or not domain.scheme.small_sample:
        return scored.estimate(net)
    se = np.sqrt(domain.variance(net.influence.values).total.item())
    called, case = scored.condition(treated), scored.is_case
    true, false = (joint_share(domain, called, each) for each in (case, ~case))
    return with_limits_of_parts(Estimate(net.estimate, se, np.nan), true, false, odds)


def check_risks(risk: Array) -> Array:
    if (wrong := (risk < 0) | (risk > 1)).any():
        raise ValueError(
            f"Risks must lie between 0 and 1, but {wrong.sum():,} do not, such as "
            f"{listing(risk[wrong], 3)}. For other scores, use auc, roc_curve or classification."
        )
    return risk


def log_odds(risk: Array) -> Array:
    """A forest's 0 has none; it stands for a risk below the smallest that the forest can give."""
    inner = risk[(risk > 0) & (risk < 1)]
    lowest, highest = inner.min(initial=1) / 2, (1 + inner.max(initial=0)) / 2
    return special.logit(np.clip(risk, lowest, min(highest, 1 - 1e-16)))


def _calibration(scored: ScoredRows, risk: Array) -> dict[str, Linearised]:
    metrics = dict.fromkeys(("calibration intercept", "calibration slope"), undefined(scored))
    if np.isin(risk, (0, 1)).all():
        return metrics
    logits = log_odds(risk)
    y, weights = scored.y.astype(float), scored.weights
    x = np.array([np.ones(len(y)), logits - logits.mean()]).T
    level = fit_glm(x[:, :1], y, weights, offset=logits)
    metrics["calibration intercept"] = _coefficient(scored, level)
    if np.ptp(logits) > 1e-9:
        line = fit_glm(x, y, weights)
        if not find_separation(line):
            metrics["calibration slope"] = _coefficient(scored, line)
    return metrics


def risk_metrics(scored: ScoredRows, risk: Array) -> dict[str, Linearised]:
    if scored.no_prevalence:
        return {"AUC": scored.auc(risk)}
    weights, calibration = scored.weights, _calibration(scored, check_risks(risk))
    observed, expected = (weighted_mean(v, weights) for v in (scored.y, risk))
    brier = weighted_mean((scored.y - risk) ** 2, weights, "logit")
    logits = log_odds(risk) if not np.isin(risk, (0, 1)).all() else np.full(len(risk), np.nan)
    with np.errstate(invalid="ignore"):
        losses = np.logaddexp(0, [logits, -logits])  # as a control, and as a case
    log_loss = weighted_mean(np.where(scored.y, losses[1], losses[0]), weights, "log")
    ratio = observed / expected if expected.estimate else undefined(scored)
    # These depend on the few controls with high risks, which the cases can stand in for.
    if (redrawn := calibration["calibration intercept"].influence.redrawn) is not None:
        outcomes = np.array([[0], [1]])
        brier = _with_redrawn(
            brier, redrawn, ((outcomes - risk) ** 2 - brier.estimate) / weights.sum()
        )
        log_loss = _with_redrawn(log_loss, redrawn, (losses - log_loss.estimate) / weights.sum())
        ratio = _with_redrawn(ratio, redrawn, (outcomes - ratio.estimate * risk) / (weights @ risk))
    return {
        "AUC": scored.auc(risk),
        "Brier score": brier,
        "observed/expected": ratio,
        **calibration,
        "log loss": log_loss,
    }


def _with_redrawn(metric: Linearised, redrawn: Redrawn, values: Array) -> Linearised:
    return replace(
        metric, influence=replace(metric.influence, redrawn=replace(redrawn, values=values))
    )


def metric_table(title: str, scored: ScoredRows, metrics: dict[str, Linearised]) -> Estimates:
    rows = {n: scored.area(m) if n == "AUC" else scored.estimate(m) for n, m in metrics.items()}
    return scored.table(title, rows)


@lists_options
def performance(
    y: Any,
    risk: Any,
    design: Design | None = None,
    *,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
    by: str | None = None,
) -> Estimates:
    """The AUC, Brier score, observed/expected ratio, calibration intercept and slope, and log loss.

    The intercept is fitted with the slope held at 1. For the last three, a risk of exactly 0 or 1
    is moved halfway to the nearest other risk. `by` names a column of the design, whose levels are
    judged one by one. The other arguments are as in `auc`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> import twophase as tp
    >>> table = tp.performance([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.5, 0.9])
    >>> print(round(table.estimate["observed/expected"], 3))
    1.0
    """
    if by is not None:
        of_group = partial(performance, y, risk, design, event=event, time=time)
        return by_group(parts_of(design).expanded, by, subset, lambda rows: of_group(subset=rows))
    scored, (values,) = read_scored(y, {"risk": risk}, design, event, time, subset)
    scored.require_prevalence()
    return metric_table("Performance of the risks", scored, risk_metrics(scored, values))


@lists_options
def classification(
    y: Any,
    score: Any,
    design: Design | None = None,
    *,
    threshold: float,
    event: Any = None,
    time: float | None = None,
    subset: Any = None,
) -> Estimates:
    """Sensitivity, specificity and predictive values of calling ``score >= threshold`` a case.

    The other arguments are as in `auc`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> import twophase as tp
    >>> table = tp.classification([0, 0, 1, 1], [1, 3, 2, 4], threshold=2)
    >>> table.estimate[["sensitivity", "specificity"]].tolist()
    [1.0, 0.5]
    """
    if np.ndim(threshold) or np.isnan(threshold):
        raise OptionError(f"threshold must be one number, not {threshold!r}.")
    scored, (values,) = read_scored(y, {"score": score}, design, event, time, subset)
    case, called = scored.is_case, scored.condition(values >= threshold)
    metrics = {
        "sensitivity": scored.share(called, case),
        "specificity": scored.share(~called, ~case),
    }
    if not scored.no_prevalence:
        metrics["positive predictive value"] = scored.share(case, called)
        metrics["negative predictive value"] = scored.share(~case, ~called)
    return scored.table(f"Classification at score >= {threshold:g}", metrics)
