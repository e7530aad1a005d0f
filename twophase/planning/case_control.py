"""Simulated case-control studies of one binary exposure, from counts alone."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from twophase.arrays import Array
from twophase.checks import OptionError, proportion


@dataclass(frozen=True)
class CaseControlStudies:
    """Each simulated study gives a log odds ratio, its standard error and df; NaN if it fails."""

    odds_ratio: float
    exposed: float
    is_matched: bool
    correlation: float

    def __post_init__(self) -> None:
        proportion("exposed", self.exposed)
        if not self.odds_ratio > 0:
            raise OptionError(f"odds_ratio must be positive, not {self.odds_ratio!r}.")
        if not 0 <= self.correlation < 1 or (self.correlation and not self.is_matched):
            raise OptionError("correlation= must be from 0 to under 1, and needs matched=True.")

    def _among_cases(self, exposed: Array | float) -> Array | float:
        return self.odds_ratio * exposed / (1 + (self.odds_ratio - 1) * exposed)

    def run(self, cases: int, each: int, count: int, rng: Generator) -> Array:
        """With `each` controls for a case."""
        study = self._matched if self.is_matched else self._unmatched
        return np.column_stack([*study(cases, each, count, rng), np.full(count, np.inf)])

    def _unmatched(self, cases: int, each: int, count: int, rng: Generator) -> tuple[Array, Array]:
        a = rng.binomial(cases, self._among_cases(self.exposed), count)
        b = rng.binomial(cases * each, self.exposed, count)
        cells = np.array([a, cases - a, b, cases * each - b], dtype=float)
        cells[cells == 0] = np.nan
        return np.array([1, -1, -1, 1]) @ np.log(cells), np.sqrt((1 / cells).sum(axis=0))

    def _set_chances(self, each: int) -> Array:
        """By the case's exposure and the number of exposed controls. Sets' rates are beta."""
        rates = np.array([self.exposed])
        if self.correlation:
            shapes = (1 / self.correlation - 1) * np.array([self.exposed, 1 - self.exposed])
            rates = special.betaincinv(*shapes, np.arange(0.5, 2000) / 2000)
        k, of_case = np.arange(each + 1), self._among_cases(rates)
        of_controls = (
            special.comb(each, k) * rates[:, None] ** k * (1 - rates[:, None]) ** (each - k)
        )
        return np.array([1 - of_case, of_case]) @ of_controls / len(rates)

    def _matched(self, cases: int, each: int, count: int, rng: Generator) -> tuple[Array, Array]:
        chances = self._set_chances(each)
        tables = rng.multinomial(cases, chances.ravel() / chances.sum(), count).reshape(
            count, 2, -1
        )
        # Discordant sets, by how many of their members are exposed.
        with_case, without_case = tables[:, 1, :-1], tables[:, 0, 1:]
        totals, members = with_case + without_case, np.arange(1, each + 1)
        estimates = np.where(with_case.any(axis=1) & without_case.any(axis=1), 0.0, np.nan)
        for _ in range(30):
            expected = special.expit(estimates[:, None] + np.log(members / (each + 1 - members)))
            information = np.sum(totals * expected * (1 - expected), axis=1)
            estimates += np.clip((with_case - totals * expected).sum(axis=1) / information, -1, 1)
        return estimates, information**-0.5
