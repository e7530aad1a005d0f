"""Maximise a smooth likelihood, freely or under linear constraints."""

from typing import NamedTuple, Protocol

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


class Likelihood(Protocol):
    @property
    def x(self) -> Array: ...

    def __call__(self, params: Array) -> Point: ...


class Profile(NamedTuple):
    """A likelihood, its maximum, and the covariance that its curvature there implies."""

    likelihood: Likelihood
    best: Point
    covariance: Array


def maximise(likelihood: Likelihood, start: Array, directions: Array | None = None) -> Point:
    """Newton's method with step halving, along `directions` only if they are given."""
    point, reach = likelihood(start), 3.0
    directions = np.eye(len(start)) if directions is None else directions
    for _ in range(300):
        information = directions.T @ point.information @ directions
        step = directions @ solve(information, directions.T @ point.score)
        gain = step @ point.score
        if gain < 1e-17:
            return point
        # Far from the maximum, a full step can land where risks are 0 and the curvature is gone.
        if (longest := np.abs(likelihood.x @ step).max()) > reach:
            step, reach = step * (reach / longest), 1.5 * reach
        for _ in range(40):
            proposed = likelihood(point.params + step)
            if proposed.value >= point.value - 1e-12 * (1 + abs(point.value)):
                break
            step = step / 2
        else:
            break
        # Firth's curvature is overstated, so where the likelihood is flat its steps are too short.
        while (
            gain > 1e-12
            and proposed.value - point.value > 0.8 * step @ point.score
            and longest < reach
        ):
            step, longest = 2 * step, 2 * longest
            if not (further := likelihood(point.params + step)).value > proposed.value:
                break
            proposed = further
        point = proposed
        if gain < 1e-12:
            return point
    raise FitError(
        "The likelihood could not be maximised. Simplify the formula, or use method='weighted'."
    )


def _constrained(likelihood: Likelihood, near: Point, contrasts: Array, values: Array) -> Point:
    """The maximum with ``contrasts @ params`` held at `values`."""
    covariance = invert(near.information)
    gap = solve(contrasts @ covariance @ contrasts.T, values - contrasts @ near.params)
    scale = ratio(1.0, np.sqrt(near.information.diagonal()))
    rows = contrasts * scale
    directions = linalg.null_space(rows / np.linalg.norm(rows, axis=1)[:, None]) * scale[:, None]
    return maximise(likelihood, near.params + covariance @ contrasts.T @ gap, directions)


def likelihood_ratio(likelihood: Likelihood, best: Point, contrasts: Array, values: Array) -> float:
    """Twice the fall in the log-likelihood when ``contrasts @ params`` is held at `values`."""
    return max(2 * (best.value - _constrained(likelihood, best, contrasts, values).value), 0.0)


def profile_limit(likelihood: Likelihood, best: Point, contrast: Array, root: float) -> float:
    """The contrast's value at which the signed root of the likelihood ratio is `root`.

    That root is nearly linear, so Newton's method needs few steps. It is kept within a bracket.
    """
    along = solve(best.information, contrast)
    along *= root / np.sqrt(contrast @ along)  # to the Wald limit
    centre, wald = contrast @ best.params, contrast @ along
    inside, outside, distance, point = 0.0, np.inf, 1.0, best
    for _ in range(100):
        point = _constrained(
            likelihood, point, contrast[None], np.array([centre + distance * wald])
        )
        reached = np.sqrt(max(2 * (best.value - point.value), 1e-300))
        inside, outside = (distance, outside) if reached < abs(root) else (inside, distance)
        step = (abs(root) - reached) * reached / max(-point.score @ along, 1e-300)
        if abs(step) < 1e-5 or outside - inside < 1e-9:
            return centre + np.clip(distance + step, inside, outside) * wald
        highest = min(outside, 2 * distance)
        distance = distance + step if inside < distance + step < highest else (inside + highest) / 2
    return np.copysign(np.inf, root)
