"""Cox regression with a design's weights."""

from dataclasses import dataclass, replace

import numpy as np

from twophase.arrays import Array, group_sums, ratio
from twophase.checks import choose
from twophase.design.domain import Domain
from twophase.design.redrawing import with_redrawn_rows
from twophase.estimators.cox import CoxFit, PartialLikelihood
from twophase.estimators.families import AtLeastOne
from twophase.estimators.glm import GLMFit
from twophase.estimators.linear import invert, row_variances
from twophase.estimators.profile import maximise
from twophase.estimators.risk_sets import RiskSets
from twophase.estimators.separation import vanished_information
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model
from twophase.inference.covariance import Covariance
from twophase.inference.influence import Influence
from twophase.regression.estimator import Estimator, Solution

AT_LEAST_ONE = AtLeastOne()


@dataclass(frozen=True, kw_only=True)
class CoxSolution(Solution):
    """Its `glm` is a binary model with nearly the same scores, for the small-sample variance."""

    fit: CoxFit
    bread: Array
    scores: Array
    owners: Array | None

    def leverage(self) -> Array:
        """Each person's, at most a half as in a logistic fit."""
        rows = self.glm.weights * self.fit.expected() * row_variances(self.glm.x, self.bread)
        return np.minimum(self.by_person(rows), 0.5)

    def by_person(self, values: Array) -> Array:
        return (
            values
            if self.owners is None
            else group_sums(values, self.owners, self.owners.max() + 1)
        )


class Cox(Estimator):
    """The design-weighted partial likelihood (Binder 1992)."""

    def __init__(self, ties: str = "efron") -> None:
        super().__init__(AT_LEAST_ONE)
        self.ties = choose("ties", ties, ("efron", "breslow"))

    def solve(
        self, data: ModelData, start: Array | None = None, rough: bool = False
    ) -> CoxSolution:
        """`data.x` has no constant."""
        assert data.follow_up
        weights = data.weights if self.use_t else data.counts
        scale, sets = weights.mean(), RiskSets(data.follow_up, data.y == 1)
        likelihood = PartialLikelihood(data.x, data.offset, weights / scale, sets, self.ties)
        first = likelihood(np.zeros(data.x.shape[1]))
        best = maximise(likelihood, first.params, first=first)
        separation = (
            vanished_information(first.information, best.information) if len(best.params) else None
        )
        directions = separation.determined if separation else None
        fit = CoxFit(replace(likelihood, weights=weights), best.params)
        expected, deviations = fit.expected(), fit.deviations()
        # A case would have been followed for about twice as long, had it not been one.
        eta = np.log(np.clip(expected * (1 + data.y), 1e-12, 30))
        centred = ratio(deviations.T, expected).T
        glm = GLMFit(centred, data.y, weights, 0.0, self.family, best.params, eta, True, directions)
        bread, scores = invert(scale * best.information, directions), fit.scores(None, deviations)
        return CoxSolution(
            best.params, glm, separation, fit=fit, bread=bread, scores=scores, owners=data.owners
        )

    def checked_solution(self, model: Model, weights: Array | None = None) -> CoxSolution:
        weights = model.data.weights if weights is None else weights
        return self.solve(replace(model.data, x=model.basis.x, weights=weights))

    def influence(self, solution: Solution, domain: Domain) -> Influence:
        assert isinstance(solution, CoxSolution)
        values, glm = solution.by_person((solution.bread @ solution.scores.T).T), solution.glm
        if not domain.scheme.small_sample:
            return Influence(values)
        influence = Influence(values, solution.leverage())
        return with_redrawn_rows(influence, glm, domain) if solution.owners is None else influence


class UnweightedCox(Cox):
    cov_type, use_t = "nonrobust", False

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        assert isinstance(solution, CoxSolution)
        return Covariance(solution.bread, np.inf)
