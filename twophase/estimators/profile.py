"""Maximise a smooth likelihood, freely or under linear constraints."""

from typing import NamedTuple, Protocol

import numpy as np

from twophase.arrays import Array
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


def _newton_step(point: Point, directions: Array | None, held: Array | None) -> Array:
    if directions is not None:
        return invert(point.information, directions) @ point.score
    if held is None:
        return solve(point.information, point.score)
    solved = solve(point.information, np.column_stack([point.score, held.T]))
    free, along = solved[:, 0], solved[:, 1:]
    return free - along @ solve(held @ along, held @ free)


def maximise(
    likelihood: Likelihood,
    start: Array,
    directions: Array | None = None,
    held: Array | None = None,
    first: Point | None = None,
) -> Point:
    """Newton's method with step halving; only along `directions`, or with contrasts `held`."""
    point, reach = first or likelihood(start), 3.0
    for _ in range(300):
        step = _newton_step(point, directions, held)
        gain = step @ point.information @ step if held is not None else step @ point.score
        if gain < 1e-17:
            return point
        if held is not None and gain < 1e-6:  # only the value matters, and this is within 1e-7
            score = point.score - point.information @ step
            return Point(point.params + step, point.value + gain / 2, score, point.information)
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
    along = solve(near.information, contrasts.T)
    start = near.params + along @ solve(contrasts @ along, values - contrasts @ near.params)
    return maximise(likelihood, start, held=contrasts)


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
        if abs(step) < 3e-4 or outside - inside < 1e-9:
            return centre + np.clip(distance + step, inside, outside) * wald
        highest = min(outside, 2 * distance)
        distance = distance + step if inside < distance + step < highest else (inside + highest) / 2
    return np.copysign(np.inf, root)
