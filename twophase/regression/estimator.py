"""What a regression estimator is, and the two plainest ones."""

from dataclasses import dataclass, replace

import numpy as np

from twophase.arrays import Array
from twophase.checks import FitError, listing
from twophase.design.domain import Domain
from twophase.design.redrawing import glm_influence
from twophase.estimators.families import LOGISTIC, Logistic
from twophase.estimators.glm import GLMFit, fit_glm
from twophase.estimators.profile import Profile
from twophase.estimators.separation import Separation, find_separation
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model
from twophase.inference.covariance import Covariance
from twophase.inference.influence import Influence


@dataclass(frozen=True)
class Solution:
    """An estimator's coefficients, with what inference on them needs.

    Attributes
    ----------
    glm : GLMFit
        The fit that gave the coefficients, or their starting point.
    risk_params : array or None
        The coefficients to predict with, if they are others.
    """

    params: Array
    glm: GLMFit
    separation: Separation | None = None
    profile: Profile | None = None
    risk_params: Array | None = None


class Estimator:
    """The design-weighted GLM. Other estimators change its weighting, solution or covariance.

    `fit`, cross-validation and `power` all call `solve`.
    """

    cov_type, use_t = "design-based", True
    bias: str | None = None
    notes: tuple[str, ...] = ()

    def __init__(self, family: Logistic = LOGISTIC) -> None:
        self.family = family

    def weighting(self, data: ModelData) -> tuple[Array | None, Array | float]:
        """The weights to fit with, if any, and each row's shift from population to sample."""
        return data.weights, 0.0

    def solve(self, data: ModelData, start: Array | None = None, rough: bool = False) -> Solution:
        """Separation is no error here. `rough` stops within a hundredth of a standard error."""
        weights, shift = self.weighting(data)
        tolerance = 1e-4 if rough else 1e-11
        weights = data.counts if weights is None else weights * data.counts
        glm = fit_glm(data.x, data.y, weights, data.offset + shift, self.family, start, tolerance)
        if separation := find_separation(glm):
            glm = replace(glm, directions=separation.determined)
        return Solution(glm.params, glm, separation)

    def influence(self, solution: Solution, domain: Domain) -> Influence:
        return glm_influence(solution.glm, domain)

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        return domain.covariance(self.influence(solution, domain), len(solution.params))

    def checked_solution(self, model: Model, weights: Array | None = None) -> Solution:
        """For the whole sample: it has either converged or is known to be separated."""
        weights = model.data.weights if weights is None else weights
        solution = self.solve(replace(model.data, x=model.basis.x, weights=weights))
        glm, family, separation = solution.glm, self.family, solution.separation
        at_edge = family.reaches_edge(glm.y, glm.moments.mean)
        if at_edge or not (glm.converged or separation):
            fault = "reaches the edge of the possible means" if at_edge else "did not converge"
            remedy = "Try another link or a simpler formula."
            if family.is_binary and family.link_name == "Log":
                remedy += " For risk ratios, use a Poisson family."
            raise FitError(
                f"The {family.name} {family.link_name} fit {fault}, so it has no valid estimate. "
                f"{remedy}"
            )
        if separation and self.bias:
            terms = model.coding.terms_of(separation.touches(model.basis.transform))
            raise FitError(
                f"There is separation in {listing(terms)}, so the estimate that bias={self.bias!r} "
                "corrects does not exist. Use bias='firth' with method='prior', or merge levels."
            )
        return solution


class Unweighted(Estimator):
    """The ordinary GLM."""

    cov_type, use_t = "nonrobust", False

    def weighting(self, data: ModelData) -> tuple[Array | None, Array | float]:
        return None, 0.0

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        return Covariance(solution.glm.dispersion() * solution.glm.bread, np.inf)


def model_based(matrix: Array, domain: Domain) -> Covariance:
    """With the design's degrees of freedom, where its strata give a variance at all."""
    domain.require_variance()
    return Covariance(matrix, domain.df + 1 - len(matrix))
