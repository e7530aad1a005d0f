"""An outcome and scores, checked and lined up, with or without a design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import counted, listing, warn
from twophase.data.binary import encode_event
from twophase.data.columns import read_levels, read_numbers
from twophase.data.frames import aligned, as_series
from twophase.design.base import Design, parts_of
from twophase.design.domain import Domain
from twophase.inference.estimates import Estimates, Linearised
from twophase.metrics.ranking import auc_influence


@dataclass(frozen=True)
class ScoredRows:
    """The outcome of the scored rows, and the variance of estimates from them."""

    y: Array
    domain: Domain | None = None
    description: str = "none: the rows are taken as a simple random sample"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if min(self.cases, len(self.y) - self.cases) < 2:
            raise ValueError(
                f"The scored rows hold {counted(self.cases, 'case')} and "
                f"{counted(len(self.y) - self.cases, 'control')}. A standard error needs at least "
                "2 of each."
            )

    @property
    def cases(self) -> int:
        return int(np.count_nonzero(self.y))

    @property
    def design_weights(self) -> Array | None:
        return None if self.domain is None else self.domain.weights

    @property
    def weights(self) -> Array:
        return np.ones(len(self.y)) if self.domain is None else self.domain.weights

    @property
    def df(self) -> float:
        return np.inf if self.domain is None else self.domain.df

    @property
    def facts(self) -> list[tuple[str, str]]:
        rows = f"{len(self.y):,}, with {counted(self.cases, 'event')}"
        return [("Design", self.description), ("Rows scored", rows)]

    def auc(self, score: Array) -> Linearised:
        """Without a design its interval is DeLong's, on the plain scale."""
        scale = "plain" if self.domain is None else "logit"
        return Linearised(*auc_influence(self.y, score, self.design_weights), scale)

    def table(self, title: str, metrics: Mapping[Any, Linearised]) -> Estimates:
        text = {"facts": self.facts, "notes": self.notes}
        return Estimates.of(title, metrics, self.covariance, self.df, **text)

    def covariance(self, influence: Array) -> Array:
        """Without a design this is DeLong's: within each class, with its own n - 1."""
        z = influence.reshape(len(self.y), -1)
        if self.domain is not None:
            return self.domain.covariance(z)
        cases, controls = self.cases, len(self.y) - self.cases
        of_cases = np.compress(self.y, z, axis=0)
        within = of_cases.T @ of_cases
        return within * cases / (cases - 1) + (z.T @ z - within) * controls / (controls - 1)

    def standard_error(self, influence: Array) -> float:
        return float(np.sqrt(max(self.covariance(influence)[0, 0], 0)))


def _score(values: pd.Series, name: str) -> Array:
    """Only the order matters, so infinite scores and ordered categories are fine."""
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return np.where(values.isna(), np.nan, values.cat.codes)
    if pd.api.types.is_numeric_dtype(values):
        return (
            values.to_numpy() if values.dtype == float else values.to_numpy(float, na_value=np.nan)
        )
    return read_numbers(values, name)


def read_outcome(values: pd.Series, event: Any) -> Array:
    """0, 1 and NaN; or Booleans, for what is already those."""
    name = str(values.name or "y")
    if event is None and isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        numbers = values.to_numpy()
        is_case = numbers == 1
        if np.count_nonzero(numbers) == np.count_nonzero(is_case):
            return is_case
    return encode_event(read_levels(values, name), name, event)[0]


def read_scored(
    y: Any, scores: Mapping[str, Any], design: Design | None, event: Any
) -> tuple[ScoredRows, list[Array]]:
    """Keep the rows on which the outcome and every score are known."""
    given = {"y": y} | {"the score y" if name == "y" else name: v for name, v in scores.items()}
    if design is not None:
        parts = parts_of(design)
        series = {name: parts.values(values, name) for name, values in given.items()}
    elif named := [v for v in given.values() if isinstance(v, str)]:
        raise ValueError(f"{listing(named)} can name a column only with design=. Pass the values.")
    else:
        first = next((v for v in given.values() if isinstance(v, pd.Series)), y)
        rows = pd.DataFrame(index=as_series(first, "y").index)
        series = {name: aligned(values, rows, name) for name, values in given.items()}
    columns = {n: read_outcome(v, event) if n == "y" else _score(v, n) for n, v in series.items()}
    if design is not None:
        domain = parts.select({name: np.asarray(c, dtype=float) for name, c in columns.items()})
        outcome, *kept = (column[domain.rows] for column in columns.values())
        return ScoredRows(outcome == 1, domain, parts.description, domain.notes), kept
    gaps = {name: np.isnan(c) for name, c in columns.items() if c.dtype != bool}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    outcome, *kept = columns.values()
    if not gaps:
        return ScoredRows(outcome == 1), kept
    keep = ~np.logical_or.reduce(list(gaps.values()))
    note = (
        f"Left out {counted(int((~keep).sum()), 'row')} with a missing value in {listing(gaps)}; "
        f"the {keep.sum():,} shared rows are used."
    )
    warn(note)
    return ScoredRows(outcome[keep] == 1, notes=(note,)), [score[keep] for score in kept]
