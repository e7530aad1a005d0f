"""A design-based test that hazard ratios are constant over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.display import figures
from twophase.display.summary import Summary
from twophase.estimators.linear import invert
from twophase.fitting.model import Model
from twophase.inference.influence import Influence
from twophase.inference.intervals import interval
from twophase.inference.joint_test import Test
from twophase.survival.estimator import CoxSolution


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ProportionalityTest(Test):
    """The test of all terms together.

    Attributes
    ----------
    terms : DataFrame
        The test of each term.
    periods : DataFrame
        Each coefficient in each quarter of the events, to first order, with 95% limits.
    """

    terms: pd.DataFrame
    periods: pd.DataFrame

    def summary(self) -> Summary:
        """Each term, and all together."""
        return Summary(self.title, self.terms, self.facts, self.notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw each period's hazard ratios, and return the axes."""
        frames = {
            str(period): np.exp(rows.droplevel(0))
            for period, rows in self.periods.groupby(level=0, sort=False)
        }
        return figures.interval_plot(
            frames, "Hazard ratio (95% interval), by time", reference=1, log=True, ax=ax
        )


def _scores_over_time(solution: CoxSolution, g: Array) -> tuple[Array, Array, Array]:
    """For the columns x g(t): the information, and each person's score and its efficient form."""
    fit = solution.fit
    information, scores = fit.information(fit.expected(g), g), fit.scores(g)
    efficient = scores - solution.scores @ solution.bread @ information
    return information, solution.by_person(scores), solution.by_person(efficient)


def _periods(model: Model, solution: CoxSolution, shares: Array) -> pd.DataFrame:
    quarters, times, tables = (4 * shares).astype(np.intp), solution.fit.sets.times, {}
    transform, domain = model.basis.transform, model.domain
    for quarter in np.unique(quarters):
        inside = quarters == quarter
        information, scores, _ = _scores_over_time(solution, 1.0 * inside)
        values = scores @ invert(information)
        estimates, covariance = (
            transform @ (solution.params + domain.weights @ values),
            domain.covariance(Influence(values)),
        )
        limits = interval(estimates, covariance.errors(transform), covariance.df(transform), 0.05)
        table = pd.DataFrame(
            np.column_stack([estimates, limits]), model.exog_names, ["estimate", "lower", "upper"]
        )
        tables[f"{times[inside].min():.4g} to {times[inside].max():.4g}"] = table
    return pd.concat(tables)


def check_proportionality(model: Model, solution: CoxSolution) -> ProportionalityTest:
    """The score test of each coefficient's trend in the share of events that have happened."""
    sets, domain = solution.fit.sets, model.domain
    distinct, of_slot = np.unique(sets.times, return_inverse=True)
    events = np.bincount(of_slot, sets.of_events(solution.fit.weights))
    if len(distinct) < 2 or solution.separation:
        raise ValueError("The check needs events at several times, and a fit without separation.")
    shares = ((np.cumsum(events) - events / 2) / events.sum())[of_slot]
    leverage = solution.leverage() if domain.units is None else 0.0
    efficient = _scores_over_time(solution, shares)[2] @ solution.bread
    covariance, rows = domain.covariance(Influence(efficient, leverage), len(solution.params)), {}
    for term, columns in (model.coding.slices | {"all terms": slice(None)}).items():
        contrasts = model.basis.transform[columns]
        test = Test.wald("", contrasts @ (domain.weights @ efficient), contrasts, covariance)
        rows[term] = test.statistic, test.df_num, test.df_denom, test.pvalue
    table = pd.DataFrame(
        list(rows.values()), list(rows), ["statistic", "df_num", "df_denom", "pvalue"]
    )
    note = "A small p-value says that a hazard ratio changes, so its estimate is an average."
    title, facts = "Test of proportional hazards", [("Formula", model.formula)]
    periods = _periods(model, solution, shares)
    return ProportionalityTest(
        title,
        test.statistic,
        test.df_num,
        test.df_denom,
        facts,
        [note],
        terms=table,
        periods=periods,
    )
