"""The spread of a target's influence values in each stratum, for Neyman's allocation."""

from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, by_outcome, group_sums, ratio
from twophase.checks import OptionError, choose
from twophase.data.columns import Coded, read_numbers
from twophase.data.frames import as_frame, column_of
from twophase.design.base import Design, parts_of
from twophase.design.imputation import imputations
from twophase.design.strata import separates, stratify
from twophase.design.two_phase import TwoPhaseDesign
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import fit_glm
from twophase.fitting.model import Model
from twophase.formula.formula import Formula, is_time_to_event, require_complete
from twophase.metrics.ranking import auc_influence
from twophase.parallel import random_stream
from twophase.planning.frame import SamplingFrame
from twophase.survival.estimator import Cox
from twophase.survival.model import SurvivalModel

_IMPUTATIONS = 10


def cohort_model(formula: str, rows: pd.DataFrame, event: Any, strata: Any = None) -> Model:
    """A logistic or Cox model, were everyone measured."""
    columns = Formula.two_sided(formula, rows.columns)[0].read(rows)
    require_complete(columns, "planning needs it, or a proxy or random imputation, for everyone")
    everyone = TwoPhaseDesign(rows, strata, subset=np.ones(len(rows), dtype=bool), check=False)
    return _model(formula, everyone, event)


def _model(formula: str, design: Design, event: Any) -> Model:
    kind = SurvivalModel if is_time_to_event(formula) else Model
    return kind(formula, design, LOGISTIC, event=event, by_person=True)


def target_influence(model: Model, target: Any) -> Array:
    """A column for each target."""
    basis, names, data = model.basis, model.exog_names, model.data
    targets = [target] if isinstance(target, str) else list(target)
    if isinstance(model, SurvivalModel):
        solution = Cox().checked_solution(model)
        rows = [names.index(choose("target", each, names)) for each in targets]
        return solution.by_person(solution.scores) @ solution.bread @ basis.transform[rows].T
    fit = fit_glm(model.basis.x, data.y, data.weights, offset=data.offset)
    if targets == ["auc"]:
        return auc_influence(data.y == 1, fit.eta.round(12), data.weights)[1][:, None]
    rows = [names.index(choose("target", each, names)) for each in targets]
    return fit.influence() @ model.basis.transform[rows].T


def _squares(values: Array, cells: Array, size: int) -> tuple[Array, Array]:
    """Each stratum's sum of squares about its mean, over all columns, and its df."""
    counts, values = np.bincount(cells, minlength=size), values.reshape(len(cells), -1)
    centred = values - ratio(group_sums(values, cells, size), counts[:, None])[cells]
    centred[np.abs(centred) < 1e-10 * np.abs(values).max()] = 0
    return np.bincount(cells, (centred**2).sum(axis=1), size), np.maximum(counts - 1, 0)


def cohort_spreads(frame: SamplingFrame, values: Array) -> Array:
    return np.sqrt(ratio(*_squares(values, frame.cells, len(frame.strata))))


def _from_pilot(frame: SamplingFrame, model: Model, target: Any) -> Array:
    same_strata = "~ " + " + ".join(variable.code for variable in frame.strata.variables)
    strata, cells = stratify(model.parts.data, same_strata)
    cell_of = frame.strata.locate(strata.columns())
    if (cell_of < 0).any():
        raise ValueError(f"The cohort lacks the pilot's stratum {strata.labels(cell_of < 0)}.")
    cells, y = cell_of[cells[model.domain.rows]], model.data.y
    squares, df = _squares(target_influence(model, target), cells, len(frame.strata))
    # Strata of cases, of controls and of both differ most in their spread.
    kinds = (by_outcome(cells, y, len(df)) > 0) @ [1, 2]
    variances, weights = ratio(squares, df), frame.sizes * (df > 0)
    of_kind = ratio(np.bincount(kinds, weights * variances), np.bincount(kinds, weights))[kinds]
    overall = ratio(weights @ variances, weights.sum())
    typical = np.where((of_kind > 0) & separates(cells, y), of_kind, overall)
    # Add rows of the typical spread. A small pilot often finds none by chance, and a stratum
    # whose size follows its own few rows has a biased mean.
    added = np.maximum(1.5 * np.sqrt(len(y)) - df, 1)
    return np.sqrt((squares + added * typical) / (df + added))


def _completed(frame: SamplingFrame, pilot: Design | None, impute: Any, seed: int) -> Any:
    """Random completions of the cohort."""
    if not callable(impute):
        if pilot is None:
            raise OptionError("A formula in impute= is fitted to a pilot wave, so pass pilot=.")
        models = imputations(impute, parts_of(pilot), frame.rows)
    for i in range(_IMPUTATIONS):
        rng = random_stream(seed, i)
        if callable(impute):
            filled = as_frame(impute(frame.rows.copy(), rng), "What impute= returns")
            yield filled.loc[frame.rows.index]
        else:
            drawn = {model.name: model.draw(rng) for model in models}
            yield frame.rows.assign(
                **{name: v.to_pandas() if isinstance(v, Coded) else v for name, v in drawn.items()}
            )


def stratum_spreads(
    frame: SamplingFrame,
    target: Any,
    formula: str | None,
    pilot: Design | None,
    impute: Any,
    event: Any,
    seed: int,
) -> Array:
    if target is None or (formula is None and (pilot or impute)):
        raise OptionError(
            "Neyman's allocation needs something to be precise about: formula= with target= (a "
            "coefficient or 'auc'), target= alone (a column's mean), or sd= for each stratum."
        )
    if formula is None:
        values = read_numbers(column_of(frame.rows, target), target)
        require_complete({target: values}, "without a pilot the target must be known for everyone")
        spreads = cohort_spreads(frame, values)
    elif pilot is not None and impute is None:
        spreads = _from_pilot(frame, _model(formula, pilot, event), target)
    else:
        cohorts = [frame.rows] if impute is None else _completed(frame, pilot, impute, seed)
        influences = (target_influence(cohort_model(formula, c, event), target) for c in cohorts)
        spreads = np.sqrt(np.mean([cohort_spreads(frame, z) ** 2 for z in influences], axis=0))
    if not spreads.any():
        raise ValueError(
            f"{target!r} does not vary within any stratum, as happens when the proxies are the "
            "stratum variables themselves. Use pilot= or impute=, which restore the spread."
        )
    return spreads
