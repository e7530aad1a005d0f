"""Whether a design was drawn on a model's outcome, and its counts by stratum and outcome."""

from dataclasses import dataclass

import numpy as np

from twophase.arrays import Array, renumber
from twophase.checks import listing
from twophase.design.strata import Strata, separates
from twophase.design.variance import Stratified
from twophase.estimators.prior import OutcomeTable, prior_shifts
from twophase.models.data import ModelData
from twophase.resampling.training import Observed


@dataclass(frozen=True)
class OutcomeStrata:
    """The strata without the outcome.

    Attributes
    ----------
    of_cell, is_case, cell_weights : array
        For each of the design's cells: its stratum, its outcome and its weight.
    lacks_class : array
        The strata in use that have no case, or no control, in the cohort.
    omitted : list of str
        The stratum variables that are not in the formula.
    """

    strata: Strata
    of_cell: Array
    is_case: Array
    cell_weights: Array
    table: OutcomeTable
    lacks_class: Array
    omitted: list[str]

    def arranged(self, values: Array) -> Array:
        """A number for each cell, by stratum and outcome."""
        return _arranged(values, self.of_cell, self.is_case)

    def offsets(self, observed: Observed) -> Array:
        """Each row's log ratio of sampling fractions, cases to controls."""
        # A subgroup or a fold may lack a cell whose fraction is still known.
        weights = self.cell_weights.copy()
        weights[observed.cells] = observed.weights
        shifts = prior_shifts(self.is_case, weights, self.of_cell, len(self.strata))[0]
        return -shifts[self.of_cell[observed.cells]]


def _arranged(values: Array, of_cell: Array, is_case: Array) -> Array:
    return np.bincount(2 * of_cell + is_case, values, 2 * of_cell.max() + 2).reshape(-1, 2)


def is_selected_on_predictors(data: ModelData) -> bool:
    """Whether the model conditions on all that selection depended on, and so needs no offset."""
    core, predictors = data.core, set(data.encoder.formula.predictors)
    if core.drawn_on is None or not all(predictors.issuperset(v.columns) for v in core.drawn_on):
        return False
    return core.has_phase_one or separates(data.observed.cells, data.observed.weights)


def omitted_variables(data: ModelData, outcome: int | None = None) -> list[str]:
    """What selection depended on, besides the outcome, that the formula does not use."""
    known = {*data.encoder.formula.predictors, *data.outcome.columns}
    variables = enumerate(data.core.drawn_on or ())
    return [v.name for j, v in variables if j != outcome and not known.issuperset(v.columns)]


def refuse_undefined(data: ModelData, method: str) -> None:
    """Offsets can undo only selection on the outcome, or on what the model conditions on."""
    core, observed = data.core, data.observed
    if core.calibration:
        raise ValueError(
            f"method={method!r} uses no weights, so it would ignore the calibration. Use "
            "method='weighted', or the design from before calibrate()."
        )
    if separates(observed.cells, observed.y):
        return
    on_outcome = any(set(v.columns) & set(data.outcome.columns) for v in core.drawn_on or ())
    if not on_outcome and (omitted := omitted_variables(data)):
        raise ValueError(
            f"method={method!r} corrects for sampling on the outcome, but the sample was drawn on "
            f"{listing(omitted)}, not on {data.outcome.name!r}, so the bias would stay. Use "
            f"method='weighted', or add {listing(omitted)} to the formula."
        )


def outcome_strata(data: ModelData) -> OutcomeStrata | None:
    """None unless the outcome is a stratum variable, with one weight in each cell."""
    scheme, observed, cells_of = data.sample.scheme, data.observed, data.core.strata
    j = cells_of.outcome_variable(observed.y, observed.cells)
    if (
        j is None
        or not isinstance(scheme, Stratified)
        or not separates(observed.cells, observed.weights)
    ):
        return None
    strata, of_cell = cells_of.coarsened([i for i in range(len(cells_of.variables)) if i != j])
    is_case = cells_of.keys[:, j] == cells_of.keys[observed.cells[observed.y.argmax()], j]
    used, row_strata = renumber(of_cell[observed.cells], len(strata))

    def arranged(values: Array) -> Array:
        return _arranged(values, of_cell, is_case)[used]

    sampled, fitted = np.bincount(scheme.cells), np.bincount(observed.cells, None, len(cells_of))
    cell_weights, eligible = np.bincount(scheme.cells, scheme.weights) / sampled, fitted
    if scheme.drawn is not None:
        sampled, eligible = scheme.drawn.sum(axis=1), scheme.drawn[:, 1]
    table = OutcomeTable(
        row_strata,
        arranged(scheme.cohort),
        arranged(sampled),
        arranged(eligible),
        arranged(fitted),
        None if scheme.outcome is None else np.bincount(is_case, scheme.cohort),
    )
    lacks_class = np.isin(np.arange(len(strata)), used[(table.cohort == 0).any(axis=1)])
    omitted = omitted_variables(data, j)
    return OutcomeStrata(strata, of_cell, is_case, cell_weights, table, lacks_class, omitted)


def omission_note(omitted: list[str]) -> list[str]:
    note = (
        f"The stratum variable {listing(omitted)} is not in the formula, so it is assumed to say "
        "nothing about the outcome beyond the predictors. check_model() tests that."
    )
    return [note] if omitted else []
