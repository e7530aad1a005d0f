"""What the Newton solver needs from a family and link."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from twophase.arrays import Array


class Moments(NamedTuple):
    mean: Array
    score: Array  # of each row, with respect to its linear predictor
    information: Array  # expected


class Logistic:
    """The default family, written out: ensembles fit it hundreds of times."""

    name, link_name = "Binomial", "Logit"
    is_binary = is_logistic = has_fixed_scale = True

    @property
    def description(self) -> str:
        return f"GLM, {self.name} family, {self.link_name} link"

    def mean(self, eta: Array) -> Array:
        # Several times faster than scipy's expit, as NumPy's exp is vectorised.
        odds_against = np.exp(np.minimum(-eta, 700))
        odds_against += 1
        return np.reciprocal(odds_against, out=odds_against)

    def predicted(self, eta: Array) -> Array:
        """The mean as users get it. A log link can pass 1 beyond the fitted rows; a risk cannot."""
        return np.clip(self.mean(eta), 0, 1) if self.is_binary else self.mean(eta)

    def within_range(self, limits: Array, eta: Array) -> Array:
        """Each row's limits for its linear predictor, cut off where the mean's range ends."""
        return limits

    def link(self, mean: Any) -> Any:
        return special.logit(mean)

    def slope(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return mean * (1 - mean)

    def moments(self, y: Array, eta: Array) -> Moments:
        mean = self.mean(eta)
        return Moments(mean, y - mean, mean * (1 - mean))

    def curvature(self, y: Array, eta: Array, moments: Moments) -> Array:
        return moments.information

    def deviance(self, y: Array, eta: Array, weights: Array) -> float:
        return 2 * float(weights @ (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta))

    def escapes(self, y: Array) -> Array:
        """The direction in which each row's linear predictor can run off to fit it exactly."""
        return 2 * y - 1

    def reaches_edge(self, y: Array, mean: Array) -> bool:
        """Whether a finite fit has a mean at the end of its range, where a sandwich gives p = 0."""
        return False

    def check_range(self, y: Array, name: str) -> None:
        """A binary outcome is checked when it is encoded."""


class AtLeastOne(Logistic):
    """The chance of an event, where the linear predictor is the log of the cumulative hazard."""

    link_name, is_logistic = "CLogLog", False

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(np.minimum(eta, 6)))

    def link(self, mean: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(-np.log1p(-mean))

    def slope(self, eta: Array) -> Array:
        return np.exp(eta - np.exp(np.minimum(eta, 6)))

    def moments(self, y: Array, eta: Array) -> Moments:
        hazard, mean = np.exp(eta), self.mean(eta)
        return Moments(mean, (y - mean) * hazard / mean, hazard**2 * (1 - mean) / mean)


class Family(Logistic):
    """Any other of statsmodels' families and links."""

    is_logistic = False

    def __init__(self, family: Any) -> None:
        self.family = family
        self.name, self.link_name = type(family).__name__, _link_name(family.link)
        self.is_binary = self.name == "Binomial"
        self.has_fixed_scale = self.name in ("Binomial", "Poisson", "NegativeBinomial")

    def mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.family.link.inverse(eta)

    def within_range(self, limits: Array, eta: Array) -> Array:
        power = getattr(self.family.link, "power", None)
        if power is None or (power == 1 and self.name == "Gaussian"):
            return limits
        # At 0 the mean is 0 or infinite, and past it the link gives nothing or folds back.
        return np.where(limits * eta[:, None] < 0, np.copysign(0, eta)[:, None], limits)

    def link(self, mean: Any) -> Any:
        return self.family.link(np.asarray(mean))

    def slope(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.family.link.inverse_deriv(eta)

    def moments(self, y: Array, eta: Array) -> Moments:
        mean, slope = self.mean(eta), self.slope(eta)
        gain = slope / np.maximum(self.family.variance(mean), 1e-300)
        return Moments(mean, (y - mean) * gain, slope * gain)

    def curvature(self, y: Array, eta: Array, moments: Moments) -> Array:
        """The observed information where it is usable, as Fisher scoring can crawl or cycle."""
        link, variance, mean = self.family.link, self.family.variance, moments.mean
        with np.errstate(all="ignore"):
            bend = link.inverse_deriv2(eta) / variance(mean)
            bend -= moments.information * variance.deriv(mean) / variance(mean)
            observed = moments.information - (y - mean) * bend
        if np.isfinite(observed).all() and (observed > -1e-6 * moments.information).all():
            return np.maximum(observed, 1e-6 * moments.information)
        return moments.information

    def deviance(self, y: Array, eta: Array, weights: Array) -> float:
        mean = self.mean(eta)
        bounded_link = self.is_binary and self.link_name not in ("Log", "LogC", "Identity")
        too_low = self.name != "Gaussian" and mean.min() <= 0
        if not bounded_link and (too_low or (self.is_binary and mean.max() >= 1)):
            return np.inf
        with np.errstate(all="ignore"):
            return float(self.family.deviance(y, mean, var_weights=weights))

    def escapes(self, y: Array) -> Array:
        if self.link_name == "Log":
            return np.where(y == 0, -1.0, 0.0)
        if self.is_binary and self.link_name not in ("LogC", "Identity"):
            return 2 * y - 1
        return np.zeros_like(y)

    def reaches_edge(self, y: Array, mean: Array) -> bool:
        is_end = self.is_binary | (self.has_fixed_scale & (y == 0))
        return bool(np.any(is_end & (self.escapes(y) == 0) & (np.abs(y - mean) < 1e-6)))

    def check_range(self, y: Array, name: str) -> None:
        positive = self.name in ("Gamma", "InverseGaussian")
        wrong = y <= 0 if positive else y < 0
        if self.name != "Gaussian" and wrong.any():
            raise ValueError(
                f"The {self.name} family needs {name!r} to be "
                f"{'positive' if positive else 'zero or more'}, but it is not in {wrong.sum():,} "
                f"rows (the least is {y.min():g}). Correct them, or choose another family."
            )


def _link_name(link: Any) -> str:
    """statsmodels' old names, such as links.log, are subclasses of the new ones."""
    return next(kind.__name__ for kind in type(link).__mro__ if kind.__name__[0].isupper())


LOGISTIC = Logistic()
_NAMED = ("Binomial", "Poisson", "Gaussian", "Gamma")


def read_family(family: Any) -> Logistic:
    """From a statsmodels family, or None for logistic regression."""
    if family is None:
        return LOGISTIC
    from statsmodels.genmod import families

    if isinstance(family, str) and family.lower().removeprefix("quasi").title() in _NAMED:
        family = getattr(families, family.lower().removeprefix("quasi").title())
    if isinstance(family, type) and issubclass(family, families.Family):
        family = family()
    if not isinstance(family, families.Family):
        raise TypeError(
            f"family must be 'binomial', 'poisson', 'gaussian', 'gamma' or a statsmodels family, "
            f"not {family!r}. After "
            "`import statsmodels.api as sm`, write family=sm.families.Poisson(), for example."
        )
    if isinstance(family, families.Binomial) and _link_name(family.link) == "Logit":
        return LOGISTIC
    return Family(family)
