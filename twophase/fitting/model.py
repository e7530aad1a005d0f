"""A formula applied to a design, checked and ready to fit."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, counted, listing, resolve_seed, warn
from twophase.data.columns import suspected_code
from twophase.data.frames import aligned, as_frame
from twophase.design.base import Design, parts_of
from twophase.design.cautions import require_sound_for
from twophase.design.multiple_imputation import Imputer
from twophase.design.parts import DesignParts
from twophase.estimators.families import Logistic
from twophase.estimators.linear import Basis
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.folds import Predictor, fold_predictors
from twophase.formula.coding import Coding
from twophase.formula.encoder import Encoder
from twophase.formula.formula import Formula, fitted_rows, quoted
from twophase.formula.gaps import flag_of, flagged_rows, with_borrowed_values
from twophase.formula.response import read_response, refuse_codes
from twophase.parallel import Workers

# The columns under which an offset or exposure given as an array travels.
_CARRIED = {"offset": "(offset)", "exposure": "(exposure)"}
_WITH_ROWS = ("design", "parts", "domain", "procedure", "basis", "_arguments", "_others")
_UNCENTRED = re.compile(r"\b(cr|cc|te)\((?!.*constraints)")


class Procedure(ABC):
    """How a method fits one kind of learner."""

    description: str  # of the learner
    suits_threads = True

    @abstractmethod
    def fit(self, model: "Model") -> Any:
        """The results for the whole sample."""

    @abstractmethod
    def train(self, data: ModelData, seed: int, workers: Workers) -> Predictor:
        """Fit to some rows, for prediction only. All tuning and resampling happens in here."""


class Model:
    """The rows, outcome and matrix that a formula takes from a design."""

    title: ClassVar[str]
    source: ClassVar[str] = ""
    is_corrected: ClassVar[bool] = True
    has_rows = True
    facts: tuple[tuple[str, str], ...] = ()  # that the method adds to the summary
    imputed: tuple[str, ...] = ()
    known_for_all: Sequence[str] = ()  # the columns that were read outside the sample
    assumption: str
    procedure: Procedure

    def __init__(
        self,
        formula: str,
        design: Design,
        family: Logistic,
        *,
        indicators: bool = False,
        by_person: bool = False,
        subset: Any = None,
        event: Any = None,
        missing: str = "drop",
        auxiliary: str | Sequence[str] | None = None,
        n_imputations: int | None = None,
        offset: Any = None,
        exposure: Any = None,
        seed: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.formula, self.design, self.family = formula, design, family
        self.subset = subset if isinstance(subset, str) or subset is None else "a Boolean array"
        self.subset_text = subset if isinstance(subset, str) or subset is None else True
        self.seed, self.workers = resolve_seed(seed), Workers(n_jobs, progress)
        by_person = by_person or missing == "impute"
        text, parts = formula, parts_of(design).expanded if by_person else parts_of(design)
        self._arguments = {"subset": subset, "event": event, "offset": offset, "exposure": exposure}
        if parts.people == len(parts.data):  # they are needed only to read grouped rows again
            self._arguments = {}
        if exposure is not None and family.link_name not in ("Log", "CLogLog"):
            raise OptionError(
                f"exposure= multiplies the mean, which takes a log link, and this one is "
                f"{family.link_name}. Use a log link, or divide the outcome by the exposure."
            )
        for kind, given in (("offset", offset), ("exposure", exposure)):
            if given is not None:
                text, parts = _with_offset(text, parts, kind, given)
        parsed, outcome = Formula.two_sided(text, parts.data.columns)
        self.parts, self.cautions, self.labels = parts, parts.cautions, parts.labels
        if self.is_corrected:
            self.cautions += require_sound_for(parts, outcome.columns)
        choose("missing", missing, ("drop", "raise", "keep" if indicators else "impute"))
        if missing == "impute":
            imputer, missing = Imputer(parts, parsed, subset, auxiliary), "drop"
            if completions := list(imputer.completions(n_imputations, self.seed)):
                self.parts, self._others = completions[0], (completions[1:], subset, event)
                self.imputed = tuple(imputer.gaps)
                self.facts = imputer.facts(len(completions), self.seed)
        self._read(parsed, indicators, subset, event, missing)
        self.cautions += (self.domain.caution,) if self.domain.caution else ()

    def _prepare(self) -> None:
        """Set `procedure`, once the rows are read."""

    def other_imputations(self) -> Iterator["Model"]:
        """This model on each later imputation, with the first one's centres and knots."""
        completions, subset, event = self._others
        for parts in completions:
            model = copy.copy(self)
            for name in ("basis", "coding", "_others"):
                vars(model).pop(name, None)
            model.parts = parts
            model._read(self.data.encoder.formula, False, subset, event, "drop")
            model._prepare()
            yield model

    def _read(
        self, parsed: Formula, indicators: bool, subset: Any, event: Any, missing: str
    ) -> None:
        """Set `domain`, `response` and `data`."""
        parts, family, outcome = self.parts, self.family, parsed.outcome
        assert outcome
        columns = parsed.read(parts.data)
        keeps_gaps = missing == "keep"
        needed = {name: columns[name] for name in outcome.columns} if keeps_gaps else columns
        self.domain = parts.select(
            needed, subset, "drop" if keeps_gaps else missing, parsed.outcome_column
        )
        columns, size = fitted_rows(columns, self.domain.rows), len(self.domain)
        columns = with_borrowed_values(columns) if keeps_gaps else columns
        amounts = {e.column for e in parsed.factors.values() if e.column and not e.is_marked}
        for message in filter(None, (suspected_code(columns[n], n) for n in sorted(amounts))):
            warn(message)
            self.cautions += (message,)
        parsed.weigh(columns, self.domain.weights, self.domain.counts)
        event = parts.event_of(outcome.column, event)
        self.response, y = read_response(parsed, columns, family.is_binary, event)
        if outcome.column and not family.is_binary:
            refuse_codes(y, outcome.name, family.has_fixed_scale)
        family.check_range(y, outcome.name)
        encoder = Encoder(parsed, columns, size, indicators=indicators, keeps_gaps=keeps_gaps)
        if not encoder.coding.names:
            raise ValueError(
                f"The formula {parsed.text!r} has no predictor for this learner to use."
            )
        names = [*parsed.predictors, *map(flag_of, encoder.gappy)]
        matrix = ModelMatrix.of(encoder, {name: columns[name] for name in names}, size)
        if encoder.gappy:
            rows = counted(int(np.sum(flagged_rows(columns, encoder.gappy))), "row")
            self.facts += (("Gaps kept", f"{rows}, in {listing(encoder.gappy, 12)}"),)
        sampling = self.domain.weights, self.domain.cells, parts.strata
        self.data = ModelData(
            matrix.columns,
            matrix.x,
            matrix.offset,
            y,
            *sampling,
            encoder,
            family.is_binary,
            self.domain.counts,
            self.domain.units,
        )

    @property
    def by_person(self) -> "Model":
        """This model on a row for each person, for what holds rows out or draws them."""
        self.require_rows()
        if not self._arguments:
            return self
        model = copy.copy(self)
        vars(model).pop("basis", None)
        options = {"seed": self.seed, "by_person": True, **self._arguments}
        Model.__init__(model, self.formula, self.design, self.family, **options)
        return model

    @cached_property
    def coding(self) -> Coding:
        """That of the coefficients which are shown."""
        return self.data.encoder.coding

    @property
    def ignores_weights(self) -> bool:
        """Whether this is an uncorrected fit to a sample that needs a correction."""
        return not self.is_corrected and bool(self.data.weights.std() > 0)

    @property
    def endog_names(self) -> str:
        return self.response.name

    @property
    def exog_names(self) -> list[str]:
        return list(self.coding.names)

    @property
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        return self.parts.data.index[self.domain.rows]

    @cached_property
    def basis(self) -> Basis:
        """Well-conditioned columns for a regression, which must not be collinear."""
        self.require_rows()
        return self.checked_basis(self.data.x, self.coding)

    def checked_basis(self, x: Array, coding: Coding) -> Basis:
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
        if splines := [t for t in coding.terms_of(basis.aliased) if _UNCENTRED.search(t)]:
            raise ValueError(
                f"{listing(splines)} holds a constant, which repeats the intercept. Add "
                'constraints="center", as in cr(x, df=4, constraints="center").'
            )
        raise ValueError(
            f"The terms {listing(coding.terms_of(basis.aliased), 12)} are collinear in the rows "
            f"used, through the columns {listing(names[basis.aliased])}. A predictor is constant "
            "or follows from others, or an interaction has an empty cell. Drop a term or merge "
            "levels."
        )

    def read_new(self, frame: Any, **offsets: Any) -> tuple[ModelMatrix, Array, pd.Index]:
        """The complete rows of a frame to predict, which rows those are, and its index."""
        if frame is None:
            if all(given is None for given in offsets.values()):
                return self.data, np.ones(len(self.data), dtype=bool), self.index
            frame = self.parts.data.iloc[self.domain.rows]
        frame, encoder = as_frame(frame, "The rows to predict"), self.data.encoder
        for kind, column in _CARRIED.items():
            given, is_carried = offsets.get(kind), column in encoder.formula.predictors
            if given is not None and is_carried:
                values = given if np.isscalar(given) else aligned(given, frame, kind).array
                frame = frame.assign(**{column: values})
            elif given is not None or (is_carried and column not in frame):
                raise ValueError(
                    f"Pass {kind}= to predict if, and only if, the model got it as an array. "
                    "If the model names a column, the new frame's column is used."
                )
        columns, complete = encoder.read(frame)
        if not complete.any():
            return self.data.take(np.arange(0)), complete, frame.index
        return ModelMatrix.of(encoder, columns, int(complete.sum())), complete, frame.index

    def fold_predictors(
        self,
        data: ModelData,
        folds: Array,
        seed: int,
        workers: Workers,
        pairs: Sequence[tuple[int, int]] = (),
    ) -> Iterator[tuple[Array, Predictor]]:
        if self.imputed:
            raise ValueError(
                "The imputations were made from the outcome, so held-out rows would flatter this "
                "model. Validate a learner, which keeps rows with gaps, or use missing='drop'."
            )
        train, threads = self.procedure.train, self.procedure.suits_threads
        return fold_predictors(train, data, folds, seed, workers, threads, pairs)

    def without_rows(self) -> "Model":
        """A copy that can only read new rows."""
        model, data, none = copy.copy(self), self.data, np.arange(0)
        for name in _WITH_ROWS:
            vars(model).pop(name, None)
        model.has_rows, matrix = False, vars(data.take(none))
        model.data = replace(
            data,
            **matrix,
            y=data.y[none],
            weights=data.weights[none],
            cells=none,
            counts=none,
            units=None,
            follow_up=None,
            owners=None,
            cohort=None,
        )
        return model

    def require_rows(self) -> None:
        if not self.has_rows:
            raise ValueError(
                "This needs the fitted rows, which remove_data() has dropped. Fit again."
            )

    if not TYPE_CHECKING:  # which would otherwise accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name in _WITH_ROWS:
                self.require_rows()
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.formula!r})"


def _with_offset(text: str, parts: DesignParts, kind: str, given: Any) -> tuple[str, DesignParts]:
    """An offset is a term of the formula, however it was given."""
    if not isinstance(given, str):
        data = parts.data.assign(**{_CARRIED[kind]: parts.values(given, kind).array})
        parts, given = replace(parts, data=data), _CARRIED[kind]
    term = quoted(given) if given in parts.data.columns else given
    return f"{text} + offset({term if kind == 'offset' else f'np.log({term})'})", parts
