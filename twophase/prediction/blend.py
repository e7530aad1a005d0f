"""The default correction for a forest."""

from dataclasses import dataclass

import numpy as np

from twophase.arrays import Array
from twophase.estimators.families import LOGISTIC
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.grouping import Grouping
from twophase.fitting.model import Model
from twophase.parallel import Stream, Workers, one_blas_thread, random_stream
from twophase.prediction.enriched import EnrichedProcedure
from twophase.prediction.ensemble import Ensemble
from twophase.prediction.learners.smooth import SmoothModel
from twophase.prediction.recalibration import fit_scores, squeezed_logit
from twophase.prediction.results import EnsembleResults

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

    def predict(self, matrix: ModelMatrix) -> Array:
        learnt = self.stretch * squeezed_logit(self.ensemble.predict(matrix), _MARGIN)
        eta = self.shares[0] * learnt + self.shares[1] * self.smooth.scores(matrix.x)
        return LOGISTIC.mean(eta + self.intercepts[self.grouping.of(matrix.columns, len(eta))])


def _scores_without_own_cluster(data: ModelData, grouping: Grouping, seed: int) -> Array:
    folds, scores = data.folds(5, random_stream(seed, Stream.FOLDS)), np.zeros(len(data))
    for held in (folds == fold for fold in np.unique(folds)):
        part = data.keep(~held)
        if part.rarer_class:
            own = Grouping(part)
            scores[held] = SmoothModel.fit(part.x, part.y, own.weights, own.groups)[0].scores(
                data.x[held]
            )
    return scores


class BlendedLearner(EnrichedProcedure):
    def train(self, data: ModelData, seed: int, workers: Workers) -> Blend:
        ensemble, held_out = self.with_held_out(data, seed, workers)
        learnt, grouping = squeezed_logit(held_out, _MARGIN), Grouping(data)
        with one_blas_thread():
            smooth, left_out = SmoothModel.fit(data.x, data.y, grouping.weights, grouping.groups)
            if data.units is not None:
                left_out = _scores_without_own_cluster(data, grouping, seed)
        stretch = fit_scores(learnt[:, None], data, grouping, np.ones(1), 1.0)[0][0]
        scores = np.column_stack([stretch * learnt, left_out])
        shares, intercepts = fit_scores(scores, data, grouping, _EXPECTED, _STIFFNESS)
        return Blend(ensemble, smooth, grouping, stretch, shares, intercepts)

    def fit(self, model: Model) -> EnsembleResults:
        blend = self.train(model.data, model.seed, model.workers)
        learnt, smooth = blend.shares
        text = f"{learnt:.2f} x {self.learner.noun} + {smooth:.2f} x smooth model, in log-odds"
        return EnsembleResults(model, blend, blend.ensemble, [("Blend", text)])
