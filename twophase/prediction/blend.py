"""The default correction for a forest."""

from dataclasses import dataclass

import numpy as np

from twophase.arrays import Array
from twophase.checks import counted
from twophase.estimators.families import LOGISTIC
from twophase.estimators.penalised import Lasso
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.grouping import Grouping
from twophase.parallel import Stream, Workers, one_blas_thread, random_stream
from twophase.prediction.enriched import EnrichedProcedure
from twophase.prediction.ensemble import Ensemble
from twophase.prediction.learners.smooth import SmoothModel
from twophase.prediction.learners.tree import Tree
from twophase.prediction.recalibration import fit_scores, squeezed_logit

_MARGIN, _COHORT_TREES = 0.01, 150
_MANY = 15  # features, from which a lasso may do better than the smooth model
# The shares that the parts get where held-out rows cannot tell them apart, and how firmly.
_PRIOR = np.array([0.4, 0.65]), 10.0
_PRIOR_WITH_LASSO = np.array([0.35, 0.45, 0.25]), 2.0


@dataclass(frozen=True)
class Blend:
    """A learner's log-odds, a smooth model's and a lasso's, added and shifted to the population."""

    ensemble: Ensemble
    smooth: SmoothModel
    sparse: Array | None  # the lasso's coefficients
    grouping: Grouping
    stretch: float  # calibrates the learner's log-odds on their own
    shares: Array
    intercepts: Array

    def log_odds(self, matrix: ModelMatrix) -> Array:
        learnt = self.stretch * squeezed_logit(self.ensemble.predict(matrix), _MARGIN)
        eta = self.shares[0] * learnt + self.shares[1] * self.smooth.scores(matrix.x)
        if self.sparse is not None:
            eta += self.shares[2] * (matrix.x @ self.sparse)
        return eta + self.intercepts[self.grouping.of(matrix.columns, len(eta))]

    def predict(self, matrix: ModelMatrix) -> Array:
        return LOGISTIC.mean(self.log_odds(matrix))

    def remove_data(self) -> None:
        self.ensemble.remove_data()

    @property
    def facts(self) -> list[tuple[str, str]]:
        names = [self.ensemble.learner.noun, "smooth model"]
        if self.sparse is not None:
            names.append(f"lasso of {counted(int(np.count_nonzero(self.sparse)), 'term')}")
        parts = (f"{share:.2f} x {name}" for share, name in zip(self.shares, names, strict=True))
        return [("Blend", f"{' + '.join(parts)}, in log-odds")]


def _sparse_part(data: ModelData, grouping: Grouping, seed: int) -> tuple[Array, Array]:
    """A lasso's coefficients, and each row's held-out score."""
    groups, y = grouping.groups, data.y
    offset = LOGISTIC.link(np.bincount(groups, y) / np.bincount(groups))[groups]
    fit = Lasso(data.x, y, grouping.weights, offset).tuned(
        data.folds(10, random_stream(seed, Stream.FOLDS))
    )
    return fit.params, fit.held_out - fit.intercept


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
    def on_sample(self, data: ModelData, seed: int, workers: Workers) -> tuple[Blend, Array]:
        ensemble, held_out = self.with_held_out(data, seed, workers)
        learnt, grouping, sparse = squeezed_logit(held_out, _MARGIN), Grouping(data), None
        stretch = fit_scores(learnt[:, None], data, grouping, np.ones(1), 1.0)[0][0]
        with one_blas_thread():
            smooth, left_out = SmoothModel.fit(data.x, data.y, grouping.weights, grouping.groups)
            if data.units is not None:
                left_out = _scores_without_own_cluster(data, grouping, seed)
            scores, prior = np.column_stack([stretch * learnt, left_out]), _PRIOR
            if data.x.shape[1] >= _MANY and data.rarer_class >= 10:
                sparse, of_lasso = _sparse_part(data, grouping, seed)
                scores, prior = np.column_stack([scores, of_lasso]), _PRIOR_WITH_LASSO
        shares, intercepts = fit_scores(scores, data, grouping, *prior)
        blend = Blend(ensemble, smooth, sparse, grouping, stretch, shares, intercepts)
        return blend, scores @ shares + intercepts[grouping.groups]


def cohort_blend(rows: int, most_trees: int = _COHORT_TREES) -> BlendedLearner:
    """Coarser trees suit the cohort's many rows, and the more rows, the fewer trees are needed."""
    trees = min(most_trees, _COHORT_TREES, max(3_000_000 // rows, 25))
    return BlendedLearner(Tree(min_samples_split=20, min_samples_leaf=10, shrinkage=15), trees)
