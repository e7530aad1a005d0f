"""An outcome and scores, checked and lined up, with or without a design."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, counted, listing, warn
from twophase.data.binary import encode_event
from twophase.data.columns import read_levels, read_numbers
from twophase.data.follow_up import FollowUp
from twophase.data.frames import aligned, as_series, study_frame
from twophase.design.base import Design, parts_of
from twophase.design.cautions import require_sound_for
from twophase.design.domain import Domain, OfRows
from twophase.design.parts import DesignParts
from twophase.design.shares import Condition, linearised_share, population_share
from twophase.design.strata import separates
from twophase.design.weighted import WeightedDesign
from twophase.formula.formula import Formula, fitted_rows, is_time_to_event
from twophase.formula.response import read_follow_up
from twophase.inference.covariance import Covariance
from twophase.inference.estimates import Estimate, Estimates
from twophase.inference.influence import Influence, Linearised
from twophase.inference.proportions import Proportion
from twophase.metrics.horizon import at_horizon
from twophase.metrics.ranking import linearised_auc

IN_SAMPLE = "twophase_in_sample"  # in the attrs of predictions that include training rows


@dataclass(frozen=True)
class ScoredRows:
    """The outcome of the scored rows, and the variance of estimates from them."""

    y: Array
    domain: Domain | None = None
    description: str = "none: the rows are taken as a simple random sample"
    notes: tuple[str, ...] = ()
    no_prevalence: str = ""  # the error for what needs one, if the design has none
    known: Any = field(default_factory=lambda: slice(None))  # the rows not censored by a horizon

    @classmethod
    def by_time(
        cls,
        follow_up: FollowUp,
        time: Any,
        domain: Domain,
        parts: DesignParts,
        notes: tuple[str, ...],
    ) -> "ScoredRows":
        parts.require_population("Judging risks over time")
        reweighted, known, y = at_horizon(domain, follow_up, time)
        note = (
            f"The outcome is the event by time {time:g}. Weights make up for the "
            f"{len(domain) - len(known):,} censored before then, taking censoring as independent."
        )
        return cls(y, reweighted, parts.description, (*notes, note), known=known)

    @classmethod
    def of(
        cls, y: Array, domain: Domain, parts: DesignParts, notes: tuple[str, ...]
    ) -> "ScoredRows":
        """An AUC needs no prevalence, if cases and controls are each a random sample."""
        if (
            parts.unreachable
            or parts.sets
            or len(parts.strata) > 2
            or not separates(domain.cells, y)
        ):
            parts.require_population("Judging scores on matched rows, or for another outcome,")
        return cls(y, domain, parts.description, notes, parts.lacks_population("This"))

    def require_prevalence(self) -> None:
        if self.no_prevalence:
            raise ValueError(self.no_prevalence)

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
    def facts(self) -> list[tuple[str, str]]:
        rows = f"{len(self.y):,}, with {counted(self.cases, 'event')}"
        variance = [] if self.domain is None else [self.domain.scheme.variance_fact]
        return [("Design", self.description), *variance, ("Rows scored", rows)]

    def auc(self, score: Array) -> Linearised:
        return linearised_auc(self.y, score, self.design_weights)

    def covariance(self, influence: Influence, fitted: int = 1) -> Covariance:
        """Without a design this is DeLong's: within each class, with its own n - 1."""
        if self.domain is not None:
            return self.domain.covariance(influence, fitted)
        z, cases, controls = (
            influence.values.reshape(len(self.y), -1),
            self.cases,
            len(self.y) - self.cases,
        )
        of_cases = np.compress(self.y, z, axis=0)
        within = of_cases.T @ of_cases
        matrix = within * cases / (cases - 1) + (z.T @ z - within) * controls / (controls - 1)
        return Covariance(matrix, np.inf)

    def estimate(self, metric: Linearised) -> Estimate:
        estimate = Estimate.of(metric, self.covariance(metric.influence))
        return replace(estimate, source=OfRows(self.domain or self, metric))

    def area(self, auc: Linearised) -> Estimate:
        """An AUC of 0 or 1 has no spread. With a design it gets the limits of independent pairs."""
        estimate = self.estimate(auc)
        if self.domain is None or 1e-12 < auc.estimate < 1 - 1e-12:
            return estimate
        classes = self.weights[self.y], self.weights[~self.y]
        pairs = min(weights.sum() ** 2 / (weights @ weights) for weights in classes)
        right = pairs * round(auc.estimate)
        return replace(
            estimate, df=np.nan, own_limits=Proportion.binomial(right, pairs - right).limits
        )

    def table(self, title: str, metrics: Mapping[Any, Estimate]) -> Estimates:
        return Estimates(title, metrics, self.facts, self.notes)

    @cached_property
    def is_case(self) -> Condition:
        """The outcome was drawn on if it is constant in each cell, or if the weights tell it."""
        cases, controls = self.weights[self.y], self.weights[~self.y]
        are_apart = cases.max() < controls.min() or controls.max() < cases.min()
        return Condition(self.y, bool(are_apart) or self.condition(self.y).is_fixed)

    def condition(self, rows: Array) -> Condition:
        return Condition(rows, self.domain is not None and separates(self.domain.cells, rows))

    def share(self, hits: Condition, among: Condition) -> Estimate:
        if not among.rows.any():
            return Estimate(np.nan, np.nan, np.nan)
        if self.domain is not None:
            return population_share(self.domain, hits, among)
        share = self.estimate(linearised_share(hits.rows, among.rows, self.weights))
        counts = (float(np.sum(side & among.rows)) for side in (hits.rows, ~hits.rows))
        return replace(share, df=np.nan, own_limits=Proportion.binomial(*counts).limits)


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


def in_sample_notes(scores: Mapping[str, Any], has_design: bool) -> Iterator[str]:
    """Without a design, a shorter Series may be the rows that a model has not seen."""
    for name, values in scores.items():
        length = values.attrs.get(IN_SAMPLE) if isinstance(values, pd.Series) else None
        if length is not None and (has_design or length == len(values)):
            yield (
                f"{name} holds a model's risks for its own training rows. These are in-sample, so "
                "the metrics are optimistic. Use cross_validate(result), or compare()."
            )


def read_times(
    outcome: str, scores: Mapping[str, Any], design: Any, event: Any, subset: Any = None
) -> tuple[FollowUp, Domain, DesignParts, tuple[str, ...], list[Array]]:
    """`design` may be a frame, which is then taken as a simple random sample."""
    if design is None:
        raise OptionError("A Surv() outcome names columns, so pass a design or a data frame.")
    if not isinstance(design, Design):
        design = WeightedDesign(study_frame(design), weights=np.ones(len(study_frame(design))))
    parts = parts_of(design).expanded
    formula, notes = (
        Formula(f"{outcome} ~ 1", parts.data.columns),
        tuple(in_sample_notes(scores, True)),
    )
    for note in notes:
        warn(note)
    values = {name: _score(parts.values(each, name), name) for name, each in scores.items()}
    columns = formula.read(parts.data)
    domain = parts.select(columns | values, subset, outcome=formula.outcome_column)
    event = parts.event_of(formula.times[-1].column, event)
    follow_up = read_follow_up(
        formula, fitted_rows(columns, domain.rows), event, parts.data.index[domain.rows]
    )[1]
    notes = (*notes, *parts.cautions, *require_sound_for(parts, formula.columns), *domain.notes)
    return follow_up, domain, parts, notes, [each[domain.rows] for each in values.values()]


def read_scored(
    y: Any,
    scores: Mapping[str, Any],
    design: Design | None,
    event: Any,
    time: Any = None,
    subset: Any = None,
) -> tuple[ScoredRows, list[Array]]:
    """Keep the rows on which the outcome and every score are known."""
    if is_time_to_event(y):
        follow_up, domain, parts, notes, values = read_times(y, scores, design, event, subset)
        scored = ScoredRows.by_time(follow_up, time, domain, parts, notes)
        return scored, [each[scored.known] for each in values]
    if time is not None:
        raise OptionError('time= is for an outcome such as "Surv(time, died)".')
    given = {"y": y} | {"the score y" if name == "y" else name: v for name, v in scores.items()}
    if design is not None:
        parts = parts_of(design).expanded
        series = {name: parts.values(values, name) for name, values in given.items()}
        event = parts.event_of(series["y"].name, event)
        overridden = require_sound_for(parts, [str(series["y"].name)])
    elif named := [v for v in given.values() if isinstance(v, str)]:
        raise ValueError(f"{listing(named)} can name a column only with design=. Pass the values.")
    elif subset is not None:
        raise OptionError("subset= needs design=. Without one, pass only the subgroup's rows.")
    else:
        first = next((v for v in given.values() if isinstance(v, pd.Series)), y)
        rows = pd.DataFrame(index=as_series(first, "y").index)
        series = {name: aligned(values, rows, name) for name, values in given.items()}
    notes = tuple(in_sample_notes(scores, design is not None))
    for note in notes:
        warn(note)
    columns = {n: read_outcome(v, event) if n == "y" else _score(v, n) for n, v in series.items()}
    if design is not None:
        domain = parts.select(
            {name: np.asarray(c, dtype=float) for name, c in columns.items()}, subset, outcome="y"
        )
        outcome, *kept = (column[domain.rows] for column in columns.values())
        notes = (*notes, *parts.cautions, *overridden, *domain.notes)
        return ScoredRows.of(outcome == 1, domain, parts, notes), kept
    gaps = {name: np.isnan(c) for name, c in columns.items() if c.dtype != bool}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    outcome, *kept = columns.values()
    if not gaps:
        return ScoredRows(outcome == 1, notes=notes), kept
    keep = ~np.logical_or.reduce(list(gaps.values()))
    note = (
        f"Left out {counted(int((~keep).sum()), 'row')} with a missing value in {listing(gaps)}; "
        f"the {keep.sum():,} shared rows are used."
    )
    warn(note)
    return ScoredRows(outcome[keep] == 1, notes=(*notes, note)), [score[keep] for score in kept]
