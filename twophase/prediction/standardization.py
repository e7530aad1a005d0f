"""Any learner's mean risk over the population, with a jackknife's interval."""

from collections.abc import Sequence

import numpy as np

from twophase.arrays import group_means
from twophase.checks import OptionError
from twophase.design.domain import OfRows
from twophase.fitting.data import ModelMatrix
from twophase.fitting.results import Results
from twophase.fitting.standardised import Scenario, Standardization
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised
from twophase.parallel import Stream, child_seed, random_stream

_GROUPS = 10
_NOTE = (
    "The intervals come from refitting without each tenth of the sample. They show how the "
    "learner's estimate varies, and leave out that it smooths effects towards none."
)


class LearnerStandardization(Standardization, Results):
    def _averaged(
        self, scenarios: Sequence[Scenario], time: float | None, notes: list[str]
    ) -> list[Estimate]:
        if time is not None:
            raise OptionError("time= is for a Cox model.")
        model, data = self.model, self.model.data
        model.parts.require_population("A standardised risk")
        if not model.is_corrected:
            raise OptionError("An uncorrected learner has no population risks. Leave method= out.")
        matrices = [
            ModelMatrix.of(data.encoder, data.columns | s.changes, len(data)) for s in scenarios
        ]
        among = np.array([np.broadcast_to(each.among, len(data)) for each in scenarios])
        risks = np.array([self.predictor.predict(matrix) for matrix in matrices])
        means = np.average(risks, 1, among * data.weights)
        folds, refitted = data.folds(_GROUPS, random_stream(self.seed, Stream.FOLDS)), []
        seed = child_seed(self.seed, Stream.FOLD_FITS)
        for rows, predictor in model.fold_predictors(data, folds, seed, model.workers):
            kept = ~np.isin(np.arange(len(data)), rows)
            each = np.array([predictor.predict(matrix)[kept] for matrix in matrices])
            masses = among[:, kept] * data.keep(kept).weights
            with np.errstate(invalid="ignore"):
                refitted.append(np.sum(each * masses, axis=1) / masses.sum(axis=1))
        count = len(refitted)
        effects = (refitted - np.mean(refitted, axis=0)) * np.sqrt((count - 1) / count)
        # Folds keep each stratum's and outcome's total, so what varies between those is added.
        residuals = (data.y - self.predictor.predict(data)) / np.average(
            data.y, weights=data.weights
        )
        values = (
            among
            * (risks - means[:, None] + means[:, None] * residuals)
            / (among @ data.weights)[:, None]
        )
        between = group_means(values.T, data.groups, len(data.members), data.weights)[data.groups]
        notes.append(_NOTE)
        estimates = []
        for mean, influence, own in zip(means, between.T, effects.T, strict=True):
            source = OfRows(
                model.domain, Linearised(mean, Influence(influence), "logit", own), 1, count - 1
            )
            estimates.append(Estimate(mean, *source.precision(), "logit", source=source))
        return estimates
