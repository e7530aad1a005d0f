"""Rubin's rules, with Barnard and Rubin's (1999) degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from twophase.arrays import Array, ratio
from twophase.estimators.linear import row_variances, whitener
from twophase.inference.covariance import Covariance
from twophase.inference.delta import Source
from twophase.inference.estimates import Estimate, Estimates
from twophase.inference.intervals import critical_value


def _observed_df(complete: Any, missing_share: Any) -> Any:
    """What the gaps leave of the degrees of freedom that complete data would have."""
    complete = np.asarray(complete, dtype=float)
    return complete * (1 - 2 / (complete + 3)) * (1 - missing_share)


def pooled_df(missing_share: Any, count: int, complete: Any) -> Any:
    """`missing_share` is the part of the variance that lies between the imputations."""
    with np.errstate(divide="ignore"):
        return 1 / (missing_share**2 / (count - 1) + 1 / _observed_df(complete, missing_share))


def pooled_values(values: Array, errors: Array, df: Array) -> tuple[Array, Array, Array]:
    """Estimates, standard errors and degrees of freedom, from a row for each imputation."""
    with np.errstate(invalid="ignore"):
        between = (1 + 1 / len(values)) * values.var(axis=0, ddof=1)
        total = np.mean(errors**2, axis=0) + between
        return (
            values.mean(axis=0),
            np.sqrt(total),
            pooled_df(ratio(between, total), len(values), df.mean(axis=0)),
        )


@dataclass(frozen=True)
class PooledCovariance(Covariance):
    """`matrix` is the mean covariance plus `between`.

    One imputation's covariance, `complete`, gives the complete data's degrees of freedom. It is
    in a basis of its own, to which `transform` takes a contrast.
    """

    between: Array
    count: int
    complete: Covariance
    transform: Array

    @classmethod
    def of(
        cls, values: Array, matrices: Array, complete: Covariance, transform: Array
    ) -> "PooledCovariance":
        between = (1 + 1 / len(values)) * np.atleast_2d(np.cov(values.T))
        total = matrices.mean(axis=0) + between
        return cls(total, complete.most_df, between, len(values), complete, transform)

    def missing_share(self, contrasts: Array) -> Array:
        return ratio(row_variances(contrasts, self.between), row_variances(contrasts, self.matrix))

    def errors(self, contrasts: Array) -> Array:
        is_undefined = np.isnan(self.complete.errors(contrasts @ self.transform))
        return np.where(is_undefined, np.nan, super().errors(contrasts))

    def df(self, contrasts: Array) -> Array:
        complete = self.complete.df(contrasts @ self.transform)
        return pooled_df(self.missing_share(contrasts), self.count, complete)

    def joint_df(self, contrasts: Array) -> tuple[float, float]:
        """Hotelling's approximation, with `between` as a Wishart matrix."""
        standard = whitener(contrasts @ self.matrix @ contrasts.T).T @ contrasts
        shares, rank = standard @ self.between @ standard.T, len(standard)
        inverse = (np.trace(shares) ** 2 + np.sum(shares**2)) / (
            rank * (rank + 1) * (self.count - 1)
        )
        wishart_df = max(1 / max(inverse, 1e-12), rank)
        complete, factor = self.complete.joint_df(contrasts @ self.transform)
        observed = _observed_df(complete, np.trace(shares) / rank)
        df = 1 / (1 / (wishart_df - rank + 1) + 1 / observed)
        return float(df), factor * (wishart_df - rank + 1) / wishart_df


@dataclass(frozen=True)
class OfImputations(Source):
    """Each imputation's value, and the source of its error."""

    values: Array
    each: Sequence[Source]

    def combined(self, sources: Sequence[Any], factors: Array) -> "OfImputations":
        by_imputation = zip(*(source.each for source in sources), strict=True)
        each = [parts[0].combined(parts, factors) for parts in by_imputation]
        return OfImputations(factors @ [source.values for source in sources], each)

    def precision(self) -> tuple[float, float]:
        errors, df = np.transpose([source.precision() for source in self.each])
        _, se, own_df = pooled_values(self.values, errors, df)
        return float(se), float(own_df)


def _skewed_limits(each: Sequence[Estimate], alpha: float) -> tuple[float, float]:
    """The imputations' own margins, widened by their spread (Zou and Donner 2008)."""
    values, limits = np.array([e.value for e in each]), np.array([e.limits(alpha) for e in each])
    between = (1 + 1 / len(each)) * values.var(ddof=1) * critical_value(alpha, len(each) - 1) ** 2
    margins = np.sqrt(np.mean((limits - values[:, None]) ** 2, axis=0) + between)
    lowest = 0 if limits.min() >= 0 else -np.inf
    highest = 1 if limits.max() <= 1 else np.inf
    lower, upper = np.clip(values.mean() + [-1, 1] * margins, lowest, highest).tolist()
    return lower, upper


def pooled_estimate(each: Sequence[Estimate]) -> Estimate:
    """A ratio is pooled as its logarithm."""
    values, errors, df = np.array([(e.value, e.se, e.df) for e in each]).T
    sources = [e.source for e in each if e.source is not None]
    source = OfImputations(values, sources) if len(sources) == len(each) else None
    if each[0].scale == "log" and values.min() > 0:
        value, se, own_df = pooled_values(np.log(values), errors / values, df)
        return Estimate(
            float(np.exp(value)), float(np.exp(value) * se), float(own_df), "log", source=source
        )
    value, se, own_df = pooled_values(values, errors, df)
    limits = partial(_skewed_limits, each) if any(e.own_limits for e in each) else None
    return Estimate(float(value), float(se), float(own_df), each[0].scale, limits, source=source)


def pooled_estimates(tables: Sequence[Estimates]) -> Estimates:
    first = tables[0]
    if any(list(table.rows) != list(first.rows) for table in tables):
        raise ValueError(
            "The imputations give different rows, so they cannot be pooled. Give each the same "
            "variables and levels."
        )
    rows = {name: pooled_estimate([table.rows[name] for table in tables]) for name in first.rows}
    facts = [*first.facts, ("Pooled", f"{len(tables)} imputations, by Rubin's rules")]
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    counts = (
        None if first.counts is None else np.min([t.counts or () for t in tables], axis=0).tolist()
    )
    return replace(first, rows=rows, facts=facts, notes=notes, extra={}, counts=counts)
