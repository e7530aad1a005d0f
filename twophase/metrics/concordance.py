"""Harrell's concordance index, with a design's weights."""

from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, lists_options
from twophase.data.follow_up import EVENT, FollowUp
from twophase.formula.formula import is_time_to_event
from twophase.inference.estimates import Estimates
from twophase.inference.influence import Influence, Linearised
from twophase.metrics.scored import read_times


def _earlier_in_run(keys: Array, weights: Array) -> Array:
    before = np.cumsum(weights) - weights
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return before - np.repeat(before[starts], np.diff(starts, append=len(keys)))


def _earlier_and_lower(ranks: Array, weights: Array) -> Array:
    """For each item, the weight of the earlier ones of lower rank, with ties counting half.

    Splitting by one binary digit at a time keeps alike ranks together and in their order.
    """
    order, total = np.arange(len(ranks)), np.zeros(len(ranks))
    for digit in reversed(range(int(ranks.max()).bit_length())):
        is_high = (ranks[order] >> digit) % 2 == 1
        total[order] += is_high * _earlier_in_run(
            ranks[order] >> (digit + 1), weights[order] * ~is_high
        )
        order = np.r_[order[~is_high], order[is_high]]
    total[order] += _earlier_in_run(ranks[order], weights[order]) / 2
    return total


def linearised_concordance(follow_up: FollowUp, score: Array, weights: Array) -> Linearised:
    """Each row stands in the list as one at risk, and a case once more for its event."""
    size, is_event = len(score), follow_up.status == EVENT
    rows = np.r_[np.arange(size), np.flatnonzero(is_event)]
    as_case = np.arange(len(rows)) >= size
    # From the latest time back. A case outlasts no case of its own time, but the censored do.
    order = np.lexsort((np.where(as_case, 1, 2 * is_event[rows]), -follow_up.exit[rows]))
    rows, as_case = rows[order], as_case[order]
    ranks = np.unique(score, return_inverse=True)[1][rows]
    at_risk, events = weights[rows] * ~as_case, weights[rows] * as_case
    higher_later = _earlier_and_lower(ranks.max() - ranks[::-1], events[::-1])[::-1]
    right = np.bincount(rows, np.where(as_case, _earlier_and_lower(ranks, at_risk), higher_later))
    pairs = np.bincount(
        rows, np.where(as_case, np.cumsum(at_risk), events.sum() - np.cumsum(events))
    )
    if not weights @ pairs:
        raise ValueError("No case can be compared with someone who was followed for longer.")
    index = float(weights @ right / (weights @ pairs))
    return Linearised(index, Influence(2 * (right - index * pairs) / (weights @ pairs)), "logit")


@lists_options
def concordance(
    y: str, score: Any, design: Any = None, *, event: Any = None, subset: Any = None
) -> Estimates:
    """The share of comparable pairs in which the earlier event has the higher score.

    R: ``survival::concordance(reverse=TRUE)``. Competing events count as censored.

    Parameters
    ----------
    y : str
        Such as ``"Surv(time, died)"``.
    score, design, event, subset
        As in `auc`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> rows = pd.DataFrame({"time": [1, 2, 3, 4], "died": [1, 1, 0, 0], "score": [4, 2, 3, 1]})
    >>> tp.concordance("Surv(time, died)", "score", rows).estimate.round(2).tolist()
    [0.8]
    """
    if not is_time_to_event(y):
        raise OptionError(
            'The outcome must be such as "Surv(time, died)". For a binary one, use auc.'
        )
    follow_up, domain, parts, notes, (values,) = read_times(
        y, {"score": score}, design, event, subset
    )
    parts.require_population("The concordance index")
    if follow_up.entry is not None:
        raise ValueError(
            "Validation needs times from the moment of prediction: Surv(time, status)."
        )
    index = domain.estimate(linearised_concordance(follow_up, values, domain.weights))
    return Estimates(
        "Concordance index", {"concordance": index}, [("Design", parts.description)], notes
    )
