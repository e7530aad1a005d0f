"""A learner on the enriched sample, with a held-out prediction for every row."""

from functools import partial

import numpy as np

from twophase.arrays import Array, ratio
from twophase.models.base import Model, held_out_risks
from twophase.models.ensemble import Ensemble, fit_ensemble
from twophase.models.recalibration import Grouping
from twophase.parallel import Workers, child_seed, random_stream
from twophase.resampling.corrections import AsSampled, Correction, StratifiedBootstrap
from twophase.resampling.training import Observed


def _ensemble(model: Model, observed: Observed, seed: int, workers: Workers) -> Ensemble:
    """With only the weights that a shift cannot replace."""
    grouping = Grouping(model.data.core.strata, observed)
    correction: Correction = AsSampled(observed, grouping.weights)
    if model.is_forest:
        cells = 2 * grouping.groups + observed.y.astype(np.intp)
        correction = StratifiedBootstrap(observed, grouping.weights, cells)
    return fit_ensemble(correction, model.learner, model.n_estimators, seed, workers)


def out_of_bag_risks(ensemble: Ensemble) -> Array:
    """Each real row's mean risk from the trees that did not see it."""
    observed = ensemble.correction.observed
    x = ensemble.learner.prepare(observed.inputs.x)
    total, count = np.zeros((2, len(observed)))
    for bag, member in enumerate(ensemble.members):
        rows = ensemble.out_of_bag(bag)
        total[rows] += member.predict(x[rows], 0.0)
        count[rows] += 1
    return np.where(count > 0, ratio(total, count), observed.y.mean())


def fit_enriched(
    model: Model, observed: Observed, seed: int, workers: Workers
) -> tuple[Ensemble, Array, Grouping]:
    ensemble = _ensemble(model, observed, seed, workers)
    if model.is_forest:
        held_out = out_of_bag_risks(ensemble)
    else:
        train, folds = partial(_ensemble, model), observed.folds(5, random_stream(seed, 2))
        threads = model.learner.suits_threads
        held_out = held_out_risks(train, observed, folds, child_seed(seed, 3), workers, threads)
    return ensemble, held_out, Grouping(model.data.core.strata, observed)
