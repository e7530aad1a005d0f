"""A time to event as a binary outcome at a horizon, with weights that make up for censoring."""

from dataclasses import dataclass, replace

import numpy as np

from twophase.arrays import Array, ratio
from twophase.data.follow_up import CENSORED, EVENT, FollowUp
from twophase.design.domain import Domain
from twophase.design.schemes.adjustments import Adjustment
from twophase.design.schemes.scheme import PhaseTwo, Scheme, Variance
from twophase.design.strata import separates
from twophase.estimators.risk_sets import RiskSets


class _Reweighted(Adjustment):
    """Other weights on the same draw."""

    def __init__(self, base: PhaseTwo, weights: Array) -> None:
        super().__init__(base)
        self.weights = weights

    def variance(self, weighted: Array) -> Array:
        return self.base.variance(weighted)

    def residuals(self, weighted: Array) -> Array:
        return self.base.residuals(weighted)

    def explained(self, weighted: Array) -> Array | None:
        return self.base.explained(weighted)

    def without(self, lost: Array, classes: Array | None = None) -> PhaseTwo:
        return _Reweighted(self.base.without(lost, classes), self.weights[~lost])

    def expanded(self, rows: Array) -> PhaseTwo:
        return _Reweighted(self.base.expanded(rows), self.weights[rows])


@dataclass(frozen=True, kw_only=True)
class _CensoredScheme(Scheme):
    """Adds each row's influence through the curve of censoring, which its `rows` estimated."""

    rows: Array
    design_weights: Array
    sets: RiskSets

    def variance_of_sums(self, weighted: Array) -> Variance:
        sets, weights = self.sets, self.design_weights
        totals, censored = sets.at_risk(weights), sets.of_events(weights)
        later = ratio(sets.at_risk(weighted[self.rows]), (totals - censored)[:, None])
        through_curve = -sets.while_at_risk(later * (censored / totals)[:, None])
        through_curve[sets.events] += later[sets.slots]
        weighted = weighted.copy()
        weighted[self.rows] += through_curve * weights[:, None]
        return super().variance_of_sums(weighted)


def at_horizon(
    domain: Domain, follow_up: FollowUp, time: float | None
) -> tuple[Domain, Array, Array]:
    """The rows whose outcome by then is known; their positions in `domain`; who is a case."""
    if follow_up.entry is not None:
        raise ValueError(
            "Validation needs times from the moment of prediction: Surv(time, status)."
        )
    horizon, exit, status = follow_up.horizon(time), follow_up.exit, follow_up.status
    is_lost = (status == CENSORED) & (exit < horizon * (1 - 2e-9))
    # At a tied time, events leave first, so they are not at risk of being censored.
    ends = np.where(status == CENSORED, exit, np.nextafter(exit, -np.inf))
    sets, weights = RiskSets(FollowUp(None, ends, status, 0 * status), is_lost), domain.weights
    staying = np.r_[1, np.cumprod(1 - sets.of_events(weights) / sets.at_risk(weights))]
    known, scheme = np.flatnonzero(~is_lost), domain.scheme
    rows, raised = np.arange(len(scheme.weights))[domain.used], scheme.weights.copy()
    raised[rows[known]] /= staying[sets.last[known]]
    draw = _Reweighted(scheme.phase_two, raised)
    scheme = _CensoredScheme(
        draw, scheme.phase_one, scheme.small_sample, rows=rows, design_weights=weights, sets=sets
    )
    is_case = (status == EVENT) & (exit <= horizon)
    drawn_as = 1 * (status == EVENT)[known] if separates(domain.cells, status == EVENT) else None
    kept = replace(
        domain, scheme=scheme, rows=domain.rows[known], used=rows[known], drawn_as=drawn_as
    )
    return kept, known, is_case[known]
