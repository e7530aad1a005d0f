"""Choose the auxiliaries and totals that a design's weights are calibrated to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, group_sums
from twophase.checks import OptionError, choose, listing
from twophase.data.binary import encode_event
from twophase.data.columns import code
from twophase.design.cautions import trusted_cohort
from twophase.design.imputation import expected_matrix, imputations
from twophase.design.parts import DesignParts
from twophase.design.schemes.adjustments import Calibrated
from twophase.design.schemes.clusters import SampledUnits
from twophase.design.schemes.scheme import Scheme
from twophase.estimators.glm import fit_glm
from twophase.estimators.linear import Basis
from twophase.estimators.raking import Auxiliaries, CohortValues
from twophase.formula.encoder import Encoder, evaluate
from twophase.formula.formula import Formula, require_complete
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
    is_valid = (impute is not None and totals is None) if is_model else impute is None
    if not is_valid:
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
    elif impute is None:
        auxiliaries = _observed(parts, text)
    else:
        auxiliaries = _influence(parts, text, impute)
    description = f"{method} on {'the influence values of ' if is_model else ''}{text}"
    base = parts.scheme.phase_two
    if isinstance(base, Calibrated):
        auxiliaries, base = _joined(base.auxiliaries, auxiliaries), base.base
        description = f"{parts.calibration}, and {description}"
    phase_two = Calibrated(base, auxiliaries, method, parts.scheme.small_sample)
    return replace(parts.scheme, phase_two=phase_two), description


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
    """The scores of the outcome model on the imputed cohort, which span its influence values."""
    cohort = parts.cohort_with(())
    size = len(cohort.frame)
    formula, outcome = Formula.two_sided(text, parts.data.columns)
    imputed = imputations(impute, parts, cohort.frame)
    names = [name for name in formula.columns if name not in [each.name for each in imputed]]
    known = formula.read(trusted_cohort(parts, names).frame, names)
    require_complete(known, "it has no formula in impute=")
    rng = np.random.default_rng(0)  # only to show the encoder each level and a realistic range
    encoder = Encoder(formula, known | {each.name: each.draw(rng) for each in imputed}, size)
    x = expected_matrix(encoder, known, imputed)
    values = code(evaluate(outcome, known)[0])
    # Which level is the event only turns the sign of the scores.
    y = encode_event(values, outcome.code, values.levels[-1])[0]
    weights = cohort.masses
    fit = fit_glm(Basis.of(x).x, y, weights, offset=encoder.offset(known))
    scores = x * fit.moments.score[:, None]
    cells = parts.scheme.cells
    auxiliaries = Auxiliaries(
        tuple(f"influence on {name}" for name in encoder.coding.names),
        scores[cohort.rows],
        weights @ scores,
        cells,
        group_sums(weights, cohort.cells, len(parts.strata)),
    )
    return _with_cohort(auxiliaries, parts, scores, cohort.cells)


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
    )
