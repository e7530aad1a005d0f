"""The AUC and its influence values, from one sort."""

from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, by_outcome, rows_by_group
from twophase.inference.influence import Influence, Linearised


class Ranking(NamedTuple):
    """Scores in ascending order, with the weight of each class at each distinct value."""

    order: Array
    starts: Array | None  # of each run of tied scores; None if there are no ties
    cases: Array
    controls: Array

    @classmethod
    def of(cls, y: Array, score: Array, weights: Array | None) -> "Ranking":
        order = np.argsort(score)
        ordered = score[order]
        is_new = ordered[1:] != ordered[:-1]
        starts = None if is_new.all() else np.flatnonzero(np.append(True, is_new))
        cases = y[order].astype(float)
        controls = 1 - cases
        if weights is not None:
            ordered = weights[order]
            cases, controls = cases * ordered, controls * ordered
        if starts is not None:
            cases, controls = np.add.reduceat(cases, starts), np.add.reduceat(controls, starts)
        return cls(order, starts, cases, controls)


def auc_influence(y: Array, score: Array, weights: Array | None = None) -> tuple[float, Array]:
    """The weighted AUC of Boolean `y`, ties counting half, and each row's influence value."""
    order, starts, cases, controls = Ranking.of(y, score, weights)
    total_cases, total_controls = cases.sum(), controls.sum()
    # For a case, the share of controls below it; for a control, the share of cases above it.
    below = np.cumsum(controls)
    controls *= 0.5
    below -= controls
    auc = float(np.clip(cases @ below / (total_cases * total_controls), 0, 1))
    above = np.cumsum(cases, out=controls)
    cases *= 0.5
    above -= cases
    below -= auc * total_controls
    np.subtract((1 - auc) * total_cases, above, out=above)
    if starts is None:
        np.copyto(above, below, where=cases > 0)
    else:
        lengths = np.diff(starts, append=len(y))
        above = np.where(y[order], np.repeat(below, lengths), np.repeat(above, lengths))
    above /= total_cases * total_controls
    influence = np.empty(len(y))
    influence[order] = above
    return auc, influence


def linearised_auc(y: Array, score: Array, weights: Array | None) -> Linearised:
    """Without weights its interval is DeLong's, on the plain scale."""
    auc, influence = auc_influence(y, score, weights)
    return Linearised(auc, Influence(influence), "plain" if weights is None else "logit")


def within_fold_auc(y: Array, score: Array, weights: Array, folds: Array) -> Linearised:
    """Over the pairs within each fold. Pooling folds would break ties against the cases."""
    totals = by_outcome(folds, y, folds.max() + 1, weights)
    if not totals.all(axis=1).any():
        raise ValueError("No fold holds both cases and controls. Use fewer folds.")
    shares = totals.prod(axis=1) / totals.prod(axis=1).sum()
    areas, influence = np.zeros(len(totals)), np.zeros(len(y))
    for fold, rows in enumerate(rows_by_group(folds, len(totals))):
        if shares[fold]:  # a fold of whole clusters may lack a class
            areas[fold], influence[rows] = auc_influence(y[rows], score[rows], weights[rows])
    auc = float(shares @ areas)
    of_share = (areas[folds] - auc) / totals[folds, y.astype(np.intp)]
    return Linearised(auc, Influence(shares[folds] * (influence + of_share)), "logit")
