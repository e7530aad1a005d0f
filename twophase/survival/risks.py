"""Absolute risks from a Cox model for the event, and one for any competing events."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, ratio
from twophase.checks import listing
from twophase.data.columns import code
from twophase.data.follow_up import COMPETING, checked_time
from twophase.design.domain import Domain
from twophase.design.strata import Strata
from twophase.estimators.linear import Basis
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.formula.encoder import evaluate
from twophase.inference.influence import Influence
from twophase.survival.estimator import Cox, CoxSolution

_BLOCK = 100_000  # numbers held at once
_MOST_STEPS = 200  # merging steps to this many moves a risk in about its sixth decimal


class Hazard(NamedTuple):
    """One cause's: each slot's time, baseline stratum and step, for exp(x'params - top)."""

    times: Array
    baselines: Array
    steps: Array
    params: Array
    top: float

    def relative(self, x: Array, offset: Array | float) -> Array:
        return np.exp(np.minimum(x @ self.params + offset - self.top, 600))

    def slots(self, baseline: int, time: float) -> Array:
        return (self.baselines == baseline) & (self.times <= time)


@dataclass(frozen=True)
class Risks:
    """The event's hazard comes first. A row's x is ``(matrix.x - centre) @ transform``."""

    hazards: tuple[Hazard, ...]
    centre: Array
    transform: Array
    baselines: Strata
    ends: Array  # of follow-up, in each baseline stratum
    time: float | None = None

    def at(self, time: float | None) -> "Risks":
        return replace(self, time=checked_time(time, float(self.ends.max())))

    def read(self, matrix: ModelMatrix) -> tuple[Array, Array]:
        """The rows' x and baseline strata."""
        strata = self.baselines
        cells = strata.locate([code(evaluate(v, matrix.columns)[0]) for v in strata.variables])
        if (cells < 0).any():
            raise ValueError(
                f"The model has no baseline hazard for some values of {listing(strata.names)}."
            )
        return (matrix.x - self.centre) @ self.transform, np.broadcast_to(cells, len(matrix))

    def predict(self, matrix: ModelMatrix) -> Array:
        return self.with_slopes(matrix, np.zeros(len(matrix)))[0]

    def with_slopes(
        self, matrix: ModelMatrix, shares: Array
    ) -> tuple[Array, list[tuple[Array, Array]]]:
        """Each row's risk. Also, for each cause, the derivatives of `shares` times the risks in
        the hazard's steps and in the coefficients."""
        assert self.time is not None
        (x, baselines), risks = self.read(matrix), np.empty(len(matrix))
        relatives = np.array([hazard.relative(x, matrix.offset) for hazard in self.hazards])
        slopes = [(np.zeros(len(hazard.steps)), np.zeros(x.shape[1])) for hazard in self.hazards]
        for baseline in np.unique(baselines).tolist():
            slots, members = (
                [h.slots(baseline, self.time) for h in self.hazards],
                np.flatnonzero(baselines == baseline),
            )
            times = [hazard.times[own] for hazard, own in zip(self.hazards, slots, strict=True)]
            # With no competing event, all the steps can be taken as one.
            grid = np.unique(np.concatenate(times)) if len(times) > 1 else np.array([self.time])
            grid = grid[:: -(len(grid) // _MOST_STEPS + 1)][::-1]
            places = [np.searchsorted(grid, each) for each in times]
            steps = np.array(
                [
                    np.bincount(at, h.steps[own], len(grid))
                    for h, own, at in zip(self.hazards, slots, places, strict=True)
                ]
            )
            for rows in np.array_split(
                members, min(1 + len(members) * len(grid) // _BLOCK, len(members))
            ):
                risks[rows], by_hazard = _absolute_risk(
                    relatives[:, rows, None] * steps[:, None], bool(shares.any())
                )
                for cause, each in enumerate(by_hazard):
                    weights = shares[rows] * relatives[cause, rows]
                    slopes[cause][0][slots[cause]] += (weights @ each)[places[cause]]
                    slopes[cause][1][:] += (weights * (each @ steps[cause])) @ x[rows]
        return risks, slopes


def _absolute_risk(hazards: Array, with_slopes: bool) -> tuple[Array, list[Array]]:
    """From hazards by cause, row and time, each constant over its step; and the derivatives."""
    total = hazards.sum(axis=0)
    free_before = np.exp(total - np.cumsum(total, axis=1))
    per_hazard = np.where(total > 0, ratio(-np.expm1(-total), total), 1)
    so_far = np.cumsum(free_before * per_hazard * hazards[0], axis=1)
    risk = so_far[:, -1] if total.shape[1] else np.zeros(len(total))
    if not with_slopes:
        return risk, []
    of_any = (
        free_before * ratio(hazards[0], total) * (np.exp(-total) - per_hazard)
        + so_far
        - risk[:, None]
    )
    return risk, [of_any + free_before * per_hazard, of_any][: len(hazards)]


class RiskModel:
    """The fits behind `risks`, with the rows that their variance needs."""

    def __init__(self, estimator: Cox, data: ModelData, baselines: Strata) -> None:
        assert data.follow_up
        follow_up, centre = data.follow_up, data.x.mean(axis=0)
        basis = Basis.of(data.x[:, 1:] - centre[1:])
        causes = [data.y, 1.0 * (follow_up.status == COMPETING)][: 1 + follow_up.has_competing]
        self.estimator = estimator
        self.solutions = [estimator.solve(replace(data, x=basis.x, y=y)) for y in causes]
        hazards = (
            Hazard(s.fit.sets.times, s.fit.sets.baselines, s.fit.steps, s.params, s.fit.top)
            for s in self.solutions
        )
        ends, transform = (
            np.zeros(len(baselines)),
            np.vstack([np.zeros(basis.x.shape[1]), basis.transform]),
        )
        np.maximum.at(ends, follow_up.baseline, follow_up.exit)
        self.risks = Risks(tuple(hazards), centre, transform, baselines, ends)

    def coefficient_influences(self, domain: Domain) -> list[Influence]:
        return [self.estimator.influence(solution, domain) for solution in self.solutions]

    def influence(
        self, slopes: list[tuple[Array, Array]], of_coefficients: list[Influence]
    ) -> Influence:
        """That of an estimate with these derivatives in each cause's steps and coefficients."""
        first, *others = map(_of_one_cause, self.solutions, slopes, of_coefficients)
        return sum((Influence(each.values) for each in others), first)


def _of_one_cause(
    solution: CoxSolution, slopes: tuple[Array, Array], of_coefficients: Influence
) -> Influence:
    fit, glm = solution.fit, solution.glm
    values, gradient = fit.through_steps(slopes[0])
    direct = Influence(solution.by_person(values))
    if of_coefficients.redrawn is not None:
        # A row's part in the steps is about its residual, times its mean slope while at risk.
        mean_slope = ratio(fit.expected(slopes[0] / fit.totals), fit.expected())
        scores = glm.family.moments(np.array([[0.0], [1.0]]), glm.eta).score
        direct = replace(
            direct, redrawn=replace(of_coefficients.redrawn, values=scores * mean_slope)
        )
    return direct + of_coefficients @ (gradient + slopes[1])
