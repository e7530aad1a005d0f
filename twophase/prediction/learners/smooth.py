"""A smooth risk model that chooses its own flexibility: lines, curves and pairwise products."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twophase.arrays import Array, ratio
from twophase.estimators.penalised import principal_axes
from twophase.estimators.smooth import fit_smooth

WIDE = 100  # features, past which picking some for curves would flatter the held-out scores
_MOST_AXES = 1000
_MOST_CURVES, _MOST_PAIRED, _WAVES = 30, 20, 6
# Prior variances of the coefficients; the data then raise or lower each.
_INTERCEPT, _LINE, _PRODUCT, _CURVE = 4.0, 0.03, 0.001, 0.001


@dataclass(frozen=True)
class SmoothBasis:
    """Columns that do not depend on the features' units, and are bounded beyond their range."""

    low: Array
    high: Array
    centre: Array
    scale: Array
    curves: dict[int, tuple[Array, Array]]  # a feature's values, and their places in [0, 1]
    paired: Array

    @classmethod
    def of(cls, x: Array, residuals: Array) -> "SmoothBasis":
        low, high = x.min(axis=0), x.max(axis=0)
        is_binary = ((x == low) | (x == high)).all(axis=0)
        inner = np.quantile(x, [0.002, 0.998], axis=0)
        keep_range = is_binary | (inner[0] == inner[1])
        low, high = np.where(keep_range, [low, high], inner)
        clipped = np.clip(x, low, high)
        centre = clipped.mean(axis=0)
        scale = ratio(1.0, np.where(is_binary, (high - low) / 2, clipped.std(axis=0)))
        if x.shape[1] > WIDE:
            return cls(low, high, centre, scale, {}, np.arange(0))
        # Only many features are screened, by each feature's linear and quadratic association.
        z = (clipped - centre) * scale
        signal = sum(
            ratio(residuals @ v, np.linalg.norm(v, axis=0)) ** 2 for v in (z, z**2 - (z**2).mean(0))
        )
        ranked = np.argsort(-signal, kind="stable")
        curved = sorted([j for j in ranked.tolist() if not is_binary[j]][:_MOST_CURVES])
        curves = {j: _places(x[:, j]) for j in curved}
        return cls(low, high, centre, scale, curves, np.sort(ranked[:_MOST_PAIRED]))

    def blocks(self) -> tuple[Array, Array]:
        """The block of each column, and each block's prior variance."""
        products = len(self.paired) * (len(self.paired) - 1) // 2
        sizes = [1, len(self.centre), products, *[_WAVES] * len(self.curves)]
        variances = [_INTERCEPT, _LINE, _PRODUCT, *[_CURVE] * len(self.curves)]
        return np.repeat(np.arange(len(sizes)), sizes), np.array(variances)

    def expand(self, x: Array) -> Array:
        z = ((np.clip(x, self.low, self.high) - self.centre) * self.scale).T
        bounded = np.clip(z[self.paired], -2.5, 2.5)
        first, second = np.triu_indices(len(self.paired), 1)
        curves = [_waves(np.interp(x[:, j], *curve)) for j, curve in self.curves.items()]
        return np.vstack([np.ones(len(x)), z, bounded[first] * bounded[second], *curves]).T

    def combined(self, x: Array, params: Array) -> Array:
        """In blocks, as the basis can be much wider than x."""
        blocks = np.array_split(x, min(1 + len(x) * len(params) // 2_000_000, max(len(x), 1)))
        return np.concatenate([self.expand(block) @ params for block in blocks])


def _waves(places: Array) -> Array:
    """Cosines of falling size, which prefer slow bends. cos(kt) is Chebyshev's T_k(cos t)."""
    cosines = np.polynomial.chebyshev.chebvander(np.cos(np.pi * places), _WAVES).T[1:]
    return cosines * (2.8 / np.maximum(np.arange(1, _WAVES + 1), 2))[:, None]


def _places(values: Array) -> tuple[Array, Array]:
    """Between ranks and normal scores, so that the tails get room without dominating."""
    distinct, counts = np.unique(values, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / len(values)
    scores = special.ndtri(np.clip(ranks, 0.005, 0.995))
    places = (ranks + scores / 5.2 + 0.5) / 2
    if len(distinct) <= 30:
        return distinct, places
    # Each knot is a mean over five or more values, so that a shared model lists nobody's own.
    bins = np.arange(len(distinct)) * min(len(distinct) // 5, 2000) // len(distinct)
    return np.bincount(bins, distinct) / np.bincount(bins), np.bincount(bins, places) / np.bincount(
        bins
    )


@dataclass(frozen=True)
class SmoothModel:
    """Log-odds relative to each group's own."""

    basis: SmoothBasis
    params: Array

    @classmethod
    def fit(cls, x: Array, y: Array, weights: Array, groups: Array) -> tuple["SmoothModel", Array]:
        """The model, and each row's leave-one-out score."""
        offset = special.logit(np.bincount(groups, y) / np.bincount(groups))[groups]
        basis = SmoothBasis.of(x, weights * (y - special.expit(offset)))
        z, (blocks, variances) = basis.expand(x), basis.blocks()
        if x.shape[1] > WIDE:
            variances[1] *= WIDE / x.shape[1]  # together they are expected to say no more
        if z.shape[1] > len(z) and x.shape[1] > WIDE:  # ridge regression is the same on these axes
            scores, to_axes = principal_axes(z[:, 1:], _MOST_AXES)
            rotated = np.column_stack([z[:, 0], scores])
            fit = fit_smooth(
                rotated, y, weights, offset, groups, blocks[: rotated.shape[1]], variances
            )
            params = np.r_[fit.params[0], to_axes @ fit.params[1:] @ z[:, 1:]]
            return cls(basis, params), fit.left_out - offset
        fit = fit_smooth(z, y, weights, offset, groups, blocks, variances)
        return cls(basis, fit.params), fit.left_out - offset

    def scores(self, x: Array) -> Array:
        return self.basis.combined(x, self.params)
