"""What every fitted model can do."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import counted, lists_options, warn
from twophase.display.summary import Tabular
from twophase.fitting.data import ModelMatrix
from twophase.fitting.folds import Predictor
from twophase.fitting.importance import permutation_importance
from twophase.fitting.model import Model
from twophase.fitting.overlap import shares_labelled_rows
from twophase.formula.response import BinaryResponse, SurvivalResponse
from twophase.inference.estimates import Estimates
from twophase.metrics.scored import IN_SAMPLE


class Results(Tabular):
    """A fitted model.

    Attributes
    ----------
    model : Model
        What was fitted, with its `formula` and `design`.
    nobs : int
        The phase-two rows used.
    seed : int
        The seed given, or else the one drawn.
    warnings : list of str
        What the fit warned of.
    """

    def __init__(self, model: Model, predictor: Predictor) -> None:
        self.model, self.predictor = model, predictor
        self.nobs, self.seed = model.domain.people, model.seed
        self.warnings = list(model.cautions)
        self._without_population = (
            model.parts.lacks_population("A risk") if model.is_corrected else ""
        )
        self._facts: list[tuple[str, str]] = []
        self._notes: list[str] = []

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        warn(message)

    @lists_options
    def predict(self, frame: Any = None) -> pd.Series:
        """The population risk of each row.

        Parameters
        ----------
        frame : DataFrame, optional
            By default, the rows that were fitted.

        Returns
        -------
        Series
            On the frame's index; NaN for a row that has no predictor, or under ``missing="drop"``
            lacks any.
        """
        return self._predicted(self.predictor.predict, frame)

    def _predicted(
        self, predict: Callable[[ModelMatrix], Array], frame: Any, **offsets: Any
    ) -> pd.Series:
        if self._without_population:
            raise ValueError(self._without_population)
        matrix, complete, index = self.model.read_new(frame, **offsets)
        risks = np.full(len(index), np.nan)
        if complete.any():
            risks[complete] = predict(matrix)
        predicted = pd.Series(risks, index, name="risk" if self.model.data.is_binary else "mean")
        is_frame = (
            isinstance(frame, pd.DataFrame)
            and self.model.has_rows
            and self.model.data.owners is None
        )
        if frame is None or (is_frame and shares_labelled_rows(self.model, frame)):
            predicted.attrs[IN_SAMPLE] = len(index)
        return predicted

    @lists_options
    def importance(
        self, *, folds: int = 5, repeats: int = 5, metric: str = "auc", seed: int | None = None
    ) -> Estimates:
        """How much worse held-out rows are predicted when one predictor is shuffled.

        Rows are scored with their design weights, and the replacement values are drawn by weight,
        so that both stand for the population.

        Parameters
        ----------
        folds, repeats : int
            The number of folds, and of shuffles of each predictor.
        metric : {"auc", "brier"}
        seed : int, optional
            By default, the model's.
        """
        self.model.require_rows()
        return permutation_importance(
            self.model.by_person, folds, repeats, metric, self.seed if seed is None else seed
        )

    def remove_data(self) -> None:
        """Drop the participants' rows, so that the result can be pickled and shared.

        It still predicts for new rows, and prints. It keeps what predicting needs, such as a
        tree's cut points and a spline's knots. A learner that needs whole rows warns.

        Examples
        --------
        >>> import twophase as tp
        >>> sample = tp.datasets.leprosy().query("sampled")
        >>> result = tp.fit("leprosy ~ scar", tp.CaseControlDesign(sample, "leprosy", 0.0032))
        >>> result.remove_data()
        >>> print(result.predict({"scar": [1]}).round(4).item())
        0.0023
        """
        if self.model.has_rows:
            self.summary()  # which stores what it is made of
            self._drop_rows()

    def _drop_rows(self) -> None:
        self.model = self.model.without_rows()

    def facts(self) -> list[tuple[str, str]]:
        """What the summary states above its table."""
        return [*self._model_facts, *self._facts]

    @cached_property
    def _model_facts(self) -> list[tuple[str, str]]:
        model, data = self.model, self.model.data
        rows = f"{self.nobs:,}"
        if data.is_binary:
            rows += f", with {counted(int(data.y @ data.counts), 'event')}"
        offsets = [each.code.removeprefix("offset(")[:-1] for each in data.encoder.formula.offsets]
        has_event = isinstance(model.response, BinaryResponse | SurvivalResponse)
        assumption = model.assumption
        if model.domain.lost or "Dropped" in dict(model.parts.facts):
            alike = "that rows with gaps are like the rest of their stratum and outcome"
            assumption = f"{alike}, and {assumption.removeprefix('only ')}"
        if model.imputed:
            assumption = (
                f"that the imputation models are right, and {assumption.removeprefix('only ')}"
            )
        facts = [
            ("Formula", model.formula),
            ("Event", model.response.description if has_event else ""),
            ("Model", model.procedure.description),
            ("Offset", " + ".join(offsets)),
            ("Method", model.title),
            *model.facts,
            ("Assumes", assumption),
            ("Design", model.parts.description),
            *model.parts.facts,
            ("Subgroup", model.subset or ""),
            ("No. observations", rows),
            ("Rows lost", model.domain.lost or "none"),
        ]
        return [(name, value) for name, value in facts if value]

    def notes(self) -> list[str]:
        """What the summary states below its table."""
        notes = [*self.warnings, *self._notes]
        if self.model.data.encoder.spline_columns:
            notes.append(
                "Beyond the fitted range, bs() extrapolates by keeping its value at the edge."
            )
        return notes

    @property
    def title(self) -> str:
        caution = "" if self.model.is_corrected else " (NOT CORRECTED for the sampling design)"
        return f"{type(self.model).__name__} results{caution}"
