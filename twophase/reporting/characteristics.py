"""The "Table 1" of a paper, weighted to the population."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, ratio
from twophase.checks import lists_options, whole_number
from twophase.data.columns import Coded, Column, code, read_levels, take
from twophase.data.frames import column_of
from twophase.design.base import Design, parts_of
from twophase.design.parts import DesignParts
from twophase.design.schemes.stratified import reweight_for_losses
from twophase.display.summary import Summary, Table
from twophase.display.suppression import HIDDEN, hidden_cells, hidden_rows, suppression_note
from twophase.formula.encoder import checked_factor, population_values
from twophase.formula.formula import Formula, complete_rows


@dataclass(frozen=True)
class _Groups:
    """The columns of the table: everyone, and then each level of `by`."""

    headings: list[str]
    members: Array  # a row for each heading
    least: int

    @classmethod
    def of(cls, parts: DesignParts, by: str | None, least: int) -> "_Groups":
        groups = {"All": np.ones(len(parts.data), dtype=bool)}
        if by is not None:
            split = checked_factor(read_levels(column_of(parts.data, by), by), by)
            groups |= {f"{by} = {level}": split.codes == i for i, level in enumerate(split.levels)}
            groups |= {f"{by} missing": split.codes < 0} if (split.codes < 0).any() else {}
        return cls(list(groups), np.array(list(groups.values())), least)

    def shown(self, labels: list[str], cells: Any, rows: Array) -> dict[str, list[str]]:
        """`rows` flags the people behind each label. Small groups are hidden in every line."""
        groups = self.members[1:] if len(self.members) > 1 else self.members
        hidden = hidden_cells(rows.astype(float) @ groups.T, self.least)[:, : len(self.members)]
        hidden[:, 1:] |= hidden_rows(groups.sum(axis=1), self.least)[: len(self.members) - 1]
        return dict(zip(labels, np.where(hidden, HIDDEN, cells).tolist(), strict=True))


def _mean_and_spread(values: Array, weights: Array) -> str:
    if not weights.any():
        return ""
    mean = np.average(values, weights=weights)
    return f"{mean:.4g} ({np.sqrt(np.average((values - mean) ** 2, weights=weights)):.3g})"


def _lines(
    name: str, values: Column, known: Array, weights: Array, groups: _Groups
) -> dict[str, list[str]]:
    """`values` and the columns of `weights` are those of the rows that are `known`."""
    if isinstance(values, Coded):
        rows = np.zeros((len(values.levels), len(known)), dtype=bool)
        rows[values.codes, np.flatnonzero(known)] = True
        shares = ratio(rows[:, known] @ weights.T, weights.sum(axis=1))
        cells = [[f"{share:.1%}" for share in level] for level in shares]
        lines = groups.shown([f"{name}: {level}" for level in values.levels], cells, rows)
    else:
        means = [_mean_and_spread(values, each) for each in weights]
        lines = groups.shown([f"{name}, mean (SD)"], [means], known[None])
    if not known.all():
        missing = [f"{count:,}" for count in groups.members[:, ~known].sum(axis=1)]
        lines |= groups.shown([f"{name}: rows missing"], [missing], ~known[None])
    return lines


@lists_options
def table_one(
    design: Design, variables: str | Sequence[str], *, by: str | None = None, min_count: int = 5
) -> Table:
    """Describe the population: weighted means with standard deviations, and percentages.

    Parameters
    ----------
    design : Design
    variables : str or list of str
        Such as ``"~ age + C(stage)"``. A number with two values is shown as a factor.
    by : str, optional
        A column whose levels get a column each, usually the outcome.
    min_count : int
        Cells of fewer sampled people are hidden, and so are enough others to protect them.

    Returns
    -------
    Table
        With `to_frame` and the exports.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> table = tp.table_one(d, "~ histology", by="relapse").to_frame()
    >>> table.loc["histology: unfavorable"].tolist()
    ['11.6%', '8.0%', '34.0%']
    """
    parts = parts_of(design).expanded
    if by != parts.outcome:
        parts.require_population(f"A table that is not by={parts.outcome!r}")
    size, weights = len(parts.data), parts.scheme.weights
    formula = Formula.one_sided(variables, parts.data.columns)
    columns, groups = (
        formula.read(parts.data),
        _Groups.of(parts, by, whole_number("min_count", min_count, 0)),
    )
    totals = [
        [f"{count:,}" for count in groups.members.sum(axis=1)],
        [f"{share:.1%}" for share in groups.members @ weights / weights.sum()],
    ]
    lines = groups.shown(
        ["Sampled rows", "Share of the population"], totals, groups.members[[0, 0]]
    )
    for expression in formula.factors.values():
        own = {name: columns[name] for name in expression.columns}
        known, cells = complete_rows(own, size), parts.scheme.cells
        kept = [
            reweight_for_losses(weights * m, cells, known, len(parts.strata))
            for m in groups.members
        ]
        formula.weigh(take(own, known), kept[0], np.ones(len(kept[0])), [expression.code])
        values = population_values(formula, expression, take(own, known))
        if isinstance(values, Coded) or len(np.unique(values)) <= 2:
            values = checked_factor(code(values), expression.name)
        lines |= _lines(expression.name, values, known, np.array(kept), groups)
    table = pd.DataFrame(list(lines.values()), list(lines), groups.headings)
    title = f"Characteristics of the {'population' if parts.has_population else 'sample'}"
    notes = ["Means and percentages are weighted to the population, among those with a value."]
    if not parts.has_population:
        table, notes = table.drop(index="Share of the population", columns="All"), []
    notes += [suppression_note(min_count)] if (table == HIDDEN).any(axis=None) else []
    return Table(Summary(title, table, notes=[*parts.cautions, *notes]))
