"""Population quantiles, with the limits that a proportion's give."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import proportion
from twophase.data.columns import as_numbers
from twophase.design.domain import Domain, OfRows
from twophase.design.parts import DesignParts
from twophase.design.shares import Condition, linearised_share, population_share
from twophase.formula.encoder import population_values
from twophase.formula.formula import Formula, fitted_rows
from twophase.formula.population import weighted_quantile
from twophase.inference.estimates import Estimate, Estimates
from twophase.inference.influence import weighted_sum
from twophase.inference.intervals import critical_value, interval


@dataclass(frozen=True)
class _Quantile:
    domain: Domain
    values: Array
    share: float

    def __reduce__(self) -> Any:
        """A pickle keeps the usual limits, and none of the rows."""
        return _StoredLimits, ({alpha: self(alpha) for alpha in (0.1, 0.05, 0.01)},)

    @cached_property
    def _found(self) -> dict[float, tuple[float, float]]:
        return {}

    @cached_property
    def value(self) -> float:
        return float(weighted_quantile(self.values, self.domain.masses, self.share))

    def _below(self, value: float) -> Estimate:
        everyone = Condition(np.ones(len(self.values), dtype=bool), True)
        return population_share(self.domain, Condition(self.values <= value, False), everyone)

    def __call__(self, alpha: float) -> tuple[float, float]:
        if alpha not in self._found:
            self._found[alpha] = self._limits(alpha)
        return self._found[alpha]

    def _limits(self, alpha: float) -> tuple[float, float]:
        """The values at which the share's own limits pass it; infinite if the sample has none."""
        if not self.domain.scheme.small_sample:  # Woodruff's (1952), as in survey
            below = self._below(self.value)
            shares = interval(below.value, below.se, self.domain.df, alpha)
            limits = weighted_quantile(
                self.values, self.domain.masses, np.nan_to_num(shares).clip(0, 1)
            )
            lower, upper = np.where((shares < 0) | (shares > 1), [-np.inf, np.inf], limits).tolist()
            return lower, upper
        candidates = np.r_[-np.inf, np.unique(self.values), np.inf]
        at = int(np.searchsorted(candidates, self.value))

        def first_to_reach(side: int, start: int, stop: int) -> float:
            def reaches(value: float) -> bool:
                return self._below(value).limits(alpha)[side] >= self.share

            return float(candidates[bisect_left(candidates, True, start, stop, key=reaches)])

        return first_to_reach(1, 0, at), first_to_reach(0, at, len(candidates) - 1)

    def estimate(self) -> Estimate:
        """The standard error is read off the 95% limits, as in survey."""
        below = linearised_share(
            self.values <= self.value, np.ones(len(self.values), bool), self.domain.masses
        )
        of_share, (lower, upper) = self.domain.estimate(below), self(0.05)
        df = of_share.df if self.domain.scheme.small_sample else self.domain.df
        se = (upper - lower) / (2 * critical_value(0.05, df))
        if not (np.isfinite(se) and of_share.se > 0):
            return Estimate(self.value, np.nan, np.nan, own_limits=self)
        source = OfRows(self.domain, weighted_sum([below], np.array([-se / of_share.se])))
        return Estimate(self.value, se, np.nan, own_limits=self, source=source)


@dataclass(frozen=True)
class _StoredLimits:
    limits: dict[float, tuple[float, float]]

    def __call__(self, alpha: float) -> tuple[float, float]:
        return self.limits.get(alpha, (np.nan, np.nan))


def quantiles(
    parts: DesignParts, variables: str, shares: Any, missing: str, subset: Any
) -> Estimates:
    shares = [proportion("q", share) for share in np.atleast_1d(shares).tolist()]
    formula = Formula.one_sided(variables, parts.data.columns)
    if not (formula.factors and shares):
        raise ValueError('Name at least one variable and one share, as in quantile("~ age", 0.5).')
    columns, rows, counts, notes = formula.read(parts.data), {}, [], list(parts.cautions)
    for text, expression in formula.factors.items():
        own = {name: columns[name] for name in expression.columns}
        domain = parts.select(own, subset, missing)
        if not parts.is_of_one_outcome(domain):
            parts.require_population("A quantile over cases and controls")
        own, notes = fitted_rows(own, domain.rows), [*notes, *domain.notes]
        formula.weigh(own, domain.weights, domain.counts, [text])
        values = as_numbers(population_values(formula, expression, own), text)
        for share in shares:
            rows[expression.name, share] = estimate = _Quantile(domain, values, share).estimate()
            sides = np.array([values <= estimate.value, values >= estimate.value])
            counts.append(int(min(sides @ domain.counts)))
    facts = [("Design", parts.description), parts.scheme.variance_fact]
    return Estimates("Population quantiles", rows, facts, notes, label=[None, "q"], counts=counts)
