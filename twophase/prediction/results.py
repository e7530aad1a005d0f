"""Results that come from training sets."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from twophase.checks import OptionError, counted, whole_number
from twophase.display.summary import Summary
from twophase.fitting.folds import Predictor
from twophase.fitting.model import Model
from twophase.fitting.results import Results
from twophase.prediction.ensemble import Ensemble
from twophase.prediction.standardization import LearnerStandardization
from twophase.prediction.training_views import synthetic_figure, training_frame, training_table
from twophase.prediction.with_cohort import WithCohort


class EnsembleResults(LearnerStandardization):
    """A fitted forest, naive Bayes model or scikit-learn classifier.

    A GLM under a resampling correction has `training_set` too.

    Attributes
    ----------
    nobs : int
        The phase-two rows used.
    seed : int
        The seed given, or else the one drawn.
    warnings : list of str
        What the fit warned of.
    training_sets : str
        How many there were, and of what size.
    """

    def __init__(
        self,
        model: Model,
        predictor: Predictor,
        ensemble: Ensemble,
        facts: Sequence[tuple[str, str]] = (),
        notes: Sequence[str] = (),
    ) -> None:
        Results.__init__(self, model, predictor)
        self.ensemble, correction, count = ensemble, ensemble.correction, len(ensemble.members)
        low, high = round(ensemble.sizes.min()), round(ensemble.sizes.max())
        rows = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        noun = "bag" if count > 1 else "training set"
        members = counted(count, "tree" if ensemble.learner.is_bagged else noun)
        self.training_sets = f"{members} of {rows} rows"
        self._facts += [*facts, *correction.facts]
        self._facts += [("Training sets", self.training_sets), ("Seed", str(model.seed))]
        self._notes += [*correction.notes, *notes]
        if ensemble.one_class:
            self._notes.append(
                f"{ensemble.one_class} of {members} held one class only, and predict that class. "
                "For so rare an outcome, method='prior' or 'parametric' uses the cases better."
            )
        for message in (*correction.warnings, *ensemble.learner_warnings()):
            self._warn(message)

    def training_set(self, bag: int = 0, *, expand: bool = True) -> pd.DataFrame:
        """The rows that one bag or tree was fitted to, labelled by any real row behind each.

        A `weight` column appears where copies alone do not give the population's shares. With
        ``expand=False``, repeated rows stand once, with a `count`.
        """
        self.model.require_rows()
        if whole_number("bag", bag, 0) >= len(self.ensemble.members):
            raise OptionError(f"bag must be below {len(self.ensemble.members)}.")
        frame = training_frame(self.model, self.ensemble.training_set(bag), expand)
        return frame if self.ensemble.correction.repeats_rows else frame.reset_index(drop=True)

    def summary(self) -> Summary:
        """What was fitted, and each stratum's part in the training sets."""
        return Summary(self.title, self._table, self.facts(), self.notes(), self._table["sampled"])

    @cached_property
    def _table(self) -> pd.DataFrame:
        return training_table(self.ensemble)

    def _drop_rows(self) -> None:
        super()._drop_rows()
        self.ensemble.remove_data()
        if isinstance(self.predictor, WithCohort):
            self.predictor.remove_data()
        if any(getattr(member, "keeps_rows", False) for member in self.ensemble.members):
            self._warn(
                "This learner predicts from stored training rows, so the result still holds "
                "participants' values. Do not share it; a forest or a regression can be shared."
            )

    def plot(self, ax: Any = None) -> Any:
        """Draw the permutation importance of each predictor, and return the axes."""
        return self.importance().plot(ax)


class SyntheticResults(EnsembleResults):
    """A learner fitted to the rows that "smote", "stochastic" or "parametric" made."""

    def plot_synthetic(self, features: Sequence[str] | None = None) -> Any:
        """Normal quantile plots of real and synthetic values in each stratum; returns the figure.

        Parameters
        ----------
        features : list of str, optional
            By default, the first six continuous ones.
        """
        self.model.require_rows()
        return synthetic_figure(self.model.data, self.ensemble.training_set(0), features)
