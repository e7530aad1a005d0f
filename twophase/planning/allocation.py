"""How many to sample from each stratum."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, lists_options, whole_number
from twophase.design.base import Design
from twophase.design.labelled import for_every_stratum
from twophase.planning.frame import SamplingFrame
from twophase.planning.spread import stratum_spreads

ALLOCATIONS = ("balanced", "proportional", "neyman")


def apportion(importance: Array, least: Array, most: Array, prices: Array, budget: float) -> Array:
    """Whole numbers in proportion to `importance`, within bounds.

    Each next unit goes to the largest importance / sqrt(n (n + 1)), which for Neyman's
    importance lowers the variance most (Wright 2012). Bisection places all but the last few.
    """

    def sizes_at(level: float) -> Array:
        roots = np.sqrt(0.25 + (importance / level) ** 2) - 0.5
        return np.clip(np.floor(roots), least, most).astype(np.int64)

    low, high = importance.min() / (most.max() + 2), importance.max()
    for _ in range(60):
        middle = np.sqrt(low * high)
        # One short in every stratum, so that the loop below settles ties and rounding.
        fits = prices @ np.minimum(sizes_at(middle) + 1, most) <= budget
        low, high = (low, middle) if fits else (middle, high)
    sizes = sizes_at(high)
    left = budget - prices @ sizes

    def entry(h: int) -> tuple[float, int, int]:
        return -importance[h] / np.sqrt(max(sizes[h] * (sizes[h] + 1), 1e-9)), -most[h], h

    queue = sorted(entry(h) for h in np.flatnonzero(sizes < most).tolist())
    while queue:
        h = heapq.heappop(queue)[2]
        if prices[h] <= left + 1e-9:
            sizes[h], left = sizes[h] + 1, left - prices[h]
            if sizes[h] < most[h]:
                heapq.heappush(queue, entry(h))
    return sizes


def allocation(
    frame: SamplingFrame,
    n: Any,
    method: str,
    *,
    spreads: Array | None = None,
    costs: Array | None = None,
    is_budget: bool = False,
    minimum: int = 2,
) -> Array:
    """The number to add in each stratum."""
    sizes, taken = frame.sizes, frame.taken_counts
    costs = np.ones(len(sizes)) if costs is None else costs
    importance = np.ones(len(sizes)) if method == "balanced" else sizes.astype(float)
    if spreads is not None:
        # A stratum without spread is filled last, but can still be filled.
        importance *= np.maximum(spreads, 1e-9 * spreads.max()) / np.sqrt(costs)
    prices = costs if is_budget else np.ones(len(sizes))
    least = np.maximum(np.minimum(minimum, sizes), taken)
    name = "budget" if is_budget else "n"
    if n < prices @ (least - taken):
        raise OptionError(
            f"{name}={n:,} cannot give each of the {len(sizes):,} strata its minimum of {minimum}; "
            f"that takes {prices @ (least - taken):,.10g}. Raise it, or use fewer strata."
        )
    if not is_budget and n > (sizes - taken).sum():
        raise OptionError(
            f"n={n:,} is more than the {(sizes - taken).sum():,} rows left to sample."
        )
    return apportion(importance, least, sizes, prices, n + prices @ taken) - taken


@lists_options
def allocate(
    cohort: Any,
    strata: str | Sequence[str],
    n: int | None = None,
    *,
    method: str = "balanced",
    target: str | Sequence[str] | None = None,
    formula: str | None = None,
    pilot: Design | None = None,
    impute: Any = None,
    sd: Any = None,
    costs: Any = None,
    budget: float | None = None,
    minimum: int = 2,
    previous: Design | None = None,
    event: Any = None,
    seed: int = 0,
) -> pd.Series:
    """The number to sample from each stratum, in whole numbers.

    R: ``optimall::optimum_allocation``.

    Parameters
    ----------
    cohort : DataFrame
    strata : str or list of str
    n : int
        The total. Give this or `budget`.
    method : {"balanced", "proportional", "neyman"}
        Neyman's allocation minimises the variance of `target`, or uses `sd`.
    target : str or list of str, optional
        A coefficient of `formula`; several, to minimise the sum of their variances; or "auc"
        for its AUC. Without a formula, a column's mean.
    formula : str, optional
        A logistic or Cox model. It is fitted to the pilot, or else to the cohort, with phase-one
        proxies in place of what is not yet measured.
    pilot : Design, optional
        A measured first wave.
    impute : str, list of str or callable, optional
        Fill in the phase-two variables at random for the whole cohort: formulas to be fitted to
        the pilot, or a function ``(cohort, rng) -> completed cohort``. This is steadier than a
        small pilot alone, and keeps the spread that a proxy hides.
    sd, costs : dict, Series or DataFrame, optional
        The target's standard deviation, and the cost of one measurement, in each stratum.
    budget : float, optional
        The total cost, in place of `n`.
    minimum : int
        The fewest in any stratum. A variance needs 2.
    previous : Design, optional
        Waves already drawn. The result is then the number to add.
    event, seed : optional
        The outcome's label for a case, and the seed of the imputations.

    Returns
    -------
    Series
        Indexed by stratum, ready for `draw`.

    Examples
    --------
    >>> import twophase as tp
    >>> tp.allocate(tp.datasets.wilms(), "~ relapse + local_histology", 800).tolist()
    [215, 214, 215, 156]
    """
    choose("method", method, ALLOCATIONS)
    if (n is None) == (budget is None) or (budget is not None and costs is None):
        raise OptionError("Pass either n, the total to sample, or budget= together with costs=.")
    if method != "neyman" and any(v is not None for v in (target, formula, pilot, impute, sd)):
        raise OptionError("target=, formula=, pilot=, impute= and sd= are for method='neyman'.")
    if costs is not None and method != "neyman" and budget is None:
        raise OptionError(f"costs= changes a {method} allocation only together with budget=.")
    frame = SamplingFrame.of(cohort, strata, previous)
    spreads = _positive(sd, frame, "sd", "sd", zero=True)
    if method == "neyman" and spreads is None:
        spreads = stratum_spreads(frame, target, formula, pilot, impute, event, seed)
    sizes = allocation(
        frame,
        budget if n is None else whole_number("n", n),
        method,
        spreads=spreads,
        costs=_positive(costs, frame, "costs", "cost", zero=False),
        is_budget=n is None,
        minimum=whole_number("minimum", minimum),
    )
    return pd.Series(sizes, frame.strata.index, name="n")


def _positive(table: Any, frame: SamplingFrame, what: str, column: str, zero: bool) -> Array | None:
    if table is None:
        return None
    values = for_every_stratum(table, frame.strata, what, column, False)
    wrong = values < 0 if zero and values.any() else values <= 0
    if wrong.any():
        raise ValueError(f"{what} must be positive, but is not for {frame.strata.labels(wrong)}.")
    return values
