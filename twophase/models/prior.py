"""Prior correction, for logistic regression and for any classifier."""

from functools import partial
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, choose
from twophase.design.base import Design
from twophase.estimators.glm import GLMFit
from twophase.estimators.prior import OutcomeTable, prior_covariance
from twophase.models.base import Predictor
from twophase.models.data import ModelData
from twophase.models.enriched import fit_enriched
from twophase.models.ensemble import Ensemble
from twophase.models.outcome_strata import (
    is_selected_on_predictors,
    omission_note,
    outcome_strata,
    refuse_undefined,
)
from twophase.models.recalibration import Grouping, Shifted
from twophase.models.regression import Regression, design_covariance, model_covariance, train_glm
from twophase.models.results import Results, ensemble_text
from twophase.models.unweighted import Unweighted
from twophase.parallel import Workers
from twophase.resampling.training import Observed


def _table_covariance(data: ModelData, fit: GLMFit, table: OutcomeTable, kind: str) -> Array:
    data.sample.require_variance()
    return prior_covariance(fit, table, kind)


class PriorCorrection(Unweighted):
    """Fit the enriched sample without weights, then shift the log-odds to the population.

    For logistic regression this is King and Zeng's intercept shift, or Breslow and Cain's offset
    for each stratum. R: ``osDesign::tps(method="PL")``. Any other learner is first calibrated on
    held-out rows, since a shift is right only for calibrated risks.

    Parameters
    ----------
    formula, design, **shared
        See `Model`.
    bias : {None, "king-zeng", "firth"}
        For logistic regression: correct small-sample bias. Firth's penalty survives separation.
    cov_type : {"empirical", "model"}, optional
        "empirical" by default, and "model" with Firth's penalty.

    Examples
    --------
    >>> import twophase as tp
    >>> strata = "~ relapse + local_histology + stage"
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    >>> result = tp.PriorCorrection("relapse ~ C(stage)*histology", d).fit()
    >>> print(round(result.params["histology[T.unfavorable]"], 5))
    1.37997
    """

    method = "prior"
    title = "prior correction"
    assumption = "that the logistic model is right, and any stratum variable outside it irrelevant"
    source = "Breslow and Cain 1988; King and Zeng 2001"

    def __init__(
        self, formula: str, design: Design, *, cov_type: str | None = None, **shared: Any
    ) -> None:
        super().__init__(formula, design, **shared)
        choose("cov_type", cov_type, (None, "model", "empirical"))
        if self.bias == "firth" and cov_type == "empirical":
            raise OptionError(
                "bias='firth' needs cov_type='model': a sandwich fails under separation."
            )
        self.cov_type = cov_type or ("model" if self.bias == "firth" else "empirical")
        if self.is_glm or cov_type:
            self._require_logistic("Prior correction of a GLM" if self.is_glm else "cov_type=")
            refuse_undefined(self.data, self.method)
            self._strata = outcome_strata(self.data)
            self._check_offsets()
        else:
            self.assumption = "that the risks are calibrated, once adjusted on held-out rows"

    def _check_offsets(self) -> None:
        if self._strata and self._strata.lacks_class.any():
            raise ValueError(
                f"The stratum {self._strata.strata.labels(self._strata.lacks_class)} has no cases "
                "or no controls in the cohort, so it has no offset. Use method='weighted' or 'ml'."
            )
        if self._offsets(self.data.observed)[0] is not None and (
            self.bias or self.cov_type == "model"
        ):
            raise OptionError(
                "bias= and cov_type='model' need an unweighted fit, but here weights remain, as "
                "they vary among rows of one stratum and outcome. Leave them out."
            )

    def _offsets(self, observed: Observed) -> tuple[Array | None, Array | float]:
        """The weights that remain, if any, and each row's shift from population to sample."""
        if self._strata:
            return None, self._strata.offsets(observed)
        if is_selected_on_predictors(self.data):
            return None, 0.0
        grouping = Grouping(self.data.core.strata, observed)
        is_flat = np.allclose(grouping.weights, 1, rtol=1e-9, atol=0)
        return None if is_flat else grouping.weights, -grouping.shifts[grouping.groups]

    def _regression(self, fit: GLMFit) -> Regression:
        data = self.data
        influence = partial(fit.influence, data.observed.weights)
        if self._strata:
            covariance = partial(_table_covariance, data, fit, self._strata.table, self.cov_type)
        elif self.cov_type == "model":
            covariance = partial(model_covariance, fit)
        else:
            covariance = partial(design_covariance, data.sample, influence)
        return Regression(fit.params, covariance, influence)

    def _shifted(self, observed: Observed, seed: int, workers: Workers) -> tuple[Shifted, Ensemble]:
        ensemble, held_out, grouping = fit_enriched(self, observed, seed, workers)
        return Shifted.fit(ensemble, held_out, observed, grouping), ensemble

    def fit(self) -> Results:
        """Fit the model."""
        if self.is_glm:
            notes = omission_note(self._strata.omitted if self._strata else [])
            facts = [("Covariance type", self.cov_type)]
            return self._fit_glm(*self._offsets(self.data.observed), facts=facts, notes=notes)
        shifted, ensemble = self._shifted(self.data.observed, self.seed, self.workers)
        facts = [("Calibration", f"slope {shifted.slope:.2f} on held-out rows")]
        return Results(self, shifted, **ensemble_text(self, ensemble, facts))

    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        if self.is_glm:
            return train_glm(observed, self.data.family, *self._offsets(observed), self.bias)
        return self._shifted(observed, seed, workers)[0]
