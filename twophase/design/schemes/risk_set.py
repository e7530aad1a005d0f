"""Controls drawn from each case's risk set, weighted as Samuelsen (1997) does."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array, cross_product, rows_by_group
from twophase.data.follow_up import EVENT, FollowUp
from twophase.design.schemes.scheme import PhaseTwo
from twophase.design.schemes.stratified import reweight_for_losses
from twophase.estimators.risk_sets import RiskSets
from twophase.limits import MAX_CALIPER_PAIRS


class Eligibility:
    """Who is at risk at each case's time, in its matching group; the case itself included.

    `cases` are in order of group and time. `follow_up.baseline` holds the groups.
    """

    def __init__(self, follow_up: FollowUp) -> None:
        self.follow_up, self.sets = follow_up, RiskSets(follow_up, follow_up.status == EVENT)
        self.cases = self.sets.events

    def totals(self, values: Array) -> Array:
        """For each case, the sum over its eligible rows."""
        return self.sets.at_risk(values)[self.sets.slots]

    def over_cases(self, values: Array) -> Array:
        """For each row, the sum over the cases for which it is eligible."""
        return self.sets.while_at_risk(np.bincount(self.sets.slots, values))

    def allows(self, cases: Array, rows: Array) -> Array:
        """`cases` are positions among the cases."""
        slots = self.sets.slots[cases]
        return (self.sets.first[rows] <= slots) & (slots < self.sets.last[rows])

    def only(self, rows: Array) -> "Eligibility":
        """Of some rows, which hold all the cases."""
        return Eligibility(self.follow_up[rows])

    @cached_property
    def _by_exit(self) -> Array:
        return np.lexsort((self.sets.last, self.follow_up.baseline))

    def candidates(self) -> tuple[Array, Array, Array]:
        """Rows in an order, and for each case the range of it that holds its eligible rows."""
        order, groups = self._by_exit, self.follow_up.baseline
        ends = np.cumsum(np.bincount(groups))[groups[self.cases]]
        return order, np.searchsorted(self.sets.last[order], self.sets.slots, "right"), ends

    @property
    def is_nested_in_time(self) -> bool:
        """Whether each of a group's risk sets lies within the one before."""
        return self.follow_up.entry is None


class WithinCalipers(Eligibility):
    """Also near the case in some numbers. `scaled` has them in units of their calipers."""

    is_nested_in_time = False

    def __init__(self, follow_up: FollowUp, scaled: Array) -> None:
        from scipy import sparse

        super().__init__(follow_up)
        self.scaled, groups, pairs = scaled, follow_up.baseline, 0
        members = [
            rows[np.argsort(scaled[rows, 0])] for rows in rows_by_group(groups, groups.max() + 1)
        ]
        keys, eligible = [scaled[rows, 0] for rows in members], []
        for position, case in enumerate(self.cases.tolist()):
            low, high = np.searchsorted(
                keys[groups[case]], scaled[case, 0] + np.array([-1.001, 1.001])
            )
            near = members[groups[case]][low:high]
            eligible.append(near[self.allows(np.array([position]), near)])
            if (pairs := pairs + len(eligible[-1])) > MAX_CALIPER_PAIRS:
                raise ValueError(
                    f"The calipers allow over {MAX_CALIPER_PAIRS:,} pairs of a case and a possible "
                    "control. Match exactly on a grouped column in their place."
                )
        starts = np.cumsum([0, *map(len, eligible)])
        self.pairs: Any = sparse.csr_array(
            (np.ones(pairs), np.concatenate(eligible), starts), (len(eligible), len(scaled))
        )

    def totals(self, values: Array) -> Array:
        return self.pairs @ values

    def over_cases(self, values: Array) -> Array:
        return values @ self.pairs

    def allows(self, cases: Array, rows: Array) -> Array:
        gaps = np.abs(self.scaled[rows] - self.scaled[self.cases[cases]]).max(axis=1)
        return super().allows(cases, rows) & (gaps <= 1 + 1e-9)

    def only(self, rows: Array) -> "WithinCalipers":
        return WithinCalipers(self.follow_up[rows], self.scaled[rows])

    def candidates(self) -> tuple[Array, Array, Array]:
        return self.pairs.indices, self.pairs.indptr[:-1], self.pairs.indptr[1:]


def inclusion(eligibility: Eligibility, controls: Array) -> tuple[Array, Array]:
    """Each row's chance of being sampled, and each case's factor in the pair term."""
    others = eligibility.totals(np.ones(len(eligibility.follow_up.exit))) - 1
    is_whole = controls >= others
    missed = np.log1p(-np.where(is_whole, 0, controls / np.maximum(others, 1)))
    chances = -np.expm1(eligibility.over_cases(missed))
    chances[eligibility.over_cases(1.0 * is_whole) > 0.5] = chances[eligibility.cases] = 1
    chances[eligibility.over_cases(1.0 * (controls > 0) + is_whole) < 0.5] = 0
    both_missed = np.log(np.maximum(1 - controls / np.maximum(others - 1, 1), 1e-12))
    logs = np.where(is_whole, 0, both_missed - missed)
    factors = np.expm1(logs)
    if eligibility.is_nested_in_time:  # then the product over a pair's shared cases is exact
        groups, earlier = eligibility.follow_up.baseline[eligibility.cases], np.cumsum(logs) - logs
        factors *= np.exp(earlier - earlier[np.searchsorted(groups, groups)])
    return chances, factors


@dataclass(frozen=True)
class RiskSetDraw(PhaseTwo):
    """`eligibility` and `chances` are of all sampled rows, of which the `kept` remain."""

    cells: Array
    weights: Array
    counts: Array
    eligibility: Eligibility
    chances: Array
    factors: Array
    kept: Array
    cohort_chances: Array

    @property
    def selection_model(self) -> tuple[Array, Array]:
        return np.ones((len(self.cohort_chances), 1)), self.cohort_chances

    @property
    def probabilities(self) -> Array:
        return 1 / self.weights

    def variance(self, weighted: Array) -> Array:
        """That of independent draws, and a term for the pairs who competed for the same sets."""
        parts = np.zeros((len(self.chances), weighted.shape[1]))
        parts[self.kept] = weighted * (1 / self.chances[self.kept] - 1)[:, None]
        pairs = cross_product(self.eligibility.totals(parts), self.factors)
        pairs -= cross_product(parts, self.eligibility.over_cases(self.factors))
        return cross_product(weighted, 1 - self.probabilities) + pairs

    def without(self, lost: Array, classes: Array | None = None) -> "RiskSetDraw":
        keep, groups = ~lost, self.cells + (0 if classes is None else 2 * classes)
        if set(groups[lost].tolist()) - set(groups[keep].tolist()):
            raise ValueError(
                "All the cases, or all the controls, have a missing value. Leave the variable out."
            )
        weights = reweight_for_losses(self.weights, groups, keep, int(groups.max()) + 1)
        return replace(
            self,
            cells=self.cells[keep],
            weights=weights,
            counts=self.counts[keep],
            kept=self.kept[keep],
        )

    def expanded(self, rows: Array) -> "RiskSetDraw":
        return self  # it has a row for each person
