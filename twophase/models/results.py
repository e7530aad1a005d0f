"""What every fitted model can do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, counted, lists_options, warn, whole_number
from twophase.display.estimates import Estimates
from twophase.display.summary import Summary, Tabular
from twophase.models.base import Model, Predictor
from twophase.models.ensemble import Ensemble
from twophase.models.importance import permutation_importance
from twophase.models.training_views import synthetic_figure, training_frame, training_table
from twophase.resampling.training import Inputs


class Results(Tabular):
    """A fitted model.

    Attributes
    ----------
    model : Model
    nobs : int
        The phase-two rows used.
    seed : int
        The seed given, or else the one drawn.
    warnings : list of str
        What the fit warned of.
    """

    def __init__(
        self,
        model: Model,
        predictor: Predictor,
        *,
        ensemble: Ensemble | None = None,
        facts: Sequence[tuple[str, str]] = (),
        notes: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        self.model, self.predictor, self.ensemble = model, predictor, ensemble
        self.nobs, self.seed = len(model.data.sample), model.seed
        self._facts, self._notes = list(facts), list(notes)
        self.warnings = list(warnings)

    @lists_options
    def predict(
        self,
        frame: Any = None,
        *,
        correction: str | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.Series:
        """The population risk, or mean, of each row; NaN where a predictor is missing.

        Parameters
        ----------
        frame : DataFrame, optional
            By default, the rows that were fitted.
        correction : {None, "king-zeng"}
            For logistic regression: average the risk over the coefficients' uncertainty.
        offset, exposure : array, optional
            If the model got them as arrays.
        """
        choose("correction", correction, (None, "king-zeng"))
        inputs, complete, index = self._rows(frame, offset, exposure)
        risks = np.full(len(index), np.nan)
        if complete.any():
            risks[complete] = (
                self._corrected(inputs) if correction else self.predictor.predict(inputs)
            )
        return pd.Series(risks, index, name="risk" if self.model.data.family.is_binary else "mean")

    def _rows(self, frame: Any, offset: Any, exposure: Any) -> tuple[Inputs, Array, pd.Index]:
        data = self.model.data
        if frame is None:
            return data.observed.inputs, np.ones(self.nobs, dtype=bool), data.index
        return data.read_new(frame, offset=offset, exposure=exposure)

    def _corrected(self, inputs: Inputs) -> Array:
        raise OptionError("correction='king-zeng' is defined only for logistic regression.")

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
        return permutation_importance(
            self.model, folds, repeats, metric, self.seed if seed is None else seed
        )

    def training_set(self, bag: int = 0, *, expand: bool = True) -> pd.DataFrame:
        """The rows that one bag or tree was fitted to, labelled by any real row behind each.

        A `weight` column appears where copies alone do not give the population's shares. With
        ``expand=False``, repeated rows stand once, with a `count`.
        """
        if self.ensemble is None:
            raise OptionError(f"method={self.model.method!r} fitted the design's own rows.")
        if whole_number("bag", bag, 0) >= len(self.ensemble.members):
            raise OptionError(f"bag must be below {len(self.ensemble.members)}.")
        frame = training_frame(self.model.data, self.ensemble.training_set(bag), expand)
        return frame if self.ensemble.correction.repeats_rows else frame.reset_index(drop=True)

    def plot_synthetic(self, features: Sequence[str] | None = None) -> Any:
        """Normal quantile plots of real and synthetic values in each stratum; returns the figure.

        Parameters
        ----------
        features : list of str, optional
            By default, the first six continuous ones.
        """
        training = self.ensemble and self.ensemble.training_set(0)
        if not training or training.columns is None:
            raise OptionError("Only 'smote', 'stochastic' and 'parametric' make synthetic rows.")
        return synthetic_figure(self.model.data, training, features)

    def plot(self, ax: Any = None) -> Any:
        """Draw the permutation importance of each predictor, and return the axes."""
        return self.importance().plot(ax)

    def facts(self) -> list[tuple[str, str]]:
        """What the summary states above its table."""
        model, data = self.model, self.model.data
        rows = f"{self.nobs:,}"
        if data.family.is_binary:
            rows += f", with {counted(int(data.observed.y.sum()), 'event')}"
        facts = [
            ("Formula", model.formula),
            ("Event", f"{data.outcome.name} = {data.event}" * (data.event is not None)),
            ("Model", model.learner.description),
            ("Offset", " + ".join(e.code[7:-1] for e in data.encoder.formula.offsets)),
            ("Method", model.title),
            ("Assumes", model.assumption),
            ("Design", data.core.description),
            *data.core.facts,
            ("Subgroup", model.subset or ""),
            ("No. observations", rows),
            ("Rows lost", data.sample.lost or "none"),
            *self._facts,
        ]
        return [(name, value) for name, value in facts if value]

    def notes(self) -> list[str]:
        """What the summary states below its table."""
        splines = self.model.data.encoder.spline_columns
        beyond = "Beyond the fitted range, bs() extrapolates by keeping its value at the edge."
        return [*self.warnings, *self._notes, *[beyond] * bool(splines)]

    @property
    def title(self) -> str:
        return f"{type(self.model).__name__} results" + (
            " (NOT CORRECTED for the sampling design)" if self.model.method == "none" else ""
        )

    def summary(self) -> Summary:
        """What was fitted, and each stratum's part in the training sets."""
        assert self.ensemble
        table = training_table(self.model.data, self.ensemble)
        return Summary(self.title, table, self.facts(), self.notes())


def ensemble_text(
    model: Model,
    ensemble: Ensemble,
    facts: Sequence[tuple[str, str]] = (),
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """What the results of an ensemble say about it. Its warnings are issued here, once."""
    low, high = round(ensemble.sizes.min()), round(ensemble.sizes.max())
    rows = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    count = len(ensemble.members)
    noun = "tree" if model.is_forest else "bag" if count > 1 else "training set"
    facts = [
        *facts,
        ("Training sets", f"{counted(count, noun)} of {rows} rows"),
        ("Seed", str(model.seed)),
    ]
    warnings = [*ensemble.correction.warnings, *ensemble.learner_warnings()]
    notes = [*ensemble.correction.notes, *notes]
    if ensemble.one_class:
        notes.append(
            f"{ensemble.one_class} of {counted(count, noun)} held one class only, and predict that "
            "class. For so rare an outcome, method='prior' or 'parametric' uses the cases better."
        )
    for message in warnings:
        warn(message)
    return {"ensemble": ensemble, "facts": facts, "notes": notes, "warnings": warnings}
