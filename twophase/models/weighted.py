"""The design-weighted GLM."""

from functools import partial
from typing import Any

import numpy as np

from twophase.checks import OptionError, choose
from twophase.design.base import Design
from twophase.models.base import Model, Predictor
from twophase.models.regression import (
    Regression,
    checked_fit,
    design_covariance,
    train_glm,
    with_king_zeng,
)
from twophase.models.regression_results import RegressionResults
from twophase.parallel import Workers
from twophase.resampling.training import Observed


class WeightedGLM(Model):
    """A GLM with inverse-probability weights and the design's variance. R: ``svyglm``.

    It estimates what the whole cohort would have given, even if the model is wrong. On a
    case-control design this is King and Zeng's weighting.

    Parameters
    ----------
    formula, design, **shared
        See `Model`.
    bias : {None, "king-zeng"}
        Correct small-sample bias. It is defined only for one weight for each outcome.

    Examples
    --------
    >>> import twophase as tp
    >>> strata = "~ relapse + local_histology + stage"
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    >>> result = tp.WeightedGLM("relapse ~ C(stage)*histology", d).fit()
    >>> print(round(result.params["histology[T.unfavorable]"], 5))
    1.45836
    """

    method = "weighted"
    title = "inverse-probability weighting"
    assumption = "only that the design is as stated; the model may be wrong"
    source = "Horvitz and Thompson 1952"
    takes_any_learner = False

    def __init__(
        self, formula: str, design: Design, *, bias: str | None = None, **shared: Any
    ) -> None:
        super().__init__(formula, design, **shared)
        if bias == "firth":
            raise OptionError(
                "bias='firth' is not defined with weights, as the penalty would depend on their "
                "scale. Use it with method='prior'."
            )
        self.bias = choose("bias", bias, (None, "king-zeng"))
        if bias:
            self._require_logistic("bias='king-zeng'")
            weights, y = self.data.observed.weights, self.data.observed.y
            if any(np.ptp(w) > 1e-9 * w[0] for w in (weights[y == 0], weights[y == 1])):
                raise OptionError(
                    "With weights, bias='king-zeng' is defined only for one weight for cases and "
                    "one for controls, and this design has more. Use it with method='prior'."
                )

    def fit(self) -> RegressionResults:
        """Fit the model."""
        data = self.data
        fit, separation = checked_fit(data, data.observed.weights, data.observed.inputs.offset)
        covariance = partial(design_covariance, data.sample, fit.influence)
        regression = Regression(fit.params, covariance, fit.influence, separation)
        if self.bias:
            regression = with_king_zeng(regression, fit, data)
        return RegressionResults(self, regression, facts=[("Covariance type", "design-based")])

    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        return train_glm(observed, self.data.family, observed.weights, 0.0, self.bias)
