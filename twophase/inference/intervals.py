"""Confidence limits and p-values from t and normal distributions."""

from typing import Any

import numpy as np
from scipy import special

from twophase.arrays import Array, ratio
from twophase.checks import proportion


def critical_value(alpha: float, df: Any) -> Any:
    """The two-sided quantile of t; of the normal if `df` is infinite, and NaN if it is 0."""
    tail, df = proportion("alpha", alpha) / 2, np.asarray(df, dtype=float)
    if df.size < 5000:
        return np.where(np.isinf(df), -special.ndtri(tail), -special.stdtrit(df, tail))[()]
    # The quantile is slow, and its logarithm is nearly linear in 1/df.
    grid = np.geomspace(1e-9, 1, 4000)
    logs = np.log(-special.stdtrit(1 / grid, tail))
    return np.where(df > 0, np.exp(np.interp(ratio(1, df), grid, logs)), np.nan)


def upper_tail(statistic: Any, df: Any) -> Any:
    return special.ndtr(-statistic) if not np.isfinite(df).any() else special.stdtr(df, -statistic)


def interval(estimate: Any, se: Any, df: Any, alpha: float, scale: Any = "plain") -> Array:
    """Limits, symmetric on the "plain", "log" or "logit" scale. `se` is on the plain one."""
    estimate, scale = np.asarray(estimate, dtype=float), np.asarray(scale)
    margin = np.multiply.outer([-1, 1], critical_value(alpha, df) * np.asarray(se))
    limits = estimate + margin
    on_log = (scale == "log") & (estimate > 0)
    on_logit = (scale == "logit") & (estimate > 0) & (estimate < 1)
    with np.errstate(all="ignore"):
        if on_log.any():
            limits = np.where(on_log, estimate * np.exp(margin / estimate), limits)
        if on_logit.any():
            logits = special.logit(estimate) + margin / (estimate * (1 - estimate))
            limits = np.where(on_logit, special.expit(logits), limits)
    return limits.T
