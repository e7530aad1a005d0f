"""One round of cross-validation, and its metrics with the covariance between folds."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import special

from twophase.arrays import Array, by_outcome
from twophase.estimators.glm import fit_glm
from twophase.fitting.data import ModelData
from twophase.fitting.folds import held_out_risks
from twophase.fitting.model import Model
from twophase.inference.influence import Linearised
from twophase.metrics.performance import log_odds, risk_metrics
from twophase.metrics.ranking import auc_influence, within_fold_auc
from twophase.metrics.scored import ScoredRows
from twophase.parallel import Workers

_CORRELATED = ("AUC", "Brier score", "calibration slope", "log loss")


def _neighbouring_pairs(count: int) -> list[tuple[int, int]]:
    """Each fold with the next two: every pair of up to 5 folds, and then a fair sample of them."""
    pairs = ((fold, (fold + step) % count) for fold in range(count) for step in (1, 2))
    return sorted({(min(pair), max(pair)) for pair in pairs})


@dataclass(frozen=True)
class HeldOut:
    """Each row's fold, and its risk from a model that was trained without that fold.

    `without_pair` has the risks of two folds' rows from a model that was trained without both.
    """

    folds: Array
    risks: Array
    without_pair: dict[tuple[int, int], Array]

    @classmethod
    def of(
        cls, model: Model, data: ModelData, folds: Array, seed: int, workers: Workers
    ) -> "HeldOut":
        count = int(folds.max()) + 1
        can_spare_two = count > 2 and data.rarer_class >= 6
        is_wanted = model.domain.scheme.small_sample and can_spare_two
        pairs = _neighbouring_pairs(count) if is_wanted else []
        predictors = model.fold_predictors(data, folds, seed, workers, pairs)
        risks = held_out_risks(islice(predictors, count), data).clip(0, 1)
        again = [predictor.predict(data.take(rows)).clip(0, 1) for rows, predictor in predictors]
        return cls(folds, risks, dict(zip(pairs, again, strict=True)))

    def of_rows(self, rows: Array | slice) -> "HeldOut":
        is_kept = np.zeros(len(self.folds), dtype=bool)
        is_kept[rows] = True
        pairs = {p: r[is_kept[np.isin(self.folds, p)]] for p, r in self.without_pair.items()}
        return HeldOut(self.folds[rows], self.risks[rows], pairs)

    def metrics(self, scored: ScoredRows) -> dict[str, Linearised]:
        metrics = risk_metrics(scored, self.risks)
        metrics["AUC"] = within_fold_auc(scored.y, self.risks, scored.weights, self.folds)
        if self.without_pair:
            for name, effects in zip(_CORRELATED, self._effects(scored), strict=True):
                if name in metrics:
                    metrics[name] = replace(metrics[name], fold_effects=effects)
        return metrics

    def _effects(self, scored: ScoredRows) -> Array:
        """What training on one fold of a pair does to the other's part of each metric.

        The two effects' product estimates the covariance of the folds' errors, but is 0 where a
        weak model's sign flips for only one of them. The square of their mean is not.
        """
        y, weights, count = scored.y, scored.weights, int(self.folds.max()) + 1
        pair_weights = by_outcome(self.folds, y, count, weights).prod(axis=1)
        x = np.column_stack([np.ones(len(y)), log_odds(self.risks)])
        line = fit_glm(x, y.astype(float), weights)

        def parts(fold: int, risks: Array) -> Array:
            rows = self.folds == fold
            auc = auc_influence(y[rows], risks, weights[rows])[0] if pair_weights[fold] else 0
            brier = weights[rows] @ (y[rows] - risks) ** 2 / weights.sum()
            x = np.column_stack([np.ones(len(risks)), log_odds(risks)])
            slope = weights[rows] * (y[rows] - special.expit(x @ line.params)) @ x @ line.bread[1]
            loss = (
                weights[rows] @ np.logaddexp(0, np.where(y[rows], -1, 1) * x[:, 1]) / weights.sum()
            )
            return np.array([auc * pair_weights[fold] / pair_weights.sum(), brier, slope, loss])

        trained = [parts(fold, self.risks[self.folds == fold]) for fold in range(count)]
        effects = []
        for pair, risks in self.without_pair.items():
            own_folds = self.folds[np.isin(self.folds, pair)]
            first, second = (trained[f] - parts(f, risks[own_folds == f]) for f in pair)
            effects.append((first + second) / 2)
        ordered_pairs_each = count * (count - 1) / len(effects)
        return np.transpose(effects) * np.sqrt(ordered_pairs_each)
