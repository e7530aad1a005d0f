"""Choose the auxiliaries and totals that a design's weights are calibrated to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from twophase.arrays import Array
from twophase.checks import OptionError, choose, listing, quietly
from twophase.data.columns import code
from twophase.design.cautions import trusted_cohort
from twophase.design.cohort_variables import CohortVariables
from twophase.design.expected_scores import ExpectedScores, Scorer, glm_scorer
from twophase.design.imputation import imputations
from twophase.design.parts import DesignParts
from twophase.design.schemes.adjustments import Calibrated
from twophase.design.schemes.clusters import SampledUnits
from twophase.design.schemes.scheme import Scheme
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis
from twophase.estimators.raking import Auxiliaries, CohortValues
from twophase.formula.encoder import Encoder, evaluate
from twophase.formula.formula import Formula, fitted_rows, require_complete
from twophase.formula.response import read_response
from twophase.formula.syntax import parse

_EVERYONE = "an auxiliary must be known for everyone"


def calibrated(
    parts: DesignParts, text: str, method: str, totals: Any, impute: str | Sequence[str] | None
) -> tuple[Scheme, str]:
    """The calibrated scheme, and its description."""
    choose("method", method, ("raking", "linear"))
    parts.require_population("Calibration")
    columns = parts.data.columns
    is_model = text not in columns and parse(text, columns).outcome is not None
    if totals is not None if is_model else impute is not None:
        raise OptionError(
            'Calibrate either on variables, as in calibrate("~ age"), or on influence values, as '
            'in calibrate("y ~ age + marker", impute="marker ~ proxy + age"), without totals=.'
        )
    if totals is not None:
        auxiliaries = _stated(parts, text, pd.Series(totals, dtype=float))
    elif parts.cohort is None:
        raise ValueError(
            "This design holds no cohort rows, so it cannot know the totals. Build it from the "
            'whole cohort, or calibrate on variables with totals={"Intercept": ..., "age": ...}.'
        )
    elif not is_model:
        auxiliaries = _observed(parts, text)
    else:
        auxiliaries = _influence(parts, text, impute or ())
    description = f"{method} on {'the influence values of ' if is_model else ''}{text}"
    if isinstance(parts.scheme.phase_two, Calibrated):
        description = f"{parts.calibration}, and {description}"
    return with_calibration(parts.scheme, auxiliaries, method), description


def with_calibration(scheme: Scheme, auxiliaries: Auxiliaries, method: str) -> Scheme:
    """Any earlier totals are still met."""
    base = scheme.phase_two
    if isinstance(base, Calibrated):
        auxiliaries, base = _joined(base.auxiliaries, auxiliaries), base.base
    return replace(scheme, phase_two=Calibrated(base, auxiliaries, method, scheme.small_sample))


def _matrix(text: str, frame: pd.DataFrame) -> tuple[list[str], Array]:
    formula = Formula.one_sided(text, frame.columns)
    columns = formula.read(frame)
    require_complete(columns, _EVERYONE)
    encoder = Encoder(formula, columns, len(frame))
    return list(encoder.coding.names), encoder.matrix(columns, len(frame))


def _auxiliaries(names: list[str], values: Array, totals: Array) -> Auxiliaries:
    if names[:1] != ["Intercept"]:
        return Auxiliaries(tuple(names), values, totals, None, np.empty(0))
    one_group = np.zeros(len(values), dtype=np.intp)
    return Auxiliaries(tuple(names[1:]), values[:, 1:], totals[1:], one_group, totals[:1])


def _observed(parts: DesignParts, text: str) -> Auxiliaries:
    cohort = trusted_cohort(parts, Formula.one_sided(text, parts.data.columns).columns)
    names, matrix = _matrix(text, cohort.frame)
    auxiliaries = _auxiliaries(names, matrix[cohort.rows], cohort.masses @ matrix)
    values = matrix[:, len(names) - len(auxiliaries.names) :]
    return _with_cohort(auxiliaries, parts, values, np.zeros(len(matrix), dtype=np.intp))


def _with_cohort(
    auxiliaries: Auxiliaries, parts: DesignParts, values: Array, groups: Array
) -> Auxiliaries:
    if not (parts.cohort and isinstance(parts.scheme.phase_one, SampledUnits)):
        return auxiliaries
    return replace(auxiliaries, cohort=CohortValues(values, groups, parts.cohort.masses))


def _stated(parts: DesignParts, text: str, totals: pd.Series) -> Auxiliaries:
    names, matrix = _matrix(text, parts.data)
    if "Intercept" in names and "Intercept" not in totals and parts.has_totals:
        totals = pd.concat([pd.Series({"Intercept": parts.scheme.masses.sum()}), totals])
    if set(totals.index) != set(names) or not np.isfinite(totals).all():
        raise ValueError(
            f"totals must give a number for each of {listing(names, 30)}, where 'Intercept' is "
            f"the size of the population. It has {listing(totals.dropna().index, 30)}."
        )
    return _auxiliaries(names, matrix, totals[names].to_numpy())


def _influence(parts: DesignParts, text: str, impute: str | Sequence[str]) -> Auxiliaries:
    """The expected scores of a weighted logistic model, as in ``method="raking"``."""
    formula, outcome = Formula.two_sided(text, parts.data.columns)
    people, columns = parts.expanded, formula.read(parts.expanded.data)
    with quietly():  # a fit will say what it loses
        domain = people.select(columns, outcome=formula.outcome_column)
    columns = fitted_rows(columns, domain.rows)
    formula.weigh(columns, domain.weights, domain.counts)
    levels = () if formula.times else code(evaluate(outcome, columns)[0]).levels
    if len(levels) != 2:
        raise ValueError(
            f"calibrate() takes a binary outcome, and {outcome.name!r} is not one. For any other "
            "model, use fit(..., method='raking')."
        )
    # Which level is the event only turns the sign of the scores.
    response, y = read_response(formula, columns, True, levels[-1])
    encoder = Encoder(formula, columns, len(y))
    basis = Basis.of(encoder.matrix(columns, len(y)))

    def scorer_at(weights: Array) -> Scorer:
        params = fit_glm(basis.x, y, weights, encoder.offset(columns)).params
        return partial(glm_scorer, response, LOGISTIC, basis.transform @ params)

    stated = imputations(impute, people, parts.cohort_with(()).frame)
    variables = CohortVariables(people, domain, formula, stated=stated)
    scores = ExpectedScores(variables, encoder, basis.transform)
    auxiliaries = scores.auxiliaries(scorer_at, people.scheme, np.arange(people.people))
    firsts = (np.cumsum(parts.scheme.counts) - parts.scheme.counts).astype(np.intp)
    return auxiliaries.take(firsts)


def _joined(first: Auxiliaries, second: Auxiliaries) -> Auxiliaries:
    """Both sets of totals at once, so that a second calibration does not undo the first."""
    finer = max(first, second, key=lambda each: len(each.group_totals))
    cohort = None
    if first.cohort and second.cohort and finer.cohort:
        cohort = finer.cohort._replace(
            values=np.hstack([first.cohort.values, second.cohort.values])
        )
    elif first.cohort or second.cohort:
        raise OptionError("With clusters, calibrate on the cohort or on totals=, and not on both.")
    return Auxiliaries(
        first.names + second.names,
        np.hstack([first.values, second.values]),
        np.r_[first.totals, second.totals],
        finer.groups,
        finer.group_totals,
        cohort,
        first.unseen if second.unseen is None else second.unseen,
        linalg.block_diag(first.penalty, second.penalty),
    )
