"""Selection probabilities estimated by logistic regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, cross_product, take_rows
from twophase.checks import listing, lists_options
from twophase.data.columns import Coded
from twophase.data.frames import study_frame
from twophase.design.base import Design
from twophase.design.core import Cohort, Core
from twophase.design.strata import stratify
from twophase.design.two_phase import sampled_rows
from twophase.design.variance import Scheme
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis
from twophase.estimators.separation import find_separation
from twophase.formula.coding import Coding
from twophase.formula.encoder import Encoder, evaluate
from twophase.formula.formula import Formula, require_complete


@dataclass(frozen=True)
class Stage:
    """One logistic model for being kept, fitted among the rows `among`."""

    among: Basis
    kept: Array
    chance: Array
    bread: Array

    @classmethod
    def fit(cls, basis: Basis, kept: Array, coding: Coding) -> "Stage":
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
        return cls(basis, kept, fit.moments.mean, fit.bread)

    def contributions(self, weighted: Array) -> Array:
        """Each row's part in the error of a weighted sum, the fitted chances included."""
        kept = take_rows(self.among.x, self.kept)
        slopes = self.bread @ ((kept.T * (1 - self.chance[self.kept])) @ weighted)
        projected = self.among.x @ slopes
        result = projected * self.chance[:, None]
        result[self.kept] += weighted - projected[self.kept]
        return result


@dataclass(frozen=True)
class Modelled(Scheme):
    """Independent selection with estimated chances. `response` makes up for a subgroup's losses."""

    selection: Stage
    coding: Coding
    weights: Array
    cells: Array
    response: tuple[Stage, Array, Array] | None = None

    @classmethod
    def fit(cls, basis: Basis, rows: Array, coding: Coding) -> "Modelled":
        stage = Stage.fit(basis, rows, coding)
        return cls(stage, coding, 1 / stage.chance[rows], np.zeros(len(rows), dtype=np.intp))

    def phase_one(self, weighted: Array) -> Array:
        return cross_product(weighted, 1 / self.weights)

    def phase_two(self, weighted: Array) -> Array:
        sampled = weighted
        if self.response:
            stage, inside, lost = self.response
            sampled = np.zeros((len(lost), weighted.shape[1]))
            sampled[~lost] = weighted
            sampled[inside] = stage.contributions(sampled[inside & ~lost])
        everyone = self.selection.contributions(sampled)
        return everyone.T @ everyone - self.phase_one(weighted)

    def without(self, lost: Array, inside: Array | None = None) -> "Modelled":
        basis, rows = self.selection.among, self.selection.kept
        if inside is None:
            return Modelled.fit(basis, rows[~lost], self.coding)
        within = Basis.of(take_rows(basis.x, rows[inside]))
        within = replace(within, transform=basis.transform @ within.transform)
        stage = Stage.fit(within, np.flatnonzero(~lost[inside]), self.coding)
        weights = self.weights.copy()
        weights[inside] /= np.maximum(stage.chance, 1e-300)
        return replace(
            self, weights=weights[~lost], cells=self.cells[~lost], response=(stage, inside, lost)
        )


class SelectionModelDesign(Design):
    """A cohort whose chances of entering phase two are estimated by logistic regression.

    The variance allows for that estimation.

    Parameters
    ----------
    cohort : DataFrame
    formula : str
        The flag and everything that selection depended on, as in ``"sampled ~ y + age"``.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.SelectionModelDesign(tp.datasets.wilms(), "sampled ~ relapse*local_histology")
    >>> print(round(d.weights.sum()))
    4088
    """

    @lists_options
    def __init__(self, cohort: Any, formula: str) -> None:
        frame = study_frame(cohort, "cohort")
        model, flag = Formula.two_sided(formula, frame.columns)
        if model.offsets:
            raise ValueError("A selection model takes no offset.")
        columns = model.read(frame)
        require_complete(columns, "a selection model needs it for the whole cohort")
        value = evaluate(flag, columns)[0]
        values = value.to_pandas() if isinstance(value, Coded) else value
        rows = sampled_rows(pd.Series(values, frame.index, name=flag.code), frame)
        encoder = Encoder(model, columns, len(frame))
        scheme = Modelled.fit(Basis.of(encoder.matrix(columns, len(frame))), rows, encoder.coding)
        self._core = Core(
            f"selection model {formula}",
            frame.take(rows),
            stratify(frame.iloc[:1], None)[0],
            scheme,
            np.array([len(frame)]),
            tuple(model.factors.values()),
            Cohort(frame, rows),
            has_phase_one=True,
            notes=("The weights are right only if the selection model is.",),
        )
