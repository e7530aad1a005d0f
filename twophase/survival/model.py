"""A time-to-event formula applied to a design."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.columns import Columns, code, is_missing
from twophase.data.follow_up import EVENT, FollowUp
from twophase.design.strata import Strata, cross
from twophase.estimators.linear import Basis
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.model import Model
from twophase.formula.encoder import Encoder, evaluate
from twophase.formula.formula import Formula, fitted_rows
from twophase.formula.response import read_follow_up
from twophase.regression.ratios import absorb_groups


class SurvivalModel(Model):
    """Its `data` has a row for each interval, and its `domain` one for each person."""

    baselines: Strata

    def _read(
        self, parsed: Formula, indicators: bool, subset: Any, event: Any, missing: str
    ) -> None:
        parts = self.parts
        if not parsed.times:
            raise ValueError('A Cox model needs a time to event, as in "Surv(time, died) ~ x".')
        if parts.intervals is None:
            columns = parsed.read(parts.data)
            self.domain = parts.select(columns, subset, missing, parsed.outcome_column)
            columns, index, owners = fitted_rows(columns, self.domain.rows), self.index, None
        else:
            columns, index, owners = self._read_intervals(parsed, subset, missing)
        domain, of_row = self.domain, slice(None) if owners is None else owners
        weights, counts = domain.weights[of_row], domain.counts[of_row]
        parsed.weigh(columns, weights, counts)
        event = parts.event_of(parsed.times[-1].column, event)
        self.response, follow_up = read_follow_up(parsed, columns, event, index)
        if owners is not None:
            is_drawn_on = not parts.drawn_on_columns.isdisjoint(parsed.times[-1].columns)
            _refuse_disorder(follow_up, owners, index, is_drawn_on)
        levels = [code(evaluate(each, columns)[0]) for each in parsed.baselines]
        self.baselines, baseline = cross(parsed.baselines, levels, len(index))
        parsed.terms = [(), *filter(None, parsed.terms)]  # the baseline hazard is an intercept
        encoder = Encoder(parsed, columns, len(index))
        matrix = ModelMatrix.of(
            encoder, {name: columns[name] for name in parsed.predictors}, len(index)
        )
        y, sampling = (
            1.0 * (follow_up.status == EVENT),
            (weights, domain.cells[of_row], parts.strata),
        )
        self.data = ModelData(
            matrix.columns,
            matrix.x,
            matrix.offset,
            y,
            *sampling,
            encoder,
            True,
            counts,
            domain.units,
            replace(follow_up, baseline=baseline),
            owners,
        )

    def _read_intervals(
        self, parsed: Formula, subset: Any, missing: str
    ) -> tuple[Columns, pd.Index, Array]:
        """A gap in any of a person's intervals loses the person."""
        parts = self.parts
        assert parts.intervals
        if len(parsed.times) < 3:
            raise ValueError("People have several rows here, so write Surv(entry, exit, status).")
        frame = parts.intervals.frame
        people = pd.Index(parts.data[parts.id_column]).get_indexer(frame[parts.id_column])
        frame, people = frame[people >= 0], people[people >= 0]
        joined = parts.data.columns.difference(frame.columns)
        columns = parsed.read(
            frame.assign(**{name: parts.data[name].array[people] for name in joined})
        )
        gaps: Columns = {
            n: np.where(np.bincount(people, is_missing(c)), np.nan, 0) for n, c in columns.items()
        }
        self.domain = replace(parts, intervals=None).select(gaps, subset, missing)
        owners = pd.Index(self.domain.rows).get_indexer(people)
        rows = np.flatnonzero(owners >= 0)
        return fitted_rows(columns, rows), frame.index[rows], owners[rows]

    def at_horizon(self, time: float | None) -> "SurvivalModel":
        """A copy whose folds predict the risk by that time."""
        if self.data.follow_up is None or self.data.owners is not None:
            raise ValueError("Validation needs method='weighted', and one row for each person.")
        model = copy.copy(self)
        model.procedure = copy.copy(self.procedure)
        vars(model.procedure)["time"] = self.follow_up.horizon(time)
        return model

    @property
    def follow_up(self) -> FollowUp:
        self.require_rows()
        assert self.data.follow_up
        return self.data.follow_up

    @cached_property
    def basis(self) -> Basis:
        """Centred within the baseline strata that have an event."""
        baseline = self.follow_up.baseline
        noun = "the baseline strata" if baseline.any() else "the sample"
        return absorb_groups(
            self, baseline, (np.bincount(baseline, self.data.y) > 0)[baseline], noun
        )


def _refuse_disorder(
    follow_up: FollowUp, owners: Array, index: pd.Index, is_drawn_on: bool
) -> None:
    """A design that was drawn on the event reads it from a person's last interval."""
    assert follow_up.entry is not None
    order = np.lexsort((follow_up.entry, owners))
    earlier, later = order[:-1], order[1:]
    overlaps = follow_up.entry[later] < follow_up.exit[earlier]
    follows_event = is_drawn_on & (follow_up.status[earlier] > 0)
    if (wrong := (owners[earlier] == owners[later]) & (overlaps | follows_event)).any():
        raise ValueError(
            f"The rows {listing(index[later[wrong]], 3)} start before their person's earlier "
            "interval ends, or after the event. Check Surv(), and flag only a last interval."
        )
