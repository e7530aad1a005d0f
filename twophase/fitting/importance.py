"""Design-weighted permutation importance on held-out rows."""

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, choose, resolve_seed, whole_number
from twophase.data.columns import take
from twophase.fitting.data import ModelMatrix
from twophase.fitting.folds import folds_for_scoring
from twophase.fitting.model import Model
from twophase.formula.gaps import flag_of
from twophase.inference.estimates import Estimates
from twophase.inference.influence import Linearised, averaged, weighted_mean
from twophase.limits import MAX_COLUMNS
from twophase.metrics.ranking import within_fold_auc
from twophase.parallel import child_seed, random_stream


def permutation_importance(
    model: Model, folds: int, repeats: int, metric: str, seed: int
) -> Estimates:
    data, seed = model.data, resolve_seed(seed)
    if choose("metric", metric, ("auc", "brier")) == "auc" and not data.is_binary:
        raise OptionError("The AUC needs a binary outcome. metric='brier' is the squared error.")
    if metric != "auc" or len(model.parts.strata) > 2:
        model.parts.require_population("This importance")
    if data.x.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"Shuffling each predictor in turn is limited to {MAX_COLUMNS:,} columns. The "
            "coefficients of learner='lasso' show which of many matter."
        )
    repeats = whole_number("repeats", repeats)
    rng, chances = random_stream(seed, 0), data.weights / data.weights.sum()
    dealt = folds_for_scoring(data, folds, rng)
    intact, predictors = np.empty(len(data)), data.encoder.formula.predictors
    shuffled = {name: np.empty((repeats, len(data))) for name in predictors}
    for rows, predictor in model.fold_predictors(data, dealt, child_seed(seed, 1), model.workers):
        intact[rows] = predictor.predict(data.take(rows))
        repeated = take(data.columns, np.tile(rows, repeats))
        for name in predictors:
            donors = rng.choice(len(data), repeats * len(rows), p=chances)
            own = {n: data.columns[n][donors] for n in (name, flag_of(name)) if n in data.columns}
            matrix = ModelMatrix.of(data.encoder, repeated | own, len(donors))
            shuffled[name][:, rows] = predictor.predict(matrix).reshape(repeats, -1)

    def loss(risk: Array) -> Linearised:
        if metric == "auc":  # the share of pairs in the wrong order
            return within_fold_auc(data.y == 0, risk, data.weights, dealt)
        return weighted_mean((data.y - risk) ** 2, data.weights)

    before = loss(intact)
    rises = {name: averaged(map(loss, risks)) - before for name, risks in shuffled.items()}
    order = sorted(rises, key=lambda name: -rises[name].estimate)
    return Estimates(
        "Fall in AUC when shuffled" if metric == "auc" else "Rise in Brier score when shuffled",
        {name: model.domain.estimate(rises[name]) for name in order},
        [("Held out", f"{dealt.max() + 1} folds, {repeats} shuffles"), ("Seed", str(seed))],
        ["The intervals treat the fitted models as fixed."],
        label="predictor",
    )
