"""The left side of a formula: an outcome that reads, checks and describes itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.binary import encode_event, require_both_classes
from twophase.data.columns import Columns, as_numbers, code, recode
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


def read_response(
    formula: Formula, columns: Columns, is_binary: bool, event: Any
) -> tuple[Response, Array]:
    """The outcome of the fitted rows. Naming an `event` makes it binary."""
    expression = formula.outcome
    assert expression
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
