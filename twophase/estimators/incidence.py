"""Kaplan and Meier's curve, or Aalen and Johansen's with competing events, and its influence."""

import numpy as np

from twophase.arrays import Array, ratio
from twophase.data.follow_up import EVENT, FollowUp
from twophase.estimators.risk_sets import RiskSets


class Incidence:
    """The weighted risk of the event by each time in `times`."""

    def __init__(self, follow_up: FollowUp, weights: Array) -> None:
        self.sets = sets = RiskSets(follow_up, follow_up.status > 0)
        self.times, self.is_event, self.totals = (
            sets.times,
            follow_up.status == EVENT,
            sets.at_risk(weights),
        )
        self.of_any = np.minimum(sets.of_events(weights) / self.totals, 1)
        self.of_event = sets.of_events(weights * self.is_event) / self.totals
        self.free_before = np.cumprod(np.r_[1, 1 - self.of_any])[:-1]
        self.risks = np.minimum(np.cumsum(self.free_before * self.of_event), 1)

    def at(self, time: float) -> tuple[float, Array]:
        """The risk by then, and its derivative in each row's weight."""
        sets, is_before = self.sets, self.times <= time
        risk = float(self.risks[is_before].max(initial=0))
        of_event = is_before * self.free_before / self.totals
        of_any = is_before * ratio(self.risks - risk, (1 - self.of_any).round(12)) / self.totals
        influence = -sets.while_at_risk(of_event * self.of_event + of_any * self.of_any)
        influence[sets.events] += (
            of_event[sets.slots] * self.is_event[sets.events] + of_any[sets.slots]
        )
        return risk, influence
