"""A fitted regression, in the working basis, with what inference on it needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from twophase.arrays import Array
from twophase.checks import FitError, OptionError, listing
from twophase.design.sample import Sample
from twophase.estimators.families import Logistic
from twophase.estimators.glm import GLMFit, fit_glm
from twophase.estimators.linear import Basis, solve
from twophase.estimators.profile import Likelihood, Point, maximise
from twophase.estimators.rare_events import FirthLikelihood, king_zeng_bias
from twophase.estimators.separation import Separation, find_separation
from twophase.models.data import ModelData
from twophase.resampling.training import Inputs, Observed


@dataclass(frozen=True)
class Linear:
    """Predicts from coefficients."""

    family: Logistic
    transform: Array
    params: Array

    def eta(self, inputs: Inputs) -> Array:
        return inputs.x @ (self.transform @ self.params) + inputs.offset

    def predict(self, inputs: Inputs) -> Array:
        return self.family.predicted(self.eta(inputs))


@dataclass(frozen=True)
class Profile:
    """A likelihood for tests and intervals, and the covariance that its curvature implies."""

    likelihood: Likelihood
    best: Point
    covariance: Array
    is_default: bool = False


@dataclass(frozen=True)
class Regression:
    """Coefficients of the working basis.

    Attributes
    ----------
    covariance : callable or None
        Evaluated on demand, as some designs give estimates but no variance. None if the method
        has no valid one.
    influence : callable or None
        The influence values, under the design's weights.
    """

    params: Array
    covariance: Callable[[], Array] | None
    influence: Callable[[], Array] | None = None
    separation: Separation | None = None
    profile: Profile | None = None
    use_t: bool = True
    notes: tuple[str, ...] = ()


def checked_fit(
    data: ModelData, weights: Array | None, offset: Array | float
) -> tuple[GLMFit, Separation | None]:
    """A GLM on the whole sample, which has either converged or is known to be separated."""
    fit = fit_glm(data.basis.x, data.observed.y, weights, offset=offset, family=data.family)
    separation = find_separation(fit)
    family = data.family
    at_edge = family.reaches_edge(fit.y, fit.moments.mean)
    if at_edge or not (fit.converged or separation):
        remedy = "For risk ratios, use a Poisson family." * (
            family.is_binary and family.link_name == "Log"
        )
        fault = "reaches the edge of the possible means" if at_edge else "did not converge"
        raise FitError(
            f"The {family.name} {family.link_name} fit {fault}, so it has no valid estimate. Try "
            f"another link or a simpler formula. {remedy}"
        )
    return (replace(fit, directions=separation.determined) if separation else fit), separation


def train_glm(
    observed: Observed,
    family: Logistic,
    weights: Array | None,
    shift: Array | float,
    bias: str | None,
) -> Linear:
    """A GLM for prediction only. In a fold, aliased or separated columns are no error."""
    basis, offset = Basis.of(observed.inputs.x), observed.inputs.offset + shift
    fit = fit_glm(basis.x, observed.y, weights, offset=offset, family=family)
    params = fit.params
    if bias == "firth":
        params = refit_intercept(fit, offset, firth_profile(fit, offset).best.params)
    elif bias and not find_separation(fit):
        params = params - king_zeng_bias(fit)
    return Linear(family, basis.transform, params)


def design_covariance(sample: Sample, influence: Callable[[], Array]) -> Array:
    return sample.variance(influence()).total


def model_covariance(fit: GLMFit) -> Array:
    return fit.dispersion() * fit.bread


def _scaled(covariance: Callable[[], Array], factor: float) -> Array:
    return factor * covariance()


def with_king_zeng(regression: Regression, fit: GLMFit, data: ModelData) -> Regression:
    if regression.separation:
        terms = data.encoder.coding.terms_of(regression.separation.touches(data.basis.transform))
        raise FitError(
            f"There is separation in {listing(terms)}, so the estimate that bias='king-zeng' "
            "corrects does not exist. Use bias='firth' with method='prior', or merge levels."
        )
    assert regression.covariance
    rows, columns = fit.x.shape
    return replace(
        regression,
        params=fit.params - king_zeng_bias(fit),
        covariance=partial(_scaled, regression.covariance, (rows / (rows + columns)) ** 2),
        notes=(*regression.notes, "Coefficients have King and Zeng's small-sample correction."),
    )


def firth_profile(fit: GLMFit, offset: Array | float) -> Profile:
    used = fit.weights > 0
    likelihood = FirthLikelihood(
        fit.x[used], fit.y[used], np.broadcast_to(offset, used.shape)[used]
    )
    # Not from the unpenalised estimate, which may be infinite.
    start = fit_glm(likelihood.x, 0.9 * likelihood.y + 0.05, offset=likelihood.offset).params
    best = maximise(likelihood, start)
    return Profile(likelihood, best, moved(fit, best.params, offset).bread, is_default=True)


def moved(fit: GLMFit, params: Array, offset: Array | float) -> GLMFit:
    """The same model at other coefficients."""
    return replace(fit, params=params, eta=fit.x @ params + offset, directions=None)


def constant_direction(x: Array) -> Array | None:
    """The coefficients that add 1 to every linear predictor, if there are any."""
    direction = solve(x.T @ x, x.sum(axis=0))
    return direction if np.allclose(x @ direction, 1, atol=1e-6) else None


def refit_intercept(fit: GLMFit, offset: Array | float, params: Array) -> Array:
    """Firth's penalty pulls risks towards one half; this undoes it (Puhr et al. 2017)."""
    direction = constant_direction(fit.x)
    if direction is None:
        raise OptionError("bias='firth' needs an intercept in the formula, to refit for risks.")
    ones = np.ones((len(fit.y), 1))
    return (
        params
        + direction * fit_glm(ones, fit.y, fit.weights, offset=fit.x @ params + offset).params
    )
