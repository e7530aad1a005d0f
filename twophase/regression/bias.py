"""Small-sample corrections of another logistic estimator."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, choose
from twophase.design.domain import Domain
from twophase.estimators.families import Logistic
from twophase.estimators.glm import GLMFit, fit_glm
from twophase.estimators.linear import constant_direction
from twophase.estimators.profile import Profile, maximise
from twophase.estimators.rare_events import FirthLikelihood, king_zeng_bias
from twophase.fitting.data import ModelData
from twophase.inference.covariance import Covariance
from twophase.regression.estimator import Estimator, Solution


def require_logistic(family: Logistic, what: str) -> None:
    if not family.is_logistic:
        raise OptionError(
            f"{what} is defined only for logistic regression. For another family or link, "
            "use method='weighted' without it."
        )


class KingZeng(Estimator):
    """Subtracts the first-order bias."""

    bias = "king-zeng"
    note = "Coefficients have King and Zeng's small-sample correction."

    def __init__(self, base: Estimator) -> None:
        super().__init__()
        self.base, self.cov_type, self.use_t = base, base.cov_type, base.use_t
        self.notes = (*base.notes, self.note)

    def solve(self, data: ModelData, start: Array | None = None, rough: bool = False) -> Solution:
        solution = self.base.solve(data, start, rough)
        if solution.separation:
            return solution
        return replace(
            solution,
            profile=None,
            params=solution.params - king_zeng_bias(solution.glm, data.counts),
        )

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        rows, columns = domain.people, len(solution.params)
        return self.base.covariance(solution, domain).scaled((rows / (rows + columns)) ** 2)


class Firth(Estimator):
    """Penalises the likelihood, so that every estimate is finite."""

    bias, use_t = "firth", False
    note = (
        "Coefficients have Firth's penalty; p-values and limits are from its profile likelihood. "
        "Risks use a refitted intercept, as the penalty pulls them towards one half."
    )

    def __init__(self, base: Estimator, refits_intercept: bool) -> None:
        super().__init__()
        self.base, self.cov_type, self.refits_intercept = base, base.cov_type, refits_intercept
        note = self.note if refits_intercept else self.note.partition(" Risks")[0]
        self.notes = (*base.notes, note)

    def solve(self, data: ModelData, start: Array | None = None, rough: bool = False) -> Solution:
        glm = self.base.solve(data, start, rough).glm
        used = glm.weights > 0
        x, y, offset = glm.x[used], glm.y[used], np.broadcast_to(glm.offset, used.shape)[used]
        likelihood = FirthLikelihood(x, y, offset, glm.weights[used])
        # Not from the unpenalised estimate, which may be infinite.
        best = maximise(likelihood, fit_glm(x, 0.9 * y + 0.05, glm.weights[used], offset).params)
        glm = glm.at_coefficients(best.params)
        profile = Profile(likelihood, best, glm.bread)
        return Solution(
            best.params,
            glm,
            None,
            profile,
            _refit_intercept(glm) if self.refits_intercept else None,
        )

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        return Covariance(self.base.covariance(solution, domain).matrix, np.inf)


def _refit_intercept(glm: GLMFit) -> Array:
    """Firth's penalty pulls risks towards one half; this undoes it (Puhr et al. 2017)."""
    direction = constant_direction(glm.x)
    if direction is None:
        raise OptionError("bias='firth' needs an intercept in the formula, to refit for risks.")
    shift = fit_glm(np.ones((len(glm.y), 1)), glm.y, glm.weights, offset=glm.eta).params
    return glm.params + direction * shift


def with_bias_correction(
    estimator: Estimator, bias: str | None, refits_intercept: bool = True
) -> Estimator:
    if choose("bias", bias, (None, "king-zeng", "firth")) is None:
        return estimator
    require_logistic(estimator.family, f"bias={bias!r}")
    return Firth(estimator, refits_intercept) if bias == "firth" else KingZeng(estimator)
