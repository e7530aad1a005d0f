"""What an estimator tells a design about itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from twophase.arrays import Array


@dataclass(frozen=True)
class Redrawn:
    """Each sampled row as a control and as a case, had its outcome been redrawn from the fit.

    Attributes
    ----------
    chances, weights, cells, values : array
        A row's chance of each outcome, with the design weight, cell and influence that it would
        then have. The first axis is the outcome.
    observed : array
        Each row's real outcome.
    share : float
        How much of the variance to take from these rows, and not from the real ones.
    """

    chances: Array
    weights: Array
    cells: Array
    values: Array
    observed: Array
    share: float


@dataclass(frozen=True)
class Influence:
    """An estimator's error is the weighted sum of `values`, which have a row for each sampled row.

    The other fields serve the small-sample variance, and may be left out.

    Attributes
    ----------
    leverage : array
        The share of each row's deviation that the fit absorbs.
    spread : array or None
        The standard deviation of `values` under a working model, up to one factor.
    undetermined : array
        A row for each direction that one cluster alone determines.
    """

    values: Array
    leverage: Array | float = 0.0
    spread: Array | None = None
    redrawn: Redrawn | None = None
    undetermined: Array = field(default_factory=lambda: np.empty(0))

    def mapped(self, linear: Callable[[Array], Array]) -> "Influence":
        """That of a linear function of the estimates."""
        spread = None if self.spread is None else linear(self.spread)
        redrawn = self.redrawn
        if redrawn is not None:
            redrawn = replace(redrawn, values=linear(redrawn.values))
        undetermined = linear(self.undetermined) if self.undetermined.size else self.undetermined
        return Influence(linear(self.values), self.leverage, spread, redrawn, undetermined)

    def __matmul__(self, gradient: Array) -> "Influence":
        return self.mapped(lambda values: values @ gradient)

    def __mul__(self, factor: float) -> "Influence":
        return self.mapped(lambda values: values * factor)

    def __add__(self, other: "Influence") -> "Influence":
        """A part that was not redrawn is taken to be the same for either outcome."""
        spreads = [each.spread for each in (self, other) if each.spread is not None]
        redrawn = self.redrawn or other.redrawn
        if redrawn is not None:
            a, b = (each.redrawn.values if each.redrawn else each.values for each in (self, other))
            redrawn = replace(redrawn, values=a + b)
        leverage = np.maximum(self.leverage, other.leverage)
        spread = np.sum(spreads, axis=0) if spreads else None
        lone = [each.undetermined for each in (self, other) if each.undetermined.size]
        undetermined = np.sum(lone, axis=0) if lone else self.undetermined
        return Influence(self.values + other.values, leverage, spread, redrawn, undetermined)


def stacked(influences: Sequence[Influence]) -> Influence:
    """Those of several estimates side by side. All must have redrawn rows, or none."""
    last, size = influences[-1], len(influences[-1].values)
    redrawn = last.redrawn
    if redrawn is not None:
        parts = [each.redrawn.values.reshape(2, size, -1) for each in influences if each.redrawn]
        redrawn = replace(redrawn, values=np.concatenate(parts, axis=2))
    return Influence(
        np.column_stack([each.values for each in influences]), last.leverage, None, redrawn
    )


@dataclass(frozen=True)
class Linearised:
    """One estimate, with its influence.

    Attributes
    ----------
    scale : {"plain", "log", "logit"}
        That on which its interval is symmetric.
    fold_effects : array
        After cross-validation: values whose squares sum to the covariance between folds.
    """

    estimate: float
    influence: Influence
    scale: str = "plain"
    fold_effects: Array = field(default_factory=lambda: np.zeros(1))

    def __sub__(self, other: "Linearised") -> "Linearised":
        influence = self.influence + other.influence * -1
        fold_effects = self.fold_effects - other.fold_effects
        return Linearised(self.estimate - other.estimate, influence, "plain", fold_effects)

    def __truediv__(self, other: "Linearised") -> "Linearised":
        ratio = self.estimate / other.estimate
        return weighted_sum([self, other], np.array([1, -ratio]) / other.estimate, ratio, "log")


def weighted_sum(
    parts: Sequence[Linearised], factors: Array, estimate: float = 0.0, scale: str = "plain"
) -> Linearised:
    """An estimate whose error is that sum of the parts' errors."""
    first, *others = (part.influence * factor for part, factor in zip(parts, factors, strict=True))
    effects = sum((p.fold_effects * k for p, k in zip(parts, factors, strict=True)), np.zeros(1))
    return Linearised(estimate, sum(others, first), scale, effects)


def averaged(repeats: Iterable[Linearised]) -> Linearised:
    """The mean of estimates from the same rows."""
    first, *others = every = list(repeats)
    influence = sum((each.influence for each in others), first.influence) * (1 / len(every))
    fold_effects = np.hstack([each.fold_effects for each in every]) / np.sqrt(len(every))
    estimate = float(np.mean([each.estimate for each in every]))
    return Linearised(estimate, influence, first.scale, fold_effects)


def weighted_mean(values: Array, weights: Array, scale: str = "plain") -> Linearised:
    total = weights.sum()
    mean = float(weights @ values / total)
    return Linearised(mean, Influence((values - mean) / total), scale)
