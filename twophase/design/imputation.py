"""Predict a phase-two variable for the whole cohort, to calibrate on or to plan with."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.data.columns import Coded, Column, Columns, code, take
from twophase.design.parts import DesignParts
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis, solve
from twophase.formula.encoder import Encoder
from twophase.formula.formula import Formula, fitted_rows, require_complete


class Imputation:
    """A weighted regression of one column on phase-one variables, applied to a cohort.

    A factor, or a number with two values, gets a logistic model for each level.
    """

    def __init__(self, text: str, parts: DesignParts, cohort: pd.DataFrame) -> None:
        formula, target = Formula.two_sided(text, parts.data.columns)
        if target.column is None:
            raise ValueError(f"The left side of impute={text!r} must be a bare column.")
        self.name, self.size = target.column, len(cohort)
        columns = formula.read(parts.data)
        domain = parts.select(columns)
        values = fitted_rows(columns, domain.rows)[self.name]
        known = formula.read(cohort, formula.predictors)
        require_complete(known, f"it is to predict {self.name!r} for the whole cohort")
        encoder = Encoder(formula, known, len(cohort))
        basis = Basis.of(encoder.matrix(take(columns, domain.rows), len(domain)))
        everyone = encoder.matrix(known, len(cohort)) @ basis.transform
        self._values, self._weights = values, domain.masses / domain.masses.mean()
        self._levels: Column | None = None
        if isinstance(values, Coded) or target.is_marked or len(np.unique(values)) <= 2:
            coded = code(values)
            self._levels = values[np.unique(coded.codes, return_index=True)[1]]
            fits = (
                fit_glm(basis.x, 1.0 * (coded.codes == level), self._weights)
                for level in range(len(self._levels))
            )
            chances = np.array([LOGISTIC.mean(everyone @ fit.params) for fit in fits])
            self._prediction = chances / chances.sum(axis=0)
        else:
            weighted = basis.x.T * self._weights
            params = solve(weighted @ basis.x, weighted @ values)
            self._prediction, self._residuals = everyone @ params, values - basis.x @ params

    def possibilities(self) -> list[tuple[Column, Array | float]]:
        """Each value that the column could take, with its probability in each row."""
        if self._levels is None:
            return [(self._in_range(self._prediction), 1.0)]
        everywhere = (np.full(self.size, level) for level in range(len(self._levels)))
        return [(self._levels[at], p) for at, p in zip(everywhere, self._prediction, strict=True)]

    def draw(self, rng: np.random.Generator) -> Column:
        """A random imputation, which keeps the spread that a prediction lacks."""
        if self._levels is None:
            noise = rng.choice(self._residuals, self.size, p=self._weights / self._weights.sum())
            return self._in_range(self._prediction + noise)
        return self._levels[(self._prediction[:-1].cumsum(axis=0) < rng.random(self.size)).sum(0)]

    def _in_range(self, values: Array) -> Array:
        """Within the measured range, where the outcome formula is known to be defined."""
        assert not isinstance(self._values, Coded)
        return np.clip(values, self._values.min(), self._values.max())


def imputations(
    impute: str | Sequence[str], parts: DesignParts, cohort: pd.DataFrame
) -> list[Imputation]:
    texts = [impute] if isinstance(impute, str) else impute
    return [Imputation(text, parts, cohort) for text in texts]


def expected_matrix(encoder: Encoder, known: Columns, imputed: list[Imputation]) -> Array:
    """The cohort's model matrix, averaged over the possible values of the imputed columns."""
    total: Array | float = 0.0
    for choice in itertools.product(*(each.possibilities() for each in imputed)):
        columns = known | {each.name: v for each, (v, _) in zip(imputed, choice, strict=True)}
        chance = np.prod(np.broadcast_arrays(*(p for _, p in choice)), axis=0)
        total = total + encoder.matrix(columns, imputed[0].size).T * chance
    return np.asarray(total).T
