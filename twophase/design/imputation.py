"""The distribution of one column given others, to rake, to plan and to fill gaps with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pandas as pd

from twophase.arrays import Array, cross_product
from twophase.data.columns import Coded, Column, code, is_missing, take
from twophase.design.parts import DesignParts
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis, invert, row_variances, solve
from twophase.formula.encoder import Encoder
from twophase.formula.formula import Formula, fitted_rows
from twophase.formula.gaps import typical_value, with_gaps_filled

_NEIGHBOURS = 60
_FEW_VALUES = 30  # a number with no more is only ever given one of them


class Conditional(ABC):
    """A regression whose linear predictors, ``params.T @ x.T``, give each row a distribution."""

    params: Array

    @abstractmethod
    def quantile(self, predictors: Array, share: Array | float) -> Column:
        """Each row's value at that share of its distribution. A uniform share gives a draw."""

    @abstractmethod
    def own_parts(self, x: Array, values: Column, ridge: Array) -> Array:
        """What each row of an unweighted fit added to its own linear predictors."""


class _Level(Conditional):
    """A logistic model for each level against the later ones."""

    def __init__(self, x: Array, values: Column, weights: Array, ridge: Array) -> None:
        codes = code(values).codes
        firsts, codes = np.unique(codes, return_index=True, return_inverse=True)[1:]
        self.levels, self.params = values[firsts], np.zeros((x.shape[1], len(firsts) - 1))
        for level, params in enumerate(self.params.T):
            rows = codes >= level
            y = 1.0 * (codes[rows] == level)
            params[:] = fit_glm(x[rows], y, weights[rows], tolerance=1e-2, ridge=ridge).params

    def quantile(self, predictors: Array, share: Array | float) -> Column:
        beyond = np.cumprod(LOGISTIC.mean(-predictors), axis=0)
        return self.levels[np.count_nonzero(beyond > 1 - share, axis=0)]

    def own_parts(self, x: Array, values: Column, ridge: Array) -> Array:
        codes = np.unique(code(values).codes, return_inverse=True)[1]
        parts = np.zeros((self.params.shape[1], len(x)))
        for level, params in enumerate(self.params.T):
            rows = codes >= level
            _, residual, information = LOGISTIC.moments(
                1.0 * (codes[rows] == level), x[rows] @ params
            )
            parts[level, rows] = _own_part(x[rows], residual, information, ridge)
        return parts


class _Amount(Conditional):
    """A linear model, with the residuals of the rows whose fitted values are near."""

    def __init__(self, x: Array, values: Array, weights: Array, ridge: Array) -> None:
        self.centre = np.average(values, weights=weights)
        information = cross_product(x, weights) + np.diag(ridge)
        self.params = solve(information, (weights * (values - self.centre)) @ x)[:, None]
        self.values, fitted = np.unique(values), x @ self.params[:, 0]
        groups = max(min(len(values) // _NEIGHBOURS, 20), 1)
        edges = np.unique(np.quantile(fitted, np.arange(1, groups) / groups, method="lower"))
        # Just past each edge, so that rounding cannot part rows with the same predictors.
        edges = edges + 1e-9 * np.ptp(fitted)
        self.edges = edges[edges < fitted.max()]
        # One running share, to which each group of neighbours adds 1.
        group_of, residuals = np.searchsorted(self.edges, fitted), values - fitted
        order = np.lexsort((residuals, group_of))
        shares = weights / np.bincount(group_of, weights)[group_of]
        self.residuals, self.shares = np.asarray(residuals)[order], np.cumsum(shares[order])

    def _residual(self, places: Array) -> Array:
        return self.residuals[np.searchsorted(self.shares[:-1], places)]

    def quantile(self, predictors: Array, share: Array | float) -> Column:
        groups, share = np.searchsorted(self.edges, predictors[0]), 1e-9 + share * (1 - 2e-9)
        if np.ndim(share):
            values = predictors[0] + self._residual(groups + share)
        else:
            values = predictors[0] + self._residual(np.arange(len(self.edges) + 1) + share)[groups]
        # Within the measured values, where the formula is known to be defined.
        if len(self.values) > _FEW_VALUES:
            return np.clip(values, self.values[0], self.values[-1])
        return self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, values)]

    def own_parts(self, x: Array, values: Column, ridge: Array) -> Array:
        residuals = np.asarray(values) - self.centre - x @ self.params[:, 0]
        return _own_part(x, residuals, np.ones(len(x)), ridge)[None]


def _own_part(x: Array, residuals: Array, information: Array, ridge: Array) -> Array:
    """One Newton step away from the fit without the row (Pregibon 1981)."""
    spreads = row_variances(x, invert(cross_product(x, information) + np.diag(ridge)))
    return spreads * residuals / np.maximum(1 - spreads * information, 0.05)


def fit_conditional(
    x: Array, values: Column, is_factor: bool, weights: Array, ridge: Array
) -> Conditional:
    """`x` must span a constant. A number with two values counts as a factor."""
    if isinstance(values, Coded) or is_factor or len(np.unique(values)) <= 2:
        return _Level(x, values, weights, ridge)
    return _Amount(x, values, weights, ridge)


class Imputation:
    """The user's own formula for a column, fitted with the weights and applied to a cohort."""

    def __init__(self, text: str, parts: DesignParts, cohort: pd.DataFrame) -> None:
        formula, target = Formula.two_sided(text, parts.data.columns)
        if target.column is None:
            raise ValueError(f"The left side of impute={text!r} must be a bare column.")
        parts, self.name, self.predictors = parts.expanded, target.column, formula.predictors
        columns, known = formula.read(parts.data), formula.read(cohort, formula.predictors)
        domain = parts.select({self.name: columns[self.name]})
        values = fitted_rows(columns, domain.rows)[self.name]
        for name, column in known.items():
            if is_missing(column).mean() > 0.5:
                raise ValueError(
                    f"Column {name!r} is missing in most rows, but it is to predict {self.name!r} "
                    "for the whole cohort. Leave it out of impute=."
                )
        typical = {name: typical_value(column) for name, column in known.items()}
        known = with_gaps_filled(known, typical)
        sampled = with_gaps_filled(take({n: columns[n] for n in known}, domain.rows), typical)
        formula.terms = [(), *filter(None, formula.terms)]
        encoder = Encoder(formula, known, len(cohort))
        basis = Basis.of(encoder.matrix(sampled, len(domain)))
        ridge = 1e-4 * np.mean(basis.x**2, axis=0)  # only to survive separation
        weights = domain.weights / domain.weights.mean()
        self.model = fit_conditional(basis.x, values, target.is_marked, weights, ridge)
        everyone = encoder.matrix(known, len(cohort))
        self.fitted = (basis.transform @ self.model.params).T @ everyone.T

    def draw(self, rng: np.random.Generator) -> Column:
        """A random imputation, which keeps the spread that a prediction lacks."""
        return self.model.quantile(self.fitted, rng.random(self.fitted.shape[1]))


def imputations(
    impute: str | Sequence[str], parts: DesignParts, cohort: pd.DataFrame
) -> list[Imputation]:
    texts = [impute] if isinstance(impute, str) else impute
    return [Imputation(text, parts, cohort) for text in texts]
