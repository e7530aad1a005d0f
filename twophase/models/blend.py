"""The default correction for a forest."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError
from twophase.design.base import Design
from twophase.estimators.families import LOGISTIC
from twophase.learners.smooth import SmoothModel
from twophase.models.base import Model, Predictor
from twophase.models.enriched import fit_enriched
from twophase.models.ensemble import Ensemble
from twophase.models.recalibration import Grouping, fit_scores, squeezed_logit
from twophase.models.results import Results, ensemble_text
from twophase.parallel import Workers, one_blas_thread
from twophase.resampling.training import Inputs, Observed

_MARGIN = 0.01
# The shares that the two parts get where held-out rows cannot tell them apart, and how firmly.
_EXPECTED, _STIFFNESS = np.array([0.4, 0.65]), 10.0


@dataclass(frozen=True)
class Blend:
    """A learner's and a smooth model's log-odds, added and shifted to the population."""

    ensemble: Ensemble
    smooth: SmoothModel
    grouping: Grouping
    stretch: float  # calibrates the learner's log-odds on their own
    shares: Array
    intercepts: Array

    def predict(self, inputs: Inputs) -> Array:
        learnt = self.stretch * squeezed_logit(self.ensemble.predict(inputs), _MARGIN)
        eta = self.shares[0] * learnt + self.shares[1] * self.smooth.scores(inputs.x)
        return LOGISTIC.mean(eta + self.intercepts[self.grouping.of(inputs.columns, len(eta))])


class BlendedCorrection(Model):
    """A forest on the real rows, blended with a smooth model and shifted to the population.

    Parametric IP bagging helps a forest by smoothing the sample, through synthetic rows. This
    fits the smooth part directly: a penalised logistic model of lines, curves and pairwise
    products, whose penalties come from its marginal likelihood. Held-out predictions set the two
    parts' shares and calibrate their sum. Where the risk is smooth the forest's share is small,
    and where it is rugged the forest dominates; the summary gives both.

    Parameters
    ----------
    formula, design, **shared
        See `Model`. The learner is "forest" by default, here with ``min_samples_leaf=3`` and
        ``shrinkage=15``; naive Bayes and scikit-learn classifiers work too.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> forest = tp.BlendedCorrection("relapse ~ stage + histology", d, seed=1).fit()
    >>> print(round((forest.predict() * d.weights).sum() / 4088, 2))
    0.14
    """

    method = "blend"
    title = "blended correction"
    source = "the learner and a penalised smooth logistic model, combined on held-out rows"
    assumption = "that the risks are calibrated, once adjusted on held-out rows"
    default_learner = "forest"
    forest_defaults: ClassVar[dict[str, Any]] = {
        "min_samples_split": 6,
        "min_samples_leaf": 3,
        "shrinkage": 15,
    }

    def __init__(self, formula: str, design: Design, **shared: Any) -> None:
        super().__init__(formula, design, **shared)
        if self.is_glm:
            raise OptionError(
                "method='blend' adds a smooth model to a rugged learner, and a GLM is smooth "
                "already. Use learner='forest', or method='weighted', 'prior' or 'ml'."
            )

    def _blend(self, observed: Observed, seed: int, workers: Workers) -> Blend:
        ensemble, held_out, grouping = fit_enriched(self, observed, seed, workers)
        learnt = squeezed_logit(held_out, _MARGIN)
        with one_blas_thread():
            smooth, left_out = SmoothModel.fit(
                observed.inputs.x, observed.y, grouping.weights, grouping.groups
            )
        stretch = fit_scores(learnt[:, None], observed, grouping, np.ones(1), 1.0)[0][0]
        scores = np.column_stack([stretch * learnt, left_out])
        shares, intercepts = fit_scores(scores, observed, grouping, _EXPECTED, _STIFFNESS)
        return Blend(ensemble, smooth, grouping, stretch, shares, intercepts)

    def fit(self) -> Results:
        """Fit the model."""
        blend = self._blend(self.data.observed, self.seed, self.workers)
        learner = "forest" if self.is_forest else "learner"
        text = (
            f"{blend.shares[0]:.2f} x {learner} + {blend.shares[1]:.2f} x smooth model, in log-odds"
        )
        return Results(self, blend, **ensemble_text(self, blend.ensemble, [("Blend", text)]))

    def train(self, observed: Observed, seed: int, workers: Workers) -> Predictor:
        return self._blend(observed, seed, workers)
