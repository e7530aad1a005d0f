"""Semiparametric maximum likelihood."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array, by_outcome, renumber
from twophase.design.domain import Domain
from twophase.estimators.linear import constant_direction, invert, larger_covariance
from twophase.estimators.prior import OutcomeTable
from twophase.estimators.profile import Profile, maximise
from twophase.estimators.semiparametric import ProfileLikelihood
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model
from twophase.inference.covariance import Covariance
from twophase.inference.influence import Influence
from twophase.regression.bias import require_logistic
from twophase.regression.estimator import Estimator, Solution, Unweighted, model_based
from twophase.regression.kinds import LikelihoodResults
from twophase.regression.offsets import StratumOffsets
from twophase.regression.outcome_strata import (
    is_selected_on_predictors,
    outcome_strata,
    refuse_clusters,
    refuse_undefined,
)
from twophase.regression.procedure import Regression

_FEWEST_ROWS = 15
_AS_IF_INFINITE = 1e9  # members for each sampled row, where a prevalence is known exactly


class OrdinaryLikelihood(Estimator):
    """For selection on the predictors alone, where the sample can stand for the cohort."""

    cov_type = "inverse profile information"
    starter: Estimator = Unweighted()

    def likelihood(self, data: ModelData) -> ProfileLikelihood:
        strata = np.zeros(len(data), dtype=np.intp)
        sizes = by_outcome(strata, data.y, 1, data.counts)
        return ProfileLikelihood(data.x, data.y, data.offset, strata, sizes, data.counts)

    def solve(self, data: ModelData, start: Array | None = None, rough: bool = False) -> Solution:
        first, likelihood = self.starter.solve(data, start, rough), self.likelihood(data)
        directions = first.glm.directions
        best = maximise(likelihood, first.params, directions)
        profile = Profile(likelihood, best, invert(best.information, directions))
        return Solution(best.params, first.glm, first.separation, profile)

    def influence(self, solution: Solution, domain: Domain) -> Influence:
        assert solution.profile and isinstance(solution.profile.likelihood, ProfileLikelihood)
        likelihood, directions = solution.profile.likelihood, solution.glm.directions
        return Influence(likelihood.influence(solution.params, directions, domain.weights))

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        assert solution.profile
        return model_based(solution.profile.covariance, domain)


class Semiparametric(OrdinaryLikelihood):
    """Scott and Wild's likelihood, which also uses each cell's size in phase one."""

    def __init__(self, table: OutcomeTable, sizes: Array) -> None:
        super().__init__()
        self.table, self.sizes, self.starter = table, table.arranged(sizes), StratumOffsets(table)
        self.shift = 0.0  # of the log-odds, from the population to phase one
        if table.fixed_totals is not None:
            scale = table.totals / sizes
            self.shift = float(np.log(scale[~table.is_case][0] / scale[table.is_case][0]))

    def likelihood(self, data: ModelData) -> ProfileLikelihood:
        used, strata = renumber(self.table.strata[data.cells], len(self.sizes))
        # A fold can take a cell's only row, and then nothing is known of its members.
        sizes = np.where(by_outcome(strata, data.y, len(used)) > 0, self.sizes[used], 0)
        return ProfileLikelihood(
            data.x, data.y, data.offset + self.shift, strata, sizes, data.counts
        )

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        """Over many strata, the information takes some of the rows' noise for signal."""
        implied = self._implied(solution, domain)
        subsampled = self.table.arranged(self.table.fractions < 1).any(axis=1) & self.table.in_use
        if not domain.scheme.small_sample or subsampled.sum() < 3:
            return implied
        sandwich = domain.covariance(self.influence(solution, domain), len(solution.params))
        return replace(sandwich, matrix=larger_covariance(sandwich.matrix, implied.matrix))

    def _implied(self, solution: Solution, domain: Domain) -> Covariance:
        implied = super().covariance(solution, domain)
        if self.table.fixed_totals is None:
            return implied
        # The numbers of cases and controls in phase one were fixed, not random.
        constant = constant_direction(solution.glm.x)
        assert constant is not None
        fixed = np.sum(1 / self.table.fixed_totals) * np.outer(constant, constant)
        return Covariance(implied.matrix - fixed, implied.most_df)


def refuse_tiny_strata(table: OutcomeTable, sampled: Array, sizes: Array) -> None:
    """The likelihood bends the coefficients until a stratum's few rows explain its counts."""
    rows, members = (table.arranged(each).sum(axis=1)[table.in_use] for each in (sampled, sizes))
    is_tiny = (rows < _FEWEST_ROWS) & (members > rows)
    share = max(rows[is_tiny].sum() / rows.sum(), members[is_tiny].sum() / members.sum())
    if is_tiny.sum() >= 3 and share > 0.2:
        raise ValueError(
            f"method='ml' is biased when strata are tiny, and {is_tiny.sum()} of the {len(rows)} "
            f"here have under {_FEWEST_ROWS} sampled rows, cases and controls together. Use "
            "method='prior' or 'weighted'."
        )


def likelihood_regression(model: Model) -> Regression:
    require_logistic(model.family, "method='ml'")
    refuse_undefined(model, "ml")
    refuse_clusters(model, "method='ml'")
    split = outcome_strata(model)
    if split is None:
        if is_selected_on_predictors(model):
            return Regression(OrdinaryLikelihood(), LikelihoodResults)
        raise ValueError(
            "method='ml' needs strata that include the outcome, with one sampling fraction in "
            "each. Use method='weighted' or method='prior' for this design."
        )
    table, sizes = split.table, model.parts.sizes.astype(float)
    if (table.in_use[table.strata] & (table.eligible < table.sampled)).any():
        raise ValueError(
            "With method='ml' a subgroup must consist of whole strata, as its phase-one counts "
            "are otherwise unknown. Build a design on the subgroup's cohort rows, or use "
            "method='prior' or method='weighted'."
        )
    if table.fixed_totals is not None and constant_direction(model.basis.x) is None:
        raise ValueError("With a case-control phase one, method='ml' needs an intercept.")
    if not model.parts.has_phase_one:
        sizes = table.totals * (_AS_IF_INFINITE / model.data.weights.min())
    if model.parts.scheme.small_sample:
        refuse_tiny_strata(table, table.sampled, sizes)
    estimator = Semiparametric(table, sizes)
    estimator.notes = split.notes
    return Regression(estimator, LikelihoodResults)
