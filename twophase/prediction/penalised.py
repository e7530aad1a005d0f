"""The lasso and ridge regression under prior correction, where they have coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.display.figures import axes, finish, name_rows, style
from twophase.display.summary import Summary
from twophase.estimators.families import LOGISTIC
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.fitting.model import Model
from twophase.parallel import Stream, Workers, one_blas_thread, random_stream
from twophase.prediction.learners.penalised import PenalisedLearner
from twophase.prediction.scorer import Scorer, ScoringProcedure
from twophase.prediction.standardization import LearnerStandardization
from twophase.prediction.with_cohort import WithCohort

_SHOWN = 30


@dataclass(frozen=True)
class LinearScorer:
    intercept: float
    params: Array
    penalty: float

    @property
    def facts(self) -> list[tuple[str, str]]:
        return [("Penalty", f"{self.penalty:.4g}, on the mean loss with standardised terms")]

    def log_odds(self, matrix: ModelMatrix) -> Array:
        return self.intercept + matrix.x @ self.params

    def predict(self, matrix: ModelMatrix) -> Array:
        return LOGISTIC.mean(self.log_odds(matrix))

    def remove_data(self) -> None:
        """It holds none."""


def _coefficients(scorer: Scorer) -> Array:
    """The intercept first. Joined to the cohort's, a linear score stays linear."""
    if isinstance(scorer, LinearScorer):
        return np.r_[scorer.intercept, scorer.params]
    assert isinstance(scorer, WithCohort)
    f, at = _coefficients(scorer.sample), np.r_[0, 1 + scorer.terms]
    s, h = np.zeros((2, len(f)))
    s[at], h[at[1:]] = _coefficients(scorer.cohort), scorer.explained.params
    h += scorer.explained.of_cohort * s
    params = scorer.slopes @ [s, h, f - h]
    params[0] += scorer.intercept
    return params


class PenalisedResults(LearnerStandardization):
    """A fitted lasso or ridge regression. Its shrunken coefficients have no standard errors.

    Attributes
    ----------
    params : Series
        The population's log-odds, for a unit of each term.
    selected : list of str
        The terms whose coefficient is not 0, the strongest first.
    penalty : float
    """

    def __init__(self, model: Model, scorer: Scorer, own: LinearScorer) -> None:
        super().__init__(model, scorer)
        data, params, self.penalty = model.data, _coefficients(scorer), own.penalty
        params[0] = np.nan if self._without_population else params[0]
        self.params = pd.Series(params, ["Intercept", *model.exog_names])
        shares = data.weights / data.weights.sum()
        squares = np.einsum("i,ij,ij->j", shares, *[data.x - shares @ data.x] * 2)
        self._per_sd = self.params.iloc[1:] * np.sqrt(squares)
        strength = self._per_sd.abs().sort_values(ascending=False, kind="stable")
        self.selected = list(strength.index[self.params[strength.index] != 0])
        terms = f"{len(self.selected):,} of {len(strength):,} have a coefficient"
        self._facts += [*scorer.facts, ("Terms", terms), ("Seed", str(model.seed))]
        self._notes.append(
            "The coefficients are shrunk towards 0 to predict well, and have no standard errors. "
            "Which terms are chosen varies much between samples."
        )

    def to_frame(self) -> pd.DataFrame:
        """Every term's coefficient, for a unit and for a standard deviation in the population."""
        return pd.DataFrame({"coef": self.params, "per SD": self._per_sd}, self.params.index)

    def summary(self) -> Summary:
        """The 30 strongest terms."""
        notes = self.notes()
        if len(self.selected) > _SHOWN:
            notes.append("These are the strongest terms; to_frame() has them all.")
        table = self.to_frame().loc[["Intercept", *self.selected[:_SHOWN]]]
        return Summary(self.title, table, self.facts(), notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the strongest terms, and return the axes."""
        shown = self._per_sd[self.selected[:_SHOWN]]
        ax = axes(ax, (7, 1.3 + 0.25 * len(shown)))
        ax.barh(range(len(shown)), shown, color=style(0)["color"])
        name_rows(ax, list(shown.index))
        return finish(ax, "Log-odds for a standard deviation")


class PenalisedProcedure(ScoringProcedure):
    is_linear = True

    def __init__(self, learner: PenalisedLearner) -> None:
        self.learner, self.description = learner, learner.description

    def on_sample(self, data: ModelData, seed: int, workers: Workers) -> tuple[Scorer, Array]:
        with one_blas_thread():
            fit = self.learner.for_population(data, random_stream(seed, Stream.FOLDS))
        return LinearScorer(fit.intercept, fit.params, fit.penalty), fit.held_out

    def results(self, model: Model, scorer: Scorer, own: LinearScorer) -> PenalisedResults:
        return PenalisedResults(model, scorer, own)
