"""A learner under a resampling correction of Krautenbacher, Theis and Fuchs (2017)."""

from functools import partial
from typing import Any

import numpy as np

from twophase.checks import OptionError, choose
from twophase.fitting.data import ModelData
from twophase.fitting.folds import Predictor, held_out_risks
from twophase.fitting.model import Model
from twophase.parallel import Workers
from twophase.prediction.ensemble import Ensemble, EnsembleProcedure, fit_ensemble
from twophase.prediction.learners.base import Learner
from twophase.prediction.recalibration import Curved, Rescaled, rescale_to_prevalence
from twophase.prediction.resampling.corrections import Correction, ip_weights
from twophase.prediction.results import EnsembleResults, SyntheticResults


def _is_too_rare(data: ModelData) -> bool:
    """Whether the controls are too few to show how common rows like the cases are."""
    prevalence = np.average(data.y, weights=data.weights)
    commoner = data.y == (prevalence > 0.5)
    has_few_patterns = len(np.unique(data.x, axis=0)) < len(data) / 5
    return not has_few_patterns and min(prevalence, 1 - prevalence) * commoner.sum() < 2


class ResampledLearner(EnsembleProcedure):
    def __init__(
        self,
        correction: type[Correction],
        learner: Learner,
        *,
        n_estimators: int = 100,
        integer_weights: bool = False,
        recalibrate: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(learner, n_estimators)
        self.correction, self.options = correction, options
        self.integer_weights = choose("integer_weights", integer_weights, (False, True))
        self.recalibrate = choose("recalibrate", recalibrate, (False, True))

    def _ensemble(self, size: int, data: ModelData, seed: int, workers: Workers) -> Ensemble:
        weights = ip_weights(data, self.integer_weights)
        correction = self.correction.of(data, weights, seed, **self.options)
        return fit_ensemble(correction, self.learner, size, seed, workers)

    def _needs_a_curve(self, data: ModelData) -> bool:
        """A rescaling rests on the controls' mean risk, and on risks of the right shape."""
        return not self.learner.is_calibrated or (self.learner.memorises and _is_too_rare(data))

    def _recalibrated(self, ensemble: Ensemble, seed: int, workers: Workers) -> Predictor:
        data, memorises = ensemble.correction.data, self.learner.memorises
        if not self.recalibrate or data.rarer_class < 5:
            return ensemble
        if self._needs_a_curve(data):
            if ensemble.correction.is_bagged and not (memorises or _is_too_rare(data)):
                return Curved.fit(ensemble, ensemble.predict(data), data)
            train = partial(self._ensemble, self.size)
            folds = self.inner_folds(train, data, seed, workers, spread_ties=True)
            return Curved.fit(ensemble, held_out_risks(folds, data), data)
        if not (memorises and ensemble.correction.repeats_rows):
            return rescale_to_prevalence(ensemble, ensemble.predict(data), data, is_spiky=memorises)
        # Only the mean of the members' risks is needed, and a few members give it.
        size = max(self.size // (25 if ensemble.correction.makes_rows else 5), min(self.size, 2))
        train = partial(self._ensemble, size)
        held_out, shares = np.empty(len(data)), []
        for rows, part in self.inner_folds(train, data, seed, workers, spread_ties=True):
            held_out[rows] = part.predict(data.take(rows))
            shares.append(part.case_shares.mean())
        if not any(shares):  # folds that drew no case say nothing of the level
            return ensemble
        # How many cases the folds' bags happened to draw says nothing about this ensemble.
        held_out *= ensemble.case_shares.mean() / np.mean(shares)
        return rescale_to_prevalence(ensemble, held_out, data, is_spiky=True)

    def train(self, data: ModelData, seed: int, workers: Workers) -> Predictor:
        return self._recalibrated(self._ensemble(self.size, data, seed, workers), seed, workers)

    def fit(self, model: Model) -> EnsembleResults:
        is_slow = self.correction.makes_rows and self.learner.is_bagged
        if is_slow and self.recalibrate and _is_too_rare(model.data):
            raise OptionError(
                "The outcome is so rare that trees on synthetic rows give most people a risk of 0, "
                "and the controls cannot show the right level. Use method='blend' or 'prior'."
            )
        ensemble = self._ensemble(self.size, model.data, model.seed, model.workers)
        predictor = self._recalibrated(ensemble, model.seed, model.workers)
        weights = ensemble.correction.weights
        rounded = "each rounded" if self.integer_weights else "each stratum's total rounded"
        facts = [("IP weights", f"{weights.min():.4g} to {weights.max():.4g}, {rounded}")]
        notes = []
        if isinstance(predictor, Rescaled):
            notes.append(
                f"The mean risk came to {predictor.mean:.4g}, for a prevalence of "
                f"{predictor.prevalence:.4g}, so the risks are rescaled. Their order is unchanged."
            )
        if isinstance(predictor, Curved):
            notes.append("The risks are calibrated on real rows. Their order is unchanged.")
        return self._results(model, predictor, ensemble, facts, notes)

    def _results(self, model: Model, predictor: Predictor, ensemble: Ensemble, *text: Any) -> Any:
        kind = SyntheticResults if self.correction.makes_rows else EnsembleResults
        return kind(model, predictor, ensemble, *text)
