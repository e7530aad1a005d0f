"""Semiparametric maximum likelihood."""

from functools import partial
from typing import Any

import numpy as np

from twophase.arrays import Array, renumber
from twophase.design.base import Design
from twophase.design.sample import Sample
from twophase.design.variance import Stratified
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis, invert
from twophase.estimators.profile import maximise
from twophase.estimators.semiparametric import ProfileLikelihood
from twophase.estimators.separation import find_separation
from twophase.models.base import Model, Predictor
from twophase.models.outcome_strata import (
    is_selected_on_predictors,
    omission_note,
    outcome_strata,
    refuse_undefined,
)
from twophase.models.regression import Linear, Profile, Regression, constant_direction
from twophase.models.regression_results import RegressionResults
from twophase.parallel import Workers
from twophase.resampling.training import Observed

_AS_IF_INFINITE = 1e9  # members for each sampled row, where a prevalence is known exactly


def _covariance(sample: Sample, covariance: Array) -> Array:
    sample.require_variance()
    return covariance


class MaximumLikelihood(Model):
    """Logistic regression that also uses the phase-one counts (Scott and Wild 1997).

    It is the most precise fit if the model is right. R: ``osDesign::tps(method="ML")``,
    ``missreg3::bin2stg``. Results have `lr_test` and ``conf_int(method="profile")``.

    Parameters
    ----------
    formula, design, **shared
        See `Model`. A subgroup must consist of whole strata.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.leprosy(), "~ leprosy + age", subset="sampled")
    >>> result = tp.MaximumLikelihood("leprosy ~ I(100/(age + 7.5)**2) + scar", d).fit()
    >>> print(round(result.params["scar"], 4), round(result.bse["scar"], 4))
    -0.4212 0.1785
    """

    method = "ml"
    title = "semiparametric maximum likelihood"
    assumption = "that the logistic model is right, and any stratum variable outside it irrelevant"
    source = "Scott and Wild 1997; Breslow and Holubkov 1997"
    takes_any_learner = False

    def __init__(self, formula: str, design: Design, **shared: Any) -> None:
        super().__init__(formula, design, **shared)
        self._require_logistic("method='ml'")
        data, scheme = self.data, self.data.sample.scheme
        refuse_undefined(data, self.method)
        self._strata = strata = outcome_strata(data)
        if strata is None and not is_selected_on_predictors(data):
            raise ValueError(
                "method='ml' needs strata that include the outcome, with one sampling fraction in "
                "each. Use method='weighted' or method='prior' for this design."
            )
        self._shift = 0.0
        if strata is None:
            return
        if (strata.table.eligible < strata.table.sampled).any():
            raise ValueError(
                "With method='ml' a subgroup must consist of whole strata, as its phase-one counts "
                "are otherwise unknown. Build a design on the subgroup's cohort rows, or use "
                "method='prior' or method='weighted'."
            )
        assert isinstance(scheme, Stratified)
        totals = strata.cell_weights * np.bincount(scheme.cells)
        is_known = np.isfinite(scheme.cohort).all()
        sizes = (
            scheme.cohort if is_known else totals * (_AS_IF_INFINITE / data.observed.weights.min())
        )
        self._sizes = strata.arranged(sizes)
        if strata.table.fixed_totals is not None:
            if constant_direction(data.basis.x) is None:
                raise ValueError("With a case-control phase one, method='ml' needs an intercept.")
            scale = totals / scheme.cohort
            self._shift = float(np.log(scale[~strata.is_case][0] / scale[strata.is_case][0]))

    def _regression(self, observed: Observed, x: Array) -> Regression:
        offset = observed.inputs.offset
        if self._strata:
            used, strata = renumber(self._strata.of_cell[observed.cells], len(self._sizes))
            # A fold can take a cell's only row, and then nothing is known of its members.
            is_seen = np.bincount(2 * strata + observed.y.astype(np.intp), None, 2 * len(used)) > 0
            sizes, shifts = (
                self._sizes[used] * is_seen.reshape(-1, 2),
                self._strata.offsets(observed),
            )
        else:  # as if the sample were the cohort, which gives the ordinary likelihood
            strata, shifts = np.zeros(len(x), dtype=np.intp), np.zeros(len(x))
            sizes = np.bincount(observed.y.astype(np.intp))[None].astype(float)
        start = fit_glm(x, observed.y, offset=offset + shifts)
        separation = find_separation(start)
        directions = separation.determined if separation else None
        likelihood = ProfileLikelihood(x, observed.y, offset + self._shift, strata, sizes)
        best = maximise(likelihood, start.params, directions)
        covariance = implied = invert(best.information, directions)
        if self._strata and self._strata.table.fixed_totals is not None:
            # The numbers of cases and controls in phase one were fixed, not random.
            constant = constant_direction(x)
            assert constant is not None
            covariance = implied - np.sum(1 / self._strata.table.fixed_totals) * np.outer(
                constant, constant
            )
        return Regression(
            best.params,
            partial(_covariance, self.data.sample, covariance),
            partial(likelihood.influence, best.params, observed.weights, directions),
            separation,
            Profile(likelihood, best, implied),
        )

    def fit(self) -> RegressionResults:
        """Fit the model."""
        return RegressionResults(
            self,
            self._regression(self.data.observed, self.data.basis.x),
            facts=[("Covariance type", "inverse profile information")],
            notes=omission_note(self._strata.omitted if self._strata else []),
        )

    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        basis = Basis.of(observed.inputs.x)
        return Linear(self.data.family, basis.transform, self._regression(observed, basis.x).params)
