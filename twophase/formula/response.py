"""The left side of a formula: an outcome that reads, checks and describes itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.binary import encode_event, require_both_classes
from twophase.data.columns import Columns, as_numbers, code, recode
from twophase.data.follow_up import EVENT, FollowUp, checked_follow_up, read_status
from twophase.formula.encoder import evaluate, population_values
from twophase.formula.expression import Expression
from twophase.formula.formula import Formula


@dataclass(frozen=True)
class Response:
    """A numeric outcome."""

    expression: Expression

    @property
    def name(self) -> str:
        return self.expression.name

    @property
    def description(self) -> str:
        return self.name

    def read(self, columns: Columns) -> Array:
        """The outcome of complete rows."""
        return as_numbers(evaluate(self.expression, columns)[0], self.name)


@dataclass(frozen=True)
class BinaryResponse(Response):
    """An outcome that is 1 for the label `event`, and 0 for the label `other`."""

    other: Any
    event: Any

    @property
    def description(self) -> str:
        return f"{self.name} = {self.event}"

    def read(self, columns: Columns) -> Array:
        values = code(evaluate(self.expression, columns)[0])
        return recode(values, (self.other, self.event), self.name).codes.astype(float)


@dataclass(frozen=True)
class SurvivalResponse(Response):
    """A time to the event that `status` labels `event`."""

    status: str
    event: Any

    @property
    def description(self) -> str:
        return f"{self.status} = {self.event}"


def read_follow_up(
    formula: Formula, columns: Columns, event: Any, index: pd.Index
) -> tuple[SurvivalResponse, FollowUp]:
    """Of complete rows, whose labels are `index`."""
    *times, status = formula.times
    assert formula.outcome
    statuses, label = read_status(code(evaluate(status, columns)[0]), status.name, event)
    if not (statuses == EVENT).any():
        raise ValueError(
            f"{status.name!r} has no event in the rows used. Check the subset and event=."
        )
    values = {time.name: as_numbers(evaluate(time, columns)[0], time.name) for time in times}
    return SurvivalResponse(formula.outcome, status.name, label), checked_follow_up(
        values, statuses, index
    )


def read_response(
    formula: Formula, columns: Columns, is_binary: bool, event: Any
) -> tuple[Response, Array]:
    """The outcome of the fitted rows. Naming an `event` makes it binary."""
    expression = formula.outcome
    assert expression
    if formula.times:
        raise ValueError("A Surv() outcome is for a Cox model: fit() with no learner or family.")
    values = population_values(formula, expression, columns)
    if getattr(values, "ndim", 1) > 1:
        raise ValueError(f"The outcome {expression.code!r} must be one column.")
    if not is_binary and event is None:
        return Response(expression), as_numbers(values, expression.name)
    coded = code(values)
    y, event = encode_event(coded, expression.name, event)
    require_both_classes(y, expression.name)
    return BinaryResponse(expression, coded.levels[1 - coded.levels.index(event)], event), y


def refuse_codes(y: Array, name: str, is_count: bool) -> None:
    """A number that is plainly a coded yes or no: 1/2, or 0/1 with a code for unknown."""
    if len(set(y[:200].tolist())) > 4:
        return
    values = set(np.unique(y).tolist())
    unknown = values & {7, 8, 9, 77, 88, 98, 99, 999, -1, -7, -8, -9, -99}
    if values - unknown in ({0, 1}, {1, 2}) and (unknown or (is_count and 2 in values)):
        first = f"Set {listing(map(int, unknown))} to NaN, and say" if unknown else "Say"
        raise ValueError(
            f"The outcome {name!r} has only the values {listing(sorted(map(int, values)))}, which "
            f"look like codes. {first} which is the event, as in event={max(values - unknown):g}. "
            f"If they are real amounts, write I({name})."
        )
