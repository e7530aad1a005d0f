"""The sampled beside the unsampled, on every column of the cohort."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, ratio
from twophase.design.balance import BALANCED, Finding
from twophase.design.cautions import dependence
from twophase.design.known import phase_one_columns
from twophase.design.parts import DesignParts
from twophase.display import figures
from twophase.display.summary import Summary, Tabular

_MOST_LEVELS = 12


@dataclass(frozen=True, repr=False, eq=False)
class DesignCheck(Tabular):
    """How well the design's weights reproduce the cohort.

    Attributes
    ----------
    unbalanced : list of str
        The columns that being sampled depends on, beyond what the design says.
    phase_one, phase_two : list of str
        The columns that are taken as known for everyone, and the others.
    """

    table: pd.DataFrame
    unbalanced: list[str]
    phase_one: list[str]
    phase_two: list[str]
    notes: list[str]

    def summary(self) -> Summary:
        """Each number's mean, and each level's share."""
        facts = [
            ("Phase one", ", ".join(self.phase_one) or "none"),
            ("Not phase one", ", ".join(self.phase_two) or "none"),
        ]
        notes = [
            *self.notes,
            "weighted is the sample's estimate of the cohort's value. gap and weighted gap are "
            "the distances of sampled and weighted from cohort, in standard deviations.",
            "pvalue tests the flag against the column within strata. It is an upper bound, "
            "adjusted for all the columns.",
        ]
        return Summary("Design check", self.table, facts, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the gaps before and after weighting, at most the 40 largest; return the axes."""
        ranks = self.table["weighted gap"].abs().rank(method="first", ascending=False)
        shown = self.table[ranks <= 40]
        ax = figures.axes(ax, (7.5, 1.3 + 0.3 * len(shown)))
        for i, (name, column) in enumerate(
            {"weighted": "weighted gap", "unweighted": "gap"}.items()
        ):
            look = figures.style(i) | {"linestyle": "none", "zorder": 3 - i}
            ax.plot(shown[column], range(len(shown)), label=name, **look)
        ax.axvline(0, color=figures.GREY, linestyle="--", linewidth=1, zorder=0)
        figures.name_rows(ax, list(shown.index))
        return figures.finish(ax, "Sample less cohort, in standard deviations", legend=True)


def _numbers(name: str, values: pd.Series) -> dict[str, pd.Series]:
    """A number as it is, and an indicator for each common level of anything else."""
    if values.dtype.kind in "biuf":
        numbers = {name: values.astype(float).replace([np.inf, -np.inf], np.nan)}
    elif values.dtype.kind in "mM":
        numbers = {f"{name} (days from the first)": (values - values.min()) / pd.Timedelta(days=1)}
    else:
        values = values.astype(str).where(values.notna())
        counts = values.value_counts()
        levels = counts.index[counts >= 5][:_MOST_LEVELS].sort_values()
        numbers = {
            f"{name}: {v}": (values == v).astype(float).where(values.notna()) for v in levels
        }
    return numbers | ({f"{name}: missing": values.isna().astype(float)} if values.hasnans else {})


def _mean(values: pd.Series, weights: Array) -> float:
    total = values.notna().to_numpy() @ weights
    return values.fillna(0).to_numpy() @ weights / total if total else np.nan


def check_table(parts: DesignParts) -> DesignCheck:
    if parts.balance is None or parts.cohort is None:
        raise ValueError(
            "The check sets the sampled beside the unsampled, and this design holds only the "
            "sampled. Build it from the whole cohort, with subset=."
        )
    cohort, balance, rows = parts.cohort, parts.balance, {}
    masses, weights = (
        cohort.masses,
        np.bincount(cohort.rows, parts.scheme.masses, len(cohort.frame)),
    )
    flag = np.isin(np.arange(len(cohort.frame)), cohort.rows)
    columns = [name for name in cohort.frame.columns if name != parts.id_column]
    phase_one = phase_one_columns(parts, columns)
    for name in columns:
        finding = balance.findings.get(name, Finding(np.nan, BALANCED, np.nan))
        if name not in phase_one and name not in balance.unbalanced:
            continue
        for label, values in _numbers(name, cohort.frame[name]).items():
            means = [_mean(values, w) for w in (masses * flag, masses * ~flag, weights, masses)]
            spread = np.sqrt(_mean((values - means[3]) ** 2, masses))
            gaps = ratio(np.array(means[::2]) - means[3], spread).round(12) + 0
            rows[label] = [*means, *gaps, finding.pvalue]
    names = ["sampled", "unsampled", "weighted", "cohort", "gap", "weighted gap", "pvalue"]
    table = pd.DataFrame(list(rows.values()), list(rows), names, dtype=float)
    verdict = "Within strata, the sampled are like the unsampled."
    if balance.unbalanced:
        verdict = dependence(parts, balance.unbalanced).removesuffix(
            " design.check() shows the table."
        )
    phase_two = [name for name in columns if name not in phase_one]
    return DesignCheck(table, balance.unbalanced, phase_one, phase_two, [verdict])
