"""From a formula and a design to the checked arrays of one model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.binary import encode_event, require_both_classes
from twophase.data.columns import as_numbers, code
from twophase.data.frames import aligned, as_frame
from twophase.design.core import Core
from twophase.design.sample import Sample
from twophase.estimators.families import Logistic
from twophase.estimators.linear import Basis
from twophase.formula.encoder import Encoder, evaluate
from twophase.formula.expression import Expression
from twophase.formula.formula import Formula, fitted_rows, quoted
from twophase.resampling.training import Inputs, Observed

# The columns under which an offset or exposure given as an array travels.
_CARRIED = {"offset": "(offset)", "exposure": "(exposure)"}


@dataclass(frozen=True)
class ModelData:
    core: Core
    outcome: Expression
    event: Any
    outcome_levels: tuple[Any, ...]  # the labels of 0 and 1
    family: Logistic
    sample: Sample
    observed: Observed

    @classmethod
    def prepare(
        cls,
        text: str,
        core: Core,
        family: Logistic,
        *,
        indicators: bool,
        subset: Any,
        event: Any,
        missing: str,
        offsets: dict[str, Any],
    ) -> "ModelData":
        for kind, given in offsets.items():
            if given is not None:
                text, core = _with_offset(text, core, kind, given)
        formula, outcome = Formula.two_sided(text, core.data.columns)
        columns = formula.read(core.data)
        sample = core.select(columns, subset, missing)
        columns = fitted_rows(columns, sample.rows)
        values = evaluate(outcome, columns)[0]
        if getattr(values, "ndim", 1) > 1:
            raise ValueError(f"The outcome {outcome.code!r} must be one column.")
        labels = (0, 1)
        if family.is_binary or event is not None:
            coded = code(values)
            y, event = encode_event(coded, outcome.name, event)
            require_both_classes(y, outcome.name)
            labels = (coded.levels[1 - coded.levels.index(event)], event)
        else:
            y = as_numbers(values, outcome.name)
            family.check_range(y, outcome.name)
        encoder = Encoder(formula, columns, len(sample), indicators=indicators)
        if not encoder.coding.names:
            raise ValueError(f"The formula {text!r} has no predictor for this learner to use.")
        predictors = {name: columns[name] for name in formula.predictors}
        observed = Observed(
            encoder,
            Inputs.of(encoder, predictors, len(sample)),
            y,
            sample.weights,
            sample.cells,
            frozenset(name for variable in core.strata.variables for name in variable.columns),
            family.is_binary,
        )
        return cls(core, outcome, event, labels, family, sample, observed)

    @property
    def encoder(self) -> Encoder:
        return self.observed.encoder

    @property
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        return self.core.data.index[self.sample.rows]

    @cached_property
    def basis(self) -> Basis:
        """Well-conditioned columns for a regression, which must not be collinear."""
        x, coding = self.observed.inputs.x, self.encoder.coding
        basis = Basis.of(x)
        if not basis.aliased.any():
            return basis
        names = np.array(coding.names)
        empty = np.count_nonzero(x, axis=0) == 0
        if empty.any():
            raise ValueError(
                f"No row used has {listing(names[empty])}: the term "
                f"{listing(coding.terms_of(empty))} has an empty cell, so its coefficient cannot "
                "be estimated. Merge levels, or drop the term."
            )
        raise ValueError(
            f"The terms {listing(coding.terms_of(basis.aliased), 12)} are collinear in the rows "
            f"used, through the columns {listing(names[basis.aliased])}. A predictor is constant "
            "or follows from others, or an interaction has an empty cell. Drop a term or merge "
            "levels."
        )

    def read_new(self, frame: Any, **offsets: Any) -> tuple[Inputs, Array, pd.Index]:
        """The complete rows of a frame to predict, which rows those are, and its index."""
        frame = as_frame(frame, "The rows to predict")
        for kind, column in _CARRIED.items():
            given, is_carried = offsets.get(kind), column in self.encoder.formula.predictors
            if given is not None and is_carried:
                values = given if np.isscalar(given) else aligned(given, frame, kind).array
                frame = frame.assign(**{column: values})
            elif given is not None or (is_carried and column not in frame):
                raise ValueError(
                    f"Pass {kind}= to predict if, and only if, the model got it as an array. "
                    "If the model names a column, the new frame's column is used."
                )
        columns, complete = self.encoder.read(frame)
        size = int(complete.sum())
        if not size:
            return self.observed.inputs.take(np.arange(0)), complete, frame.index
        return Inputs.of(self.encoder, columns, size), complete, frame.index


def _with_offset(text: str, core: Core, kind: str, given: Any) -> tuple[str, Core]:
    """An offset is a term of the formula, however it was given."""
    if not isinstance(given, str):
        data = core.data.assign(**{_CARRIED[kind]: core.values(given, kind).array})
        core, given = replace(core, data=data), _CARRIED[kind]
    term = quoted(given) if given in core.data.columns else given
    return f"{text} + offset({term if kind == 'offset' else f'np.log({term})'})", core
