"""Design-weighted permutation importance on held-out rows."""

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, resolve_seed, whole_number
from twophase.data.columns import take
from twophase.design.descriptive import weighted_mean
from twophase.display.estimates import Estimates
from twophase.metrics.ranking import auc_influence
from twophase.models.base import Model, fold_predictors
from twophase.parallel import child_seed, random_stream
from twophase.resampling.training import Inputs


def permutation_importance(
    model: Model, folds: int, repeats: int, metric: str, seed: int
) -> Estimates:
    observed, seed = model.data.observed, resolve_seed(seed)
    if choose("metric", metric, ("auc", "brier")) == "auc" and not observed.is_binary:
        raise OptionError("The AUC needs a binary outcome. metric='brier' is the squared error.")
    repeats, names = whole_number("repeats", repeats), list(observed.inputs.columns)
    rng, chances = random_stream(seed, 0), observed.weights / observed.weights.sum()
    dealt = observed.folds(whole_number("folds", folds, 2), rng)
    intact, shuffled = np.empty(len(observed)), np.empty((len(names), repeats, len(observed)))
    predictors = fold_predictors(
        model.train,
        observed,
        dealt,
        child_seed(seed, 1),
        model.workers,
        model.learner.suits_threads,
    )
    for rows, predictor in predictors:
        intact[rows] = predictor.predict(observed.inputs.take(rows))
        repeated = take(observed.inputs.columns, np.tile(rows, repeats))
        for j, name in enumerate(names):
            donors = rng.choice(len(observed), repeats * len(rows), p=chances)
            columns = repeated | {name: observed.inputs.columns[name][donors]}
            risks = predictor.predict(Inputs.of(observed.encoder, columns, len(donors)))
            shuffled[j][:, rows] = risks.reshape(repeats, -1)

    def loss(risk: Array) -> Array:
        """The estimate, followed by its influence values."""
        if metric == "auc":
            return -np.append(*auc_influence(observed.y == 1, risk, observed.weights))
        return np.append(*weighted_mean((observed.y - risk) ** 2, observed.weights))

    rises = np.array([sum(map(loss, risks)) / repeats for risks in shuffled]) - loss(intact)
    order = np.argsort(-rises[:, 0], kind="stable")
    index = pd.Index(names, name="predictor")[order]
    return Estimates(
        "Fall in AUC when shuffled" if metric == "auc" else "Rise in Brier score when shuffled",
        pd.Series(rises[order, 0], index),
        pd.Series(model.data.sample.standard_errors(rises[order, 1:].T), index),
        model.data.sample.df,
        facts=[("Held out", f"{folds} folds, {repeats} shuffles"), ("Seed", str(seed))],
        notes=["The intervals treat the fitted models as fixed."],
    )
