"""The "Table 1" of a paper, weighted to the population."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import lists_options
from twophase.data.columns import Coded, Column, code, is_missing, read_levels, take
from twophase.data.frames import column_of
from twophase.design.base import Design, parts_of
from twophase.design.schemes.stratified import reweight_for_losses
from twophase.display.summary import Summary, Table
from twophase.formula.encoder import checked_factor, evaluate
from twophase.formula.formula import Formula, complete_rows


def _describe(name: str, values: Column, weights: Array) -> dict[str, str]:
    if not weights.any():
        return {}
    if isinstance(values, Coded):
        shares = np.bincount(values.codes, weights, len(values.levels)) / weights.sum()
        return {
            f"{name}: {v}": f"{share:.1%}" for v, share in zip(values.levels, shares, strict=True)
        }
    mean = np.average(values, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return {f"{name}, mean (SD)": f"{mean:.4g} ({spread:.3g})"}


@lists_options
def table_one(design: Design, variables: str | Sequence[str], *, by: str | None = None) -> Table:
    """Describe the population: weighted means with standard deviations, and percentages.

    Parameters
    ----------
    design : Design
    variables : str or list of str
        Such as ``"~ age + C(stage)"``. A number with two values is shown as a factor.
    by : str, optional
        A column whose levels get a column each, usually the outcome.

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
    parts = parts_of(design)
    size, weights = len(parts.data), parts.scheme.weights
    formula = Formula.one_sided(variables, parts.data.columns)
    columns, groups = formula.read(parts.data), {"All": np.ones(size, dtype=bool)}
    if by is not None:
        split = checked_factor(read_levels(column_of(parts.data, by), by), by)
        groups |= {f"{by} = {level}": split.codes == i for i, level in enumerate(split.levels)}
    table: dict[str, dict[str, Any]] = {
        heading: {
            "Sampled rows": f"{inside.sum():,}",
            "Share of the population": f"{weights @ inside / weights.sum():.1%}",
        }
        for heading, inside in groups.items()
    }
    for expression in formula.factors.values():
        own = {name: columns[name] for name in expression.columns}
        known = complete_rows(own, size)
        values = evaluate(expression, take(own, known))[0]
        if isinstance(values, Coded) or len(np.unique(values)) <= 2:
            values = checked_factor(code(values), expression.name)
        for heading, inside in groups.items():
            kept = reweight_for_losses(
                weights * inside, parts.scheme.cells, known, len(parts.strata)
            )
            table[heading] |= _describe(expression.name, values, kept)
            if any(is_missing(column).any() for column in own.values()):
                table[heading][f"{expression.name}: rows missing"] = f"{(inside & ~known).sum():,}"
    note = "Means and percentages are weighted to the population, among those with a value."
    return Table(Summary("Characteristics of the population", pd.DataFrame(table), notes=[note]))
