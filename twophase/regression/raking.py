"""A weighted fit whose weights are raked to the whole cohort's expected scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from twophase.arrays import Array
from twophase.design.calibration import with_calibration
from twophase.design.cohort_variables import CohortVariables, require_cohort
from twophase.design.expected_scores import ExpectedScores, Scorer, glm_scorer
from twophase.design.known import phase_facts
from twophase.fitting.model import Model
from twophase.regression.estimator import Estimator
from twophase.regression.kinds import WeightedResults
from twophase.regression.procedure import Regression


def rake(
    model: Model, scorer_at: Callable[[Array], Scorer], auxiliary: str | Sequence[str] | None
) -> None:
    """Give the model the raked weights, and the facts that its summary states about them.

    `scorer_at` takes a weight for each row of the model's data.
    """
    require_cohort(model.parts, "method='raking'")
    domain, encoder = model.domain, model.data.encoder
    of_row = slice(None) if model.data.owners is None else model.data.owners
    variables = CohortVariables(model.parts, domain, encoder.formula, auxiliary, (), model.imputed)
    scores = ExpectedScores(variables, encoder, matrix_transform(model), model.subset_text)
    auxiliaries = scores.auxiliaries(
        lambda weights: scorer_at(weights[of_row]), domain.scheme, domain.scheme_rows
    )
    model.domain = replace(domain, scheme=with_calibration(domain.scheme, auxiliaries, "raking"))
    model.data = replace(model.data, weights=model.domain.weights[of_row])
    model.known_for_all = variables.known
    model.facts = tuple(
        dict(model.facts + phase_facts(variables.known, variables.phase_two)).items()
    )


def matrix_transform(model: Model) -> Array:
    """From working coefficients to one for each column. A Cox model's intercept gets 0."""
    transform = model.basis.transform
    is_shown = np.isin(model.data.encoder.coding.names, model.coding.names)
    return np.eye(len(is_shown))[:, is_shown] @ transform


def raked_regression(model: Model, auxiliary: str | Sequence[str] | None = None) -> Regression:
    estimator = Estimator(model.family)

    def scorer_at(weights: Array) -> Scorer:
        params = model.basis.transform @ estimator.checked_solution(model, weights).params
        return partial(glm_scorer, model.response, model.family, params)

    rake(model, scorer_at, auxiliary)
    return Regression(estimator, WeightedResults)
