"""Independent selection, with chances estimated by logistic regression."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array, cross_product, take_rows
from twophase.checks import listing
from twophase.design.schemes.scheme import PhaseTwo
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis
from twophase.estimators.separation import find_separation
from twophase.formula.coding import Coding


class ModelledSelection(PhaseTwo):
    """The rows `kept` out of those in `basis`, weighted by their fitted chances.

    Each row of `basis` stands for `members` people.
    """

    def __init__(self, basis: Basis, kept: Array, coding: Coding, members: Array) -> None:
        flag = np.zeros(len(basis.x))
        flag[kept] = 1
        fit = fit_glm(basis.x, flag, members)
        separation = find_separation(fit)
        if separation and (never := separation.rows & (flag == 0)).any():
            terms = coding.terms_of(separation.touches(basis.transform))
            raise ValueError(
                f"The selection model gives {never.sum():,} rows no chance of being sampled with "
                f"complete data, so nobody represents them. See the terms {listing(terms)}: merge "
                "levels, or remove these rows from the cohort."
            )
        self.basis, self.kept, self.coding = basis, kept, coding
        self.own = replace(basis, x=take_rows(basis.x, kept))  # the predictors of the kept rows
        self.members, self.counts = members, members[kept]
        self.chances, self.bread = fit.moments.mean, fit.bread
        self.weights, self.cells = 1 / self.chances[kept], np.zeros(len(kept), dtype=np.intp)

    @property
    def probabilities(self) -> Array:
        return 1 / self.weights

    @property
    def selection_model(self) -> tuple[Array, Array]:
        return self.basis.x, self.chances

    def contributions(self, weighted: Array) -> Array:
        """Each candidate's part in the error, the fitted chances included (Robins et al. 1994)."""
        slopes = self.bread @ (
            (self.own.x.T * (self.counts * (1 - self.chances[self.kept]))) @ weighted
        )
        projected = self.basis.x @ slopes
        result = projected * self.chances[:, None]
        result[self.kept] += weighted - projected[self.kept]
        return result

    def variance(self, weighted: Array) -> Array:
        """The sum of squares over the cohort, less phase one's part of it."""
        everyone = cross_product(self.contributions(weighted), self.members)
        return everyone - cross_product(weighted, self.probabilities * self.counts)

    def expanded(self, rows: Array) -> "ModelledSelection":
        """The unsampled rows stay grouped."""
        others = np.delete(np.arange(len(self.members)), self.kept)
        basis = replace(self.basis, x=take_rows(self.basis.x, np.r_[self.kept[rows], others]))
        members = np.r_[np.ones(len(rows)), self.members[others]]
        return ModelledSelection(basis, np.arange(len(rows)), self.coding, members)

    def without(self, lost: Array, classes: Array | None = None) -> "ModelledSelection":
        if classes is None:
            return ModelledSelection(self.basis, self.kept[~lost], self.coding, self.members)
        return ModelledLosses(self, lost, classes)


class ModelledLosses(ModelledSelection):
    """A second model, on the same predictors and the classes, makes up for the lost rows."""

    def __init__(self, selection: ModelledSelection, lost: Array, classes: Array) -> None:
        inside, self.coding = classes > 0, selection.coding
        indicators = classes[inside, None] == np.unique(classes[inside])[1:]
        within = Basis.of(np.hstack([selection.own.x[inside], indicators]))
        of_predictors = within.transform[: selection.own.x.shape[1]]
        within = replace(within, transform=selection.own.transform @ of_predictors)
        self.own = replace(selection.own, x=selection.own.x[~lost])
        complete, counts = np.flatnonzero(~lost[inside]), selection.counts
        self.response = ModelledSelection(within, complete, selection.coding, counts[inside])
        self.members, self.counts = selection.members, counts[~lost]
        self.selection, self.lost, self.inside = selection, lost, inside
        self.weights, self.cells = selection.weights[~lost], selection.cells[~lost]
        self.weights[inside[~lost]] *= self.response.weights

    def contributions(self, weighted: Array) -> Array:
        sampled = np.zeros((len(self.lost), weighted.shape[1]))
        sampled[~self.lost] = weighted
        sampled[self.inside] = self.response.contributions(sampled[self.inside & ~self.lost])
        return self.selection.contributions(sampled)

    def without(self, lost: Array, classes: Array | None = None) -> "ModelledLosses":
        return ModelledLosses(self, lost, np.ones(len(lost)) if classes is None else classes)
