"""Numbers as a journal prints them."""

import numpy as np

_MOST_DECIMALS = 8


def format_pvalue(value: float, equals: str = "") -> str:
    if np.isnan(value):
        return ""
    return "<0.001" if value < 0.001 else f"{equals}{value:.3f}"


def with_limits(estimate: float, lower: float, upper: float, digits: int = 2) -> str:
    """All three with `digits` decimals, or with more if the interval would otherwise vanish."""
    if not np.isfinite(estimate) or (estimate == 0 and np.isnan(lower)):
        return "not estimable"
    if upper - lower > 0:
        needed = np.ceil(-np.log10(upper - lower) + 0.7) if np.isfinite(upper - lower) else 0
        digits = int(np.clip(needed, digits, max(digits, _MOST_DECIMALS)))

    def text(value: float) -> str:
        return f"{value:.2e}" if 1e7 <= abs(value) < np.inf else f"{value:,.{digits}f}"

    return (
        text(estimate) if np.isnan(lower) else f"{text(estimate)} ({text(lower)} to {text(upper)})"
    )
