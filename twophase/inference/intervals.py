"""Confidence limits and p-values from t and normal distributions."""

from typing import Any

import numpy as np
from scipy import special

from twophase.arrays import Array
from twophase.checks import proportion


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
    on_log = (scale == "log") & (estimate > 0)
    on_logit = (scale == "logit") & (estimate > 0) & (estimate < 1)
    with np.errstate(all="ignore"):
        if on_log.any():
            limits = np.where(on_log, estimate * np.exp(margin / estimate), limits)
        if on_logit.any():
            logits = special.logit(estimate) + margin / (estimate * (1 - estimate))
            limits = np.where(on_logit, special.expit(logits), limits)
    return limits.T
