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
    """The rows `kept` out of those in `basis`, weighted by their fitted chances."""

    def __init__(self, basis: Basis, kept: Array, coding: Coding) -> None:
        flag = np.zeros(len(basis.x))
        flag[kept] = 1
        fit = fit_glm(basis.x, flag)
        separation = find_separation(fit)
        if separation and (never := separation.rows & (flag == 0)).any():
            terms = coding.terms_of(separation.touches(basis.transform))
            raise ValueError(
                f"The selection model gives {never.sum():,} rows no chance of being sampled with "
                f"complete data, so nobody represents them. See the terms {listing(terms)}: merge "
                "levels, or remove these rows from the cohort."
            )
        self.basis, self.kept, self.coding = basis, kept, coding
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
        kept = take_rows(self.basis.x, self.kept)
        slopes = self.bread @ ((kept.T * (1 - self.chances[self.kept])) @ weighted)
        projected = self.basis.x @ slopes
        result = projected * self.chances[:, None]
        result[self.kept] += weighted - projected[self.kept]
        return result

    def variance(self, weighted: Array) -> Array:
        """The sum of squares over the cohort, less phase one's part of it."""
        everyone = self.contributions(weighted)
        return everyone.T @ everyone - cross_product(weighted, self.probabilities)

    def without(self, lost: Array, inside: Array | None = None) -> "ModelledSelection":
        if inside is None:
            return ModelledSelection(self.basis, self.kept[~lost], self.coding)
        return ModelledLosses(self, lost, inside)


class ModelledLosses(ModelledSelection):
    """A second model, on the same predictors, makes up for the rows that a subgroup lost."""

    def __init__(self, selection: ModelledSelection, lost: Array, inside: Array) -> None:
        within = Basis.of(take_rows(selection.basis.x, selection.kept[inside]))
        within = replace(within, transform=selection.basis.transform @ within.transform)
        self.response = ModelledSelection(within, np.flatnonzero(~lost[inside]), selection.coding)
        self.selection, self.lost, self.inside = selection, lost, inside
        self.weights, self.cells = selection.weights[~lost], selection.cells[~lost]
        self.weights[inside[~lost]] *= self.response.weights

    def contributions(self, weighted: Array) -> Array:
        sampled = np.zeros((len(self.lost), weighted.shape[1]))
        sampled[~self.lost] = weighted
        sampled[self.inside] = self.response.contributions(sampled[self.inside & ~self.lost])
        return self.selection.contributions(sampled)
