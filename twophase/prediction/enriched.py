"""A learner on the enriched sample: as it is, or calibrated and shifted to the population."""

from typing import Any

import numpy as np

from twophase.arrays import Array, ratio
from twophase.fitting.data import ModelData
from twophase.fitting.folds import held_out_risks
from twophase.fitting.grouping import Grouping
from twophase.fitting.model import Model
from twophase.parallel import Workers
from twophase.prediction.ensemble import Ensemble, EnsembleProcedure, fit_ensemble
from twophase.prediction.recalibration import Shifted
from twophase.prediction.resampling.corrections import AsSampled, Correction, StratifiedBootstrap
from twophase.prediction.results import EnsembleResults
from twophase.prediction.scorer import Scorer, ScoringProcedure


def out_of_bag_risks(ensemble: Ensemble) -> Array:
    """Each real row's mean risk from the trees that did not see it."""
    data = ensemble.correction.data
    x = ensemble.learner.prepare(data.x)
    total, count = np.zeros((2, len(data)))
    for bag, member in enumerate(ensemble.members):
        rows = np.delete(np.arange(len(data)), ensemble.training_set(bag).rows)
        # Copying wide rows takes longer than predicting them all.
        risks = member.predict(x, 0.0)[rows] if x.shape[1] > 50 else member.predict(x[rows], 0.0)
        total[rows] += risks
        count[rows] += 1
    return np.where(count > 0, ratio(total, count), data.y.mean())


class UncorrectedLearner(EnsembleProcedure):
    def train(self, data: ModelData, seed: int, workers: Workers) -> Ensemble:
        correction = AsSampled(data, np.ones(len(data)))
        return fit_ensemble(correction, self.learner, self.size, seed, workers)

    def fit(self, model: Model) -> EnsembleResults:
        ensemble = self.train(model.data, model.seed, model.workers)
        return EnsembleResults(model, ensemble, ensemble)


class EnrichedProcedure(EnsembleProcedure, ScoringProcedure):
    """Fits with only the weights that a shift cannot replace."""

    def results(self, model: Model, scorer: Scorer, own: Any) -> EnsembleResults:
        return EnsembleResults(model, scorer, own.ensemble, scorer.facts)

    def _ensemble(self, data: ModelData, seed: int, workers: Workers) -> Ensemble:
        grouping = Grouping(data)
        correction: Correction = AsSampled(data, grouping.weights)
        if self.learner.is_bagged:
            cells = 2 * grouping.groups + data.y.astype(np.intp)
            correction = StratifiedBootstrap(data, grouping.weights, cells)
        return fit_ensemble(correction, self.learner, self.size, seed, workers)

    def with_held_out(self, data: ModelData, seed: int, workers: Workers) -> tuple[Ensemble, Array]:
        """The fit, and a held-out risk for every row."""
        ensemble = self._ensemble(data, seed, workers)
        if self.learner.is_bagged and data.units is None:  # a tree has seen a row's cluster
            return ensemble, out_of_bag_risks(ensemble)
        return ensemble, held_out_risks(self.inner_folds(self._ensemble, data, seed, workers), data)


class ShiftedLearner(EnrichedProcedure):
    def on_sample(self, data: ModelData, seed: int, workers: Workers) -> tuple[Shifted, Array]:
        ensemble, held_out = self.with_held_out(data, seed, workers)
        shifted = Shifted.fit(ensemble, held_out, data, Grouping(data))
        return shifted, shifted.shifted(held_out, shifted.grouping.groups)
