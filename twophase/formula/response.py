"""The left side of a formula: an outcome that reads, checks and describes itself."""

from dataclasses import dataclass
from typing import Any

from twophase.arrays import Array
from twophase.data.binary import encode_event, require_both_classes
from twophase.data.columns import Columns, as_numbers, code, recode
from twophase.formula.encoder import evaluate
from twophase.formula.expression import Expression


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
    expression: Expression, columns: Columns, is_binary: bool, event: Any
) -> tuple[Response, Array]:
    """The outcome of the fitted rows. Naming an `event` makes it binary."""
    values = evaluate(expression, columns)[0]
    if getattr(values, "ndim", 1) > 1:
        raise ValueError(f"The outcome {expression.code!r} must be one column.")
    if not is_binary and event is None:
        return Response(expression), as_numbers(values, expression.name)
    coded = code(values)
    y, event = encode_event(coded, expression.name, event)
    require_both_classes(y, expression.name)
    return BinaryResponse(expression, coded.levels[1 - coded.levels.index(event)], event), y
