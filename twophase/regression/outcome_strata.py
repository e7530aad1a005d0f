"""Whether a design was drawn on a model's outcome, and its cells by stratum and outcome."""

from typing import NamedTuple

import numpy as np

from twophase.checks import OptionError, listing
from twophase.design.schemes.scheme import CaseControlPhaseOne
from twophase.design.schemes.stratified import LossesByClass, StratifiedDraw
from twophase.design.strata import Strata, separates
from twophase.estimators.prior import OutcomeTable
from twophase.fitting.model import Model


class OutcomeStrata(NamedTuple):
    """The strata without the outcome, and a note on those variables that the formula lacks."""

    strata: Strata
    table: OutcomeTable
    notes: tuple[str, ...]


def is_selected_on_predictors(model: Model) -> bool:
    """Whether the model conditions on all that selection depended on, and so needs no offset."""
    drawn_on, data = model.parts.drawn_on, model.data
    if drawn_on is None or not all(set(v.columns) <= set(data.columns) for v in drawn_on):
        return False
    return model.parts.has_phase_one or separates(data.cells, data.weights)


def _omitted_variables(model: Model, outcome: int | None = None) -> list[str]:
    """What selection depended on, besides the outcome, that the formula does not use."""
    known = {*model.data.columns, *model.response.expression.columns}
    variables = enumerate(model.parts.drawn_on or ())
    return [v.name for j, v in variables if j != outcome and not known.issuperset(v.columns)]


def refuse_clusters(model: Model, what: str) -> None:
    if model.data.units is not None:
        raise OptionError(
            f"{what} takes the rows as independent, and this design has clusters. Use "
            "method='weighted', or 'prior' with its default covariance."
        )


def refuse_undefined(model: Model, method: str) -> None:
    """Offsets can undo only selection on the outcome, or on what the model conditions on."""
    if model.parts.calibration:
        raise ValueError(
            f"method={method!r} uses no weights, so it would ignore the calibration. Use "
            "method='weighted', or the design from before calibrate()."
        )
    if separates(model.data.cells, model.data.y):
        return
    outcome = set(model.response.expression.columns)
    on_outcome = any(outcome & set(v.columns) for v in model.parts.drawn_on or ())
    if not on_outcome and (omitted := _omitted_variables(model)):
        raise ValueError(
            f"method={method!r} corrects for sampling on the outcome, but the sample was drawn on "
            f"{listing(omitted)}, not on {model.response.name!r}, so the bias would stay. Use "
            f"method='weighted'. Add {listing(omitted)} to the formula only if you would adjust "
            "for it anyway: a proxy or a consequence of the outcome would distort the other terms."
        )


def outcome_strata(model: Model) -> OutcomeStrata | None:
    """None unless the outcome is a stratum variable, with one weight in each cell."""
    data, scheme = model.data, model.domain.scheme
    draw, cells_of = scheme.phase_two.draw, data.strata
    j = cells_of.outcome_variable(data.y, data.cells)
    if j is None or not isinstance(draw, StratifiedDraw) or not separates(data.cells, data.weights):
        return None
    strata, of_cell = cells_of.coarsened([i for i in range(len(cells_of.variables)) if i != j])
    is_case = cells_of.keys[:, j] == cells_of.keys[data.cells[data.y.argmax()], j]
    totals = np.bincount(draw.cells, draw.weights * draw.counts)
    weights = totals / np.bincount(draw.cells, draw.counts)
    eligible = np.bincount(data.cells, data.counts, len(cells_of))
    if isinstance(draw, LossesByClass):
        eligible = draw.drawn[:, 1:].sum(axis=1)
    fixed_totals = None
    if isinstance(scheme.phase_one, CaseControlPhaseOne):
        fixed_totals = np.bincount(is_case, model.parts.sizes)
    counts = totals, draw.fractions, draw.sampled, eligible, fixed_totals
    table, omitted = OutcomeTable(of_cell, is_case, weights, *counts), _omitted_variables(model, j)
    note = (
        f"The stratum variable {listing(omitted)} is not in the formula, so it is assumed to say "
        "nothing about the outcome beyond the predictors. check_model() tests that."
    )
    return OutcomeStrata(strata, table, (note,) if omitted else ())
