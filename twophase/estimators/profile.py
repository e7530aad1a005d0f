"""Maximise a smooth likelihood, freely or under linear constraints."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from twophase.arrays import Array, ratio
from twophase.checks import FitError
from twophase.estimators.linear import invert, solve


class Point(NamedTuple):
    """A log-likelihood with its derivatives."""

    params: Array
    value: float
    score: Array
    information: Array


Likelihood = Callable[[Array], Point]


def maximise(likelihood: Likelihood, start: Array, directions: Array | None = None) -> Point:
    """Newton's method with step halving, along `directions` only if they are given."""
    point = likelihood(start)
    directions = np.eye(len(start)) if directions is None else directions
    for _ in range(300):
        information = directions.T @ point.information @ directions
        step = directions @ solve(information, directions.T @ point.score)
        gain = step @ point.score
        if gain < 1e-17:
            return point
        for _ in range(40):
            proposed = likelihood(point.params + step)
            if proposed.value >= point.value - 1e-12 * (1 + abs(point.value)):
                break
            step = step / 2
        else:
            break
        point = proposed
        if gain < 1e-12:
            return point
    raise FitError(
        "The likelihood could not be maximised. Simplify the formula, or use method='weighted'."
    )


def likelihood_ratio(likelihood: Likelihood, best: Point, contrasts: Array, values: Array) -> float:
    """Twice the fall in the log-likelihood when ``contrasts @ params`` is held at `values`."""
    covariance = invert(best.information)
    gap = solve(contrasts @ covariance @ contrasts.T, values - contrasts @ best.params)
    start = best.params + covariance @ contrasts.T @ gap
    scale = ratio(1.0, np.sqrt(best.information.diagonal()))
    rows = contrasts * scale
    directions = linalg.null_space(rows / np.linalg.norm(rows, axis=1)[:, None]) * scale[:, None]
    return max(2 * (best.value - maximise(likelihood, start, directions).value), 0.0)


def profile_interval(
    likelihood: Likelihood, best: Point, contrast: Array, cutoff: float
) -> tuple[float, float]:
    """The values of one contrast at which the likelihood ratio reaches `cutoff`."""
    from scipy.optimize import brentq

    centre = contrast @ best.params
    wald = np.sqrt(cutoff * contrast @ solve(best.information, contrast))

    def excess(distance: float, side: int) -> float:
        value = np.array([centre + side * distance * wald])
        return np.sqrt(likelihood_ratio(likelihood, best, contrast[None], value)) - np.sqrt(cutoff)

    def limit(side: int) -> float:
        near, far = 0.0, 1.1
        while excess(far, side) < 0:
            near, far = far, 1.5 * far
            if far > 200:
                return side * np.inf
        return centre + side * wald * brentq(excess, near, far, (side,), xtol=1e-9)

    return limit(-1), limit(1)
