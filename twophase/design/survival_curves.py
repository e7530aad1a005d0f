"""The population's survival, or cumulative incidence, by group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import choose
from twophase.data.columns import code
from twophase.data.follow_up import EVENT, FollowUp
from twophase.design.cautions import require_sound_for
from twophase.design.domain import Domain
from twophase.design.parts import DesignParts
from twophase.design.strata import cross
from twophase.display import figures
from twophase.display.summary import Summary, Tabular
from twophase.estimators.cox import CoxFit, PartialLikelihood
from twophase.estimators.incidence import Incidence
from twophase.estimators.risk_sets import RiskSets
from twophase.formula.encoder import checked_factor, population_values
from twophase.formula.formula import Formula, fitted_rows
from twophase.formula.response import read_follow_up
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised
from twophase.inference.joint_test import Test
from twophase.inference.proportions import Proportion


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalCurves(Tabular):
    """Survival by group; or with competing events, the cumulative incidence of one."""

    domain: Domain
    follow_up: FollowUp
    groups: Mapping[str, Array]  # each one's rows
    facts: Sequence[tuple[str, str]]
    notes: Sequence[str]

    @cached_property
    def _curves(self) -> dict[str, Incidence]:
        return {
            name: Incidence(self.follow_up[rows], self.domain.weights[rows])
            for name, rows in self.groups.items()
        }

    def _risk(self, name: str, time: float, at_risk: Array) -> Estimate:
        rows, influence = self.groups[name], np.zeros(len(self.domain))
        risk, influence[rows] = self._curves[name].at(time * (1 + 1e-9))
        if 0 < risk < 1 - 1e-12:
            return self.domain.estimate(Linearised(risk, Influence(influence), "logit"))
        # With no event yet, or nobody left, the limits are those of so many independent people.
        weights = self.domain.weights[rows if risk or not len(at_risk) else at_risk]
        people, hits = weights.sum() ** 2 / (weights @ weights), round(risk)
        return Estimate(
            hits,
            0.0,
            np.nan,
            own_limits=Proportion.binomial(hits * people, (1 - hits) * people).limits,
        )

    def at(self, times: Any, *, kind: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """The "survival" or the "risk" at these times, with limits and the numbers at risk.

        A group's curve ends with its follow-up.
        """
        follow_up, table = self.follow_up, {}
        kinds = ("risk",) if follow_up.has_competing else ("survival", "risk")
        kind = choose("kind", kind or kinds[0], kinds)
        for name, rows in self.groups.items():
            own = follow_up[rows]
            for time in np.atleast_1d(times).tolist():
                if time and follow_up.horizon(time) > own.exit.max() * (1 + 2e-9):
                    continue
                at_risk = rows[
                    (own.exit >= time) & (True if own.entry is None else own.entry < time)
                ]
                risk = self._risk(name, time, at_risk)
                values = np.array([risk.value, *risk.limits(alpha)])
                value, lower, upper = values if kind == "risk" else 1 - values[[0, 2, 1]]
                table[name, time] = (
                    value,
                    risk.se,
                    lower,
                    upper,
                    len(at_risk),
                    self.domain.weights[at_risk].sum(),
                )
        columns = [kind, "se", "lower", "upper", "rows at risk", "weighted at risk"]
        return pd.DataFrame(
            list(table.values()), pd.MultiIndex.from_tuples(table, names=["group", "time"]), columns
        )

    @cached_property
    def _round_times(self) -> Array:
        from matplotlib.ticker import MaxNLocator

        entry, last = self.follow_up.entry, self.follow_up.exit.max()
        first = 0 if entry is None else entry.min()
        times = np.array(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(first, last))
        return times[(times > first) & (times <= last)]

    def test(self) -> Test:
        """The design-based log-rank test that the groups have the same hazard of the event."""
        if len(self.groups) < 2:
            raise ValueError('The test compares groups, as in "Surv(time, died) ~ group".')
        x, weights = np.zeros((len(self.domain), len(self.groups))), self.domain.weights
        for column, rows in enumerate(self.groups.values()):
            x[rows, column] = 1
        sets, width = RiskSets(self.follow_up, self.follow_up.status == EVENT), x.shape[1] - 1
        scores = CoxFit(
            PartialLikelihood(x[:, 1:], 0.0, weights, sets, "breslow"), np.zeros(width)
        ).scores()
        covariance = self.domain.covariance(Influence(scores), width)
        return Test.wald("Log-rank test", weights @ scores, np.eye(width), covariance, self.facts)

    def summary(self) -> Summary:
        """The curves at round times, with the test."""
        table, facts = self.at(self._round_times), list(self.facts)
        if len(self.groups) > 1:
            facts.append(("Log-rank test", f"p = {self.test().pvalue:.3g}"))
        title = "Cumulative incidence" if self.follow_up.has_competing else "Survival"
        return Summary(
            title,
            table,
            facts,
            ["lower and upper are 95% limits.", *self.notes],
            table["rows at risk"],
        )

    def plot(self, ax: Any = None, *, kind: str | None = None) -> Any:
        """Draw the curves with 95% limits and the sampled rows at risk, and return the axes."""
        ax = figures.axes(ax, (7.5, 4.4 + 0.2 * len(self.groups)))
        marks, event_times = (
            self.at(self._round_times, kind=kind),
            self.follow_up.exit[self.follow_up.status == EVENT],
        )
        ends = [self.follow_up.exit[rows].max() for rows in self.groups.values()]
        times = np.unique([*np.quantile(event_times, np.linspace(0, 1, 40), method="lower"), *ends])
        bands, kind = self.at(times, kind=kind), marks.columns[0]
        for i, (name, curve) in enumerate(self._curves.items()):
            look, risks = (
                figures.style(i) | {"marker": ""},
                np.r_[0, curve.risks, curve.risks.max(initial=0)],
            )
            start = 0 if self.follow_up.entry is None else self.follow_up.entry.min()
            ax.step(
                np.r_[start, curve.times, ends[i]],
                risks if kind == "risk" else 1 - risks,
                where="post",
                label=figures.label(name, 28),
                **look,
            )
            band = bands.loc[name]
            ax.fill_between(
                band.index,
                band["lower"],
                band["upper"],
                step="post",
                color=look["color"],
                alpha=0.15,
                linewidth=0,
            )
            for (group, time), count in marks["rows at risk"].items():
                if group == name:
                    place = {
                        "xycoords": ("data", "axes fraction"),
                        "textcoords": "offset points",
                        "xytext": (0, -46 - 12 * i),
                    }
                    ax.annotate(
                        f"{count:,}",
                        (time, 0),
                        ha="center",
                        color=look["color"],
                        fontsize="small",
                        **place,
                    )
        ax.set_xticks(self._round_times)
        return figures.finish(
            ax,
            "Time, with the sampled rows at risk below",
            kind.capitalize(),
            legend=len(self.groups) > 1,
        )


def survival_curves(
    parts: DesignParts, text: str, subset: Any, event: Any, missing: str
) -> SurvivalCurves:
    parts.require_population("A survival curve")
    parts = parts.expanded
    formula = Formula(text if "~" in text else f"{text} ~ 1", parts.data.columns)
    if not formula.times or formula.outcome is None or formula.baselines or formula.offsets:
        raise ValueError(
            'Write the curves as "Surv(time, died) ~ group", or with ~ 1 for everyone.'
        )
    notes, columns = (
        (*parts.cautions, *require_sound_for(parts, formula.outcome.columns)),
        formula.read(parts.data),
    )
    domain = parts.select(columns, subset, missing, formula.outcome_column)
    columns, variables = fitted_rows(columns, domain.rows), list(formula.factors.values())
    formula.weigh(columns, domain.weights, domain.counts)
    event = parts.event_of(formula.times[-1].column, event)
    response, follow_up = read_follow_up(formula, columns, event, parts.data.index[domain.rows])
    levels = [
        checked_factor(code(population_values(formula, v, columns)), v.name) for v in variables
    ]
    strata, cells = cross(variables, levels, len(domain))
    if len(strata) > 50:
        raise ValueError(
            f"{text!r} gives {len(strata):,} groups. Group a number first, as with pd.qcut(x, 4)."
        )
    groups = {strata.label(cell): np.flatnonzero(cells == cell) for cell in range(len(strata))}
    facts = [
        ("Event", response.description),
        ("Design", parts.description),
        parts.scheme.variance_fact,
    ]
    return SurvivalCurves(domain, follow_up, groups, facts, (*notes, *domain.notes))
