"""The cohort's rows, for a learner whose formula has both phase-one and phase-two predictors."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array
from twophase.data.columns import take
from twophase.design.known import (
    cohort_subgroup,
    has_phase_two_column,
    phase_facts,
    phase_one_columns,
)
from twophase.design.parts import Cohort
from twophase.design.schemes.clusters import clusters_of
from twophase.fitting.data import CohortRows, ModelMatrix
from twophase.fitting.model import Model
from twophase.formula.formula import complete_rows
from twophase.limits import MAX_EXPANDED_ROWS
from twophase.parallel import Stream, random_stream

_MOST_ROWS, _MOST_ENTRIES = 20_000, 40_000_000  # more would add little but time
_LEAST_GAIN = 1.25  # times the sample's rows


def _thinned(y: Array, most: int, rng: Generator) -> tuple[Array, Array]:
    """Some rows of each outcome, and how many each of them stands for."""
    rarer, commoner = sorted((np.flatnonzero(y == label) for label in (0, 1)), key=len)
    few = min(len(rarer), 2 * most // 5)
    many = min(len(commoner), max(5 * few, most // 4), most - few)
    rows = np.sort(np.r_[rng.choice(rarer, few, False), rng.choice(commoner, many, False)])
    return rows, np.where(y[rows] == y[rarer[0]], len(rarer) / few, len(commoner) / many)


def _people(cohort: Cohort) -> tuple[Array, Array]:
    """Each person's row of the cohort, and each sampled person's position among them."""
    if cohort.counts is None:
        return np.arange(len(cohort.frame)), cohort.rows
    rows = np.repeat(np.arange(len(cohort.frame)), cohort.counts.astype(np.intp))
    return rows, np.flatnonzero(np.isin(rows, cohort.rows))


def add_cohort_rows(model: Model) -> None:
    """Give them to the model's data, unless the sample is to be fitted alone."""
    parts, data, formula = model.parts, model.data, model.data.encoder.formula
    if (
        parts.cohort is None
        or parts.intervals
        or not has_phase_two_column(parts, formula.predictors)
    ):
        return
    if parts.cohort.counts is not None and parts.sizes.sum() > MAX_EXPANDED_ROWS:
        return
    known, outcome = phase_one_columns(parts, formula.columns), model.response.expression.columns
    names = set(known)
    phase_two = [name for name in formula.predictors if name not in names]
    if not (phase_two and names.issuperset(outcome)):
        return
    if (inside := cohort_subgroup(parts, model.subset_text)) is None:
        return
    encoder, terms = data.encoder.within(names)
    if not len(terms):
        return
    encoder.require_rowwise()
    cohort = parts.cohort_with(known)
    columns = formula.read(cohort.frame, outcome)
    inside &= complete_rows(columns, len(inside))
    y = np.full(len(inside), np.nan)
    y[inside] = model.response.read(take(columns, np.flatnonzero(inside)))
    row_of, sampled = _people(cohort)
    most = min(max(_MOST_ROWS, 4 * len(data)), _MOST_ENTRIES // len(terms))
    if min(inside[row_of].sum(), most) < _LEAST_GAIN * len(data):
        return
    people, stands_for = _thinned(y[row_of], most, random_stream(model.seed, Stream.COHORT))
    columns, usable = encoder.read_tolerantly(cohort.frame.iloc[row_of[people]])
    people, rows = people[usable], row_of[people[usable]]
    places = np.full(len(row_of), -1)
    places[people] = np.arange(len(people))
    clusters = clusters_of(parts.scheme)
    own = replace(
        data,
        **vars(ModelMatrix.of(encoder, columns, len(rows))),
        y=y[rows],
        weights=stands_for[usable] * np.broadcast_to(cohort.weights, len(y))[rows],
        cells=cohort.cells[rows],
        encoder=encoder,
        counts=np.ones(len(rows)),
        units=clusters.member_units[rows] if clusters else None,
    )
    found = CohortRows(own, terms, places[sampled[model.domain.rows]], phase_two)
    model.data, model.known_for_all = replace(data, cohort=found), known
    used = ("Cohort", f"{len(rows):,} of its rows inform the phase-one predictors")
    model.facts += (used, *phase_facts(known, phase_two))
