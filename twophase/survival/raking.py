"""Any row's Cox score, against the sample's own risk sets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from twophase.arrays import Array, ratio
from twophase.data.columns import Columns, as_numbers, code, match_levels
from twophase.data.follow_up import FollowUp, rounded_times
from twophase.design.expected_scores import Scorer
from twophase.formula.response import SurvivalResponse
from twophase.regression.raking import matrix_transform
from twophase.survival.estimator import Cox
from twophase.survival.model import SurvivalModel


def _follow_up(model: SurvivalModel, columns: Columns) -> FollowUp:
    """Unchecked, as imputed times need not be in order. `status` says who had the event."""
    formula, response = model.data.encoder.formula, model.response
    assert isinstance(response, SurvivalResponse)
    *times, status = (each.evaluate(columns)[0] for each in formula.times)
    *entry, exit = rounded_times([as_numbers(each, response.name) for each in times])
    statuses, levels = code(status), [code(e.evaluate(columns)[0]) for e in formula.baselines]
    is_event = statuses.codes == match_levels([response.event], statuses.levels)[0]
    baseline = np.broadcast_to(model.baselines.locate(levels), len(exit))
    return FollowUp(np.minimum(entry[0], exit) if entry else None, exit, is_event, baseline)


def cox_scorer(model: SurvivalModel, estimator: Cox, weights: Array) -> Scorer:
    """At the fit with these weights. The scores are Breslow's, whichever way it treats ties."""
    solution, data = estimator.checked_solution(model, weights), model.data
    params = matrix_transform(model) @ solution.params
    eta, sets = data.x @ params + data.offset, solution.fit.sets
    masses = weights * np.exp(np.maximum(eta - eta.max(), -600))
    totals = sets.at_risk(masses, masses)
    means = ratio(sets.at_risk((data.x.T * masses).T, masses), totals[:, None])
    steps = ratio(sets.of_events(weights), totals)

    def scorer(columns: Columns) -> Callable[[Array, Array | float], Array]:
        follow_up = _follow_up(model, columns)
        has_baseline = follow_up.baseline >= 0
        rows = sets.of_other_rows(replace(follow_up, baseline=follow_up.baseline * has_baseline))
        hazard = rows.while_at_risk(steps) * has_baseline
        mean_hazard = rows.while_at_risk(means * steps[:, None]).T * has_baseline
        is_event = follow_up.status * has_baseline * (rows.last > rows.first)
        mean_at_event = means[rows.last - 1].T * is_event

        def scores(x: Array, offset: Array | float) -> Array:
            relative = np.exp(x @ params + offset - eta.max())
            return (x.T * (is_event - relative * hazard) - mean_at_event + relative * mean_hazard).T

        return scores

    return scorer
