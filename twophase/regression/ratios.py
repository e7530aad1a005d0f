"""Odds ratios from a case-control sample that stands for no population."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from twophase.arrays import Array, by_outcome, group_means, renumber, take_rows
from twophase.checks import OptionError, choose, counted, listing, warn
from twophase.design.domain import Domain
from twophase.design.rows import read_labels
from twophase.estimators.conditional import ConditionalLikelihood, Penalised
from twophase.estimators.glm import GLMFit
from twophase.estimators.linear import Basis, invert
from twophase.estimators.profile import Profile, maximise
from twophase.estimators.separation import vanished_information
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model
from twophase.fitting.results import Results
from twophase.inference.covariance import Covariance
from twophase.regression.bias import require_logistic, with_bias_correction
from twophase.regression.estimator import Estimator, Solution
from twophase.regression.kinds import ProfiledResults
from twophase.regression.likelihood import OrdinaryLikelihood
from twophase.regression.procedure import Regression


def refuse_tiny_groups(what: str, groups: int, people: int) -> None:
    """An intercept for each of many tiny groups can square an odds ratio."""
    if groups >= 15 and people < 8 * groups:
        raise ValueError(
            f"{what} has {groups:,} levels for {people:,} rows, and a coefficient for each "
            "inflates the other odds ratios. If these are matched sets, use "
            "MatchedDesign(sample, outcome, sets=). Otherwise merge levels."
        )


def absorb_groups(model: Model, groups: Array, informative: Array, noun: str) -> Basis:
    """Centre the columns within groups, and leave the model with those that still vary."""
    data, coding = model.data, model.data.encoder.coding
    centred = data.x - take_rows(
        group_means(data.x, groups, int(groups.max()) + 1, data.counts), groups
    )
    centred[~informative] = 0
    varies = np.ptp(centred, axis=0) > 1e-12 * np.maximum(data.x.max(axis=0), -data.x.min(axis=0))
    constant = [name for name in np.array(coding.names)[~varies].tolist() if name != "Intercept"]
    message = (
        f"{listing(constant or ['Intercept'])} does not vary within {noun}, so it is not estimable"
    )
    if not varies.any():
        raise ValueError(f"{message}. Add a predictor that does.")
    if constant:
        model.cautions += (f"{message} and is left out. The design already adjusts for it.",)
        warn(model.cautions[-1])
    model.coding = coding.only(varies)
    return model.checked_basis(centred.T[varies].T, model.coding)


class OddsRatioResults(ProfiledResults):
    """Logistic regression without a prevalence, or conditional on matched sets.

    It has the tests and tables of `WeightedResults`, with `lr_test` and profile limits, and no
    intercept or risks.
    """

    ratio_name = "odds ratio"
    _separation_remedy = "Merge levels, drop the term, or use bias='firth'."

    def __init__(self, model: Model, estimator: Estimator, solution: Solution) -> None:
        Results.__init__(self, model, self)
        self._add_coefficients(estimator, solution)

    def _influence_of_rows(self) -> Array:
        glm = self.solution.glm
        if isinstance(self.estimator, Conditional):  # a case's x, less what its set expects
            sets, odds = self.estimator.sets, np.exp(np.clip(glm.eta + glm.offset, -300, 300))
            scores = glm.x - group_means(glm.x, sets, int(sets.max()) + 1, odds)[sets]
        else:
            scores = glm.x * glm.moments.score[:, None]
        return scores @ self._covariance.matrix

    def predict(self, frame: Any = None) -> NoReturn:
        """Risks need a prevalence, so this says how to give one."""
        raise ValueError(self._without_population)


def _require_its_outcome(model: Model) -> None:
    require_logistic(model.family, "A fit without a prevalence")
    if model.response.expression.columns != (model.parts.outcome,):
        model.parts.require_population(f"A model of {model.response.name!r}")


class _Standard(OrdinaryLikelihood):
    cov_type, use_t = "nonrobust", False

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        return Covariance(solution.glm.bread, np.inf)


def case_control_regression(model: Model, bias: str | None = None) -> Regression:
    """With an intercept for each stratum, which takes up the sampling (Prentice and Pyke 1979)."""
    _require_its_outcome(model)
    data, strata = model.data, model.data.strata
    stratum_of = strata.coarsened(range(1, len(strata.variables)))[1]
    used, groups = renumber(stratum_of[data.cells], len(strata))
    informative = by_outcome(groups, data.y, len(used)).min(axis=1) > 0
    if not informative.any():
        raise ValueError("No stratum has both cases and controls. Use coarser strata.")
    if bias != "firth":
        refuse_tiny_groups("strata=", len(used), model.domain.people)
    within = absorb_groups(
        model, groups, informative[groups], "strata" if len(used) > 1 else "the sample"
    )
    intercepts = groups == np.flatnonzero(informative)[:, None]
    # A stratum of one outcome is left with rows of zeros, which add a constant.
    transform = np.hstack([np.zeros((len(within.transform), len(intercepts))), within.transform])
    model.basis = Basis(np.vstack([intercepts, within.x.T]).T, transform, within.aliased)
    estimator = with_bias_correction(_Standard(), bias, refits_intercept=False)
    return Regression(estimator, OddsRatioResults)


class Conditional(Estimator):
    """The exact conditional likelihood."""

    cov_type, use_t = "nonrobust", False

    def __init__(self, sets: Array, bias: str | None) -> None:
        super().__init__()
        self.sets, self.bias = sets, choose("bias", bias, (None, "firth"))

    def solve(self, data: ModelData, start: Array | None = None, rough: bool = False) -> Solution:
        likelihood = ConditionalLikelihood(data.x, data.y, data.offset, self.sets)
        first = likelihood(np.zeros(data.x.shape[1]))
        fitted = Penalised(likelihood) if self.bias else likelihood
        best = maximise(fitted, first.params, first=None if self.bias else first)
        separation = vanished_information(first.information, best.information)
        covariance = invert(best.information, separation.determined if separation else None)
        rows = data.x, data.y, data.counts, data.offset
        glm = GLMFit(*rows, self.family, best.params, data.x @ best.params, converged=True)
        return Solution(best.params, glm, separation, Profile(fitted, best, covariance))

    def checked_solution(self, model: Model, weights: Array | None = None) -> Solution:
        return self.solve(replace(model.data, x=model.basis.x))

    def covariance(self, solution: Solution, domain: Domain) -> Covariance:
        assert solution.profile
        return Covariance(solution.profile.covariance, np.inf)


def conditional_regression(model: Model, bias: str | None = None) -> Regression:
    if model.parts.sets is None:
        raise OptionError("method='conditional' needs matched sets. Build a MatchedDesign.")
    _require_its_outcome(model)
    labels, count = read_labels(model.parts.data, model.parts.sets, "every row needs its set")
    sets = renumber(labels[model.domain.rows], count)[1]
    informative = by_outcome(sets, model.data.y, int(sets.max()) + 1).min(axis=1) > 0
    if not informative.any():
        raise ValueError(
            f"No set of {model.parts.sets!r} has both a case and a control in the rows used."
        )
    model.basis = absorb_groups(model, sets, informative[sets], "the matched sets")
    spread = np.bincount(sets, np.einsum("ij,ij->i", model.basis.x, model.basis.x))
    estimator, differing = Conditional(sets, bias), np.count_nonzero(spread > 1e-24 * spread.max())
    estimator.notes = (
        f"Of {counted(count, 'set')}, {differing:,} inform the fit. "
        f"{count - informative.sum():,} lack a case or a control in the rows used, and in "
        f"{informative.sum() - differing:,} all members are alike.",
    )
    regression = Regression(estimator, OddsRatioResults)
    regression.description = "conditional logistic regression"
    return regression
