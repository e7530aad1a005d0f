"""Judge a model on the two-phase sample itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, choose, lists_options, resolve_seed, whole_number
from twophase.display.curves import PLOTS
from twophase.display.summary import Summary, Tabular
from twophase.fitting.folds import folds_for_scoring
from twophase.fitting.model import Model
from twophase.fitting.results import Results
from twophase.inference.estimates import Estimates
from twophase.inference.influence import Linearised, averaged
from twophase.metrics.auc import AUC
from twophase.metrics.curves import POINTS
from twophase.metrics.performance import metric_table
from twophase.metrics.scored import ScoredRows
from twophase.parallel import child_seed, random_stream
from twophase.survival.model import SurvivalModel
from twophase.validation.held_out import HeldOut

_FIXED_MODELS = (
    "The intervals leave out the covariance between folds, so they may be too narrow. It needs "
    "3 folds, 6 cases, 6 controls and small_sample=True."
)


def model_of(result: Any) -> Model:
    """The model behind a result, which must predict a binary outcome."""
    model = result.model if isinstance(result, Results) else result
    if not isinstance(model, Model):
        raise TypeError(f"Expected a result of twophase.fit, not a {type(result).__name__}.")
    model.require_rows()
    if not np.isin(model.data.y, (0, 1)).all():
        raise ValueError(f"Validation is for risks, and {model.endog_names!r} is not binary.")
    return model


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Tabular):
    """Held-out risks and their design-based metrics.

    Attributes
    ----------
    model : Model
    seed : int
    """

    model: Model
    scored: ScoredRows
    rounds: Sequence[HeldOut]
    seed: int

    def _by_row(self, values: list[Array], name: str) -> Any:
        if len(values) == 1:
            return pd.Series(values[0], self.model.index, name=name, copy=True)
        repeats = pd.RangeIndex(len(values), name="repeat")
        return pd.DataFrame(np.transpose(values), self.model.index, repeats, copy=True)

    @property
    def risks(self) -> Any:
        """Each row's held-out risk: a Series, or with repeats a frame with a column for each."""
        self.scored.require_prevalence()
        return self._by_row([each.risks for each in self.rounds], "risk")

    @property
    def folds(self) -> Any:
        """Each row's fold, shaped as `risks` is."""
        return self._by_row([each.folds for each in self.rounds], "fold")

    @cached_property
    def influences(self) -> dict[str, Linearised]:
        every = [each.of_rows(self.scored.known).metrics(self.scored) for each in self.rounds]
        return {name: averaged(each[name] for each in every) for name in every[0]}

    @property
    def auc(self) -> AUC:
        """The population AUC of the held-out risks, over the pairs within each fold."""
        return AUC.of(self.scored, self.influences["AUC"])

    @property
    def scheme(self) -> str:
        repeats = f", repeated {len(self.rounds)} times" if len(self.rounds) > 1 else ""
        count = self.rounds[0].folds.max() + 1
        return f"{count}-fold cross-validation within strata{repeats} (seed {self.seed})"

    @property
    def metrics(self) -> Estimates:
        """The AUC, Brier score and calibration, with the design's standard errors."""
        table = metric_table("Cross-validated performance", self.scored, self.influences)
        model = self.model
        facts = [("Formula", model.formula), ("Method", model.title), ("Validation", self.scheme)]
        return replace(table, facts=[*facts, *table.facts])

    def summary(self) -> Summary:
        """The metrics, and how they were obtained."""
        return self.metrics.summary()

    def plot(self, ax: Any = None, *, kind: str | None = None) -> Any:
        """Draw the first repeat's "calibration", "roc" or "decision" curve, and return the axes."""
        kind = kind or ("roc" if self.scored.no_prevalence else "calibration")
        points = POINTS[choose("kind", kind, POINTS)](
            self.scored, self.rounds[0].risks[self.scored.known]
        )
        return PLOTS[kind]({"held-out risks": points}, ax)


@lists_options
def cross_validate(
    result: Any,
    folds: int = 10,
    *,
    time: float | None = None,
    repeats: int = 1,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Estimate how well a model predicts in the population, with no test set.

    Folds are dealt within strata. Each training fold gets its own weights, tuning and
    resampling, and only real held-out rows are scored, with their design weights. Up to twice as
    many more fits each leave out two folds, which gives the covariance between folds.

    Parameters
    ----------
    result : Results or Model
    folds, repeats : int
        Repeats deal the folds again, and their metrics are averaged. Past 10 folds, each needs 5
        cases and 5 controls; with fewer, there are fewer folds and a warning.
    time : float
        For a Cox model: the horizon of the risks.
    seed : int, optional
        Without one, a fresh seed is drawn and recorded.
    n_jobs : int, optional
        By default, the model's.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> validated = tp.cross_validate(tp.fit("relapse ~ stage + histology", d), seed=1)
    >>> 0.6 < validated.auc.estimate < 0.75
    True
    """
    model = model_of(result).by_person
    return validated_on(model, model, folds, time, repeats, resolve_seed(seed), n_jobs)


def validated_on(
    judge: Model,
    model: Model,
    folds: int,
    time: float | None,
    repeats: int,
    seed: int,
    n_jobs: int | None,
) -> CrossValidation:
    """On the folds, rows and weights of `judge`. The model trains on any more rows that it has."""
    data, judged = (replace(each.data, is_binary=True) for each in (model, judge))
    shared = np.isin(model.domain.rows, judge.domain.rows)
    workers = model.workers if n_jobs is None else replace(model.workers, n_jobs=n_jobs)
    notes = (*model.cautions, *judge.domain.notes)
    if isinstance(model, SurvivalModel):
        model = model.at_horizon(time)
        scored = ScoredRows.by_time(model.follow_up[shared], time, judge.domain, model.parts, notes)
    elif time is not None:
        raise OptionError("time= is for a Cox model.")
    else:
        scored = ScoredRows.of(judged.y == 1, judge.domain, model.parts, notes)
    rounds = []
    for repeat in range(whole_number("repeats", repeats)):
        rng = random_stream(seed, 0, repeat)
        dealt = folds_for_scoring(judged, folds, rng)
        folds = int(dealt.max()) + 1
        dealt = _for_all_rows(dealt, shared, data.units, rng)
        held_out = HeldOut.of(model, data, dealt, child_seed(seed, 1, repeat), workers)
        rounds.append(held_out.of_rows(shared))
    if not rounds[0].without_pair:
        scored = replace(scored, notes=(*scored.notes, _FIXED_MODELS))
    return CrossValidation(model, scored, rounds, seed)


def _for_all_rows(
    folds: Array, shared: Array, units: Array | None, rng: np.random.Generator
) -> Array:
    """Another row joins its cluster's fold, or any."""
    units = np.arange(len(shared)) if units is None else units
    of_unit = rng.integers(folds.max() + 1, size=units.max() + 1)
    of_unit[units[shared]] = folds
    return of_unit[units]
