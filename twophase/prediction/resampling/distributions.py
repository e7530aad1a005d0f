"""The distributions that synthetic rows come from."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from twophase.arrays import Array, cross_product
from twophase.checks import OptionError, choose, whole_number


class Sampler(Protocol):
    """A fitted distribution."""

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """`size` rows, drawn with `rng` alone."""


@runtime_checkable
class Distribution(Protocol):
    """A family of distributions for one stratum's continuous features. Implement it for your own.

    Examples
    --------
    >>> import twophase as tp
    >>> class Box:
    ...     def fit(self, values, weights, rng):
    ...         self.low, self.high = values.min(axis=0), values.max(axis=0)
    ...         return self
    ...     def sample(self, size, rng):
    ...         return rng.uniform(self.low, self.high, (size, len(self.low)))
    >>> isinstance(Box(), tp.Distribution)
    True
    """

    def fit(self, values: Array, weights: Array, rng: np.random.Generator) -> Sampler:
        """Fit to rows by features, with weights that sum to 1. Each stratum gets its own copy."""


def is_too_small(rows: int, features: int) -> bool:
    """Whether a sample covariance would be singular."""
    return rows <= features


def _mean_and_root(values: Array, weights: Array) -> tuple[Array, Array]:
    """The mean, and a square root of the unbiased covariance."""
    mean = weights @ values
    covariance = cross_product(values - mean, weights) / (1 - weights @ weights)
    spread = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spread, spread)
    rows, features = values.shape
    if is_too_small(rows, features):
        kept = rows / (rows + features)
        correlation = kept * correlation + (1 - kept) * np.eye(features)
    # The symmetric root exists for singular matrices, and has no arbitrary signs.
    sizes, axes = np.linalg.eigh(correlation)
    return mean, spread[:, None] * (axes * np.sqrt(np.where(sizes > 1e-12, sizes, 0))) @ axes.T


@dataclass(frozen=True)
class _Elliptical:
    mean: Array
    root: Array
    df: float = np.inf

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        draws = self.root @ rng.standard_normal((len(self.mean), size))
        if np.isfinite(self.df):
            draws *= np.sqrt((self.df - 2) / rng.chisquare(self.df, size))
        draws += self.mean[:, None]
        return draws.T


@dataclass(frozen=True)
class Normal:
    """The multivariate normal, as in the paper."""

    def fit(self, values: Array, weights: Array, rng: np.random.Generator) -> Sampler:
        return _Elliptical(*_mean_and_root(values, weights))


@dataclass(frozen=True)
class Copula(Normal):
    """A Gaussian copula with empirical margins: the normal, on each feature's normal scores."""


@dataclass(frozen=True)
class StudentT:
    """The multivariate t with the sample's covariance.

    Parameters
    ----------
    df : float, optional
        Above 2. By default it is matched to the features' mean kurtosis.
    """

    df: float | None = None

    def __post_init__(self) -> None:
        if self.df is not None and not self.df > 2:
            raise OptionError(f"df must be above 2 for the covariance to exist, not {self.df!r}.")

    def fit(self, values: Array, weights: Array, rng: np.random.Generator) -> Sampler:
        mean, root = _mean_and_root(values, weights)
        squares = (values - mean) ** 2
        excess = np.mean(weights @ (squares / (weights @ squares)) ** 2) - 3
        return _Elliptical(mean, root, self.df or 4 + 6 / max(excess, 0.03))


@dataclass(frozen=True)
class _Mixed:
    shares: Array
    parts: list[_Elliptical]

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(size, self.shares)
        draws = [part.sample(n, rng) for part, n in zip(self.parts, counts, strict=True)]
        return rng.permutation(np.concatenate(draws))


@dataclass(frozen=True)
class Mixture:
    """A mixture of normals, with the number of components chosen by BIC.

    Parameters
    ----------
    max_components : int
    """

    max_components: int = 4

    def __post_init__(self) -> None:
        whole_number("max_components", self.max_components)

    def fit(self, values: Array, weights: Array, rng: np.random.Generator) -> Sampler:
        from sklearn.mixture import GaussianMixture

        rows, features = values.shape
        distinct = len(np.unique(values, axis=0))
        most = min(self.max_components, distinct // (5 * (features + 1)))
        if most < 2:
            return Normal().fit(values, weights, rng)
        centre, spread = values.mean(axis=0), values.std(axis=0)
        # scikit-learn's mixture takes no weights. Under equal ones, this keeps each row once.
        picked = np.searchsorted(np.cumsum(weights), (np.arange(rows) + 0.5) / rows)
        scaled = (values[picked] - centre) / spread
        seed = int(rng.integers(2**31))
        fits = (
            GaussianMixture(k, reg_covar=1e-3, max_iter=500, random_state=seed).fit(scaled)
            for k in range(1, most + 1)
        )
        best = min(fits, key=lambda fit: fit.bic(scaled))
        parts = [
            _Elliptical(centre + spread * mean, spread[:, None] * np.linalg.cholesky(covariance))
            for mean, covariance in zip(best.means_, best.covariances_, strict=True)
        ]
        return _Mixed(best.weights_ / best.weights_.sum(), parts)


_NAMED = {"normal": Normal, "t": StudentT, "mixture": Mixture, "copula": Copula}


def read_distribution(distribution: Any) -> Distribution:
    if isinstance(distribution, Distribution) and not isinstance(distribution, type):
        return distribution
    if not isinstance(distribution, str):
        raise OptionError(
            f"distribution must be one of {list(_NAMED)}, or an object whose "
            "fit(values, weights, rng) returns something with sample(size, rng)."
        )
    return _NAMED[choose("distribution", distribution, _NAMED)]()
