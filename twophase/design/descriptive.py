"""Population means and totals."""

from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError
from twophase.data.columns import Coded, Column
from twophase.design.core import Core
from twophase.design.sample import Sample, select
from twophase.display.estimates import Estimates
from twophase.formula.coding import check_size, indicator_coding
from twophase.formula.encoder import checked_factor, evaluate
from twophase.formula.formula import Formula, fitted_rows


def weighted_mean(values: Array, weights: Array) -> tuple[Array, Array]:
    """The mean of each column, and its influence values."""
    mean = weights @ values / weights.sum()
    return mean, (values - mean) / weights.sum()


def describe(
    core: Core,
    variables: str,
    subset: Any,
    missing: str,
    *,
    total: bool,
    population: float | None = None,
) -> Estimates:
    scale = _population_scale(core, population) if total else 1.0
    formula = Formula.one_sided(variables, core.data.columns)
    if not formula.factors:
        raise ValueError('Name at least one variable, as in "~ age".')
    columns, subgroup = formula.read(core.data), core.subgroup(subset)
    notes: list[str] = []
    parts, df = [], np.inf
    for term in filter(None, formula.terms):
        own = {name: columns[name] for code in term for name in formula.factors[code].columns}
        sample = select(core.scheme, own, subgroup, missing)
        own = fitted_rows(own, sample.rows)
        values = {code: evaluate(formula.factors[code], own)[0] for code in term}
        parts.append(_estimate(term, values, sample, total))
        notes += sample.notes
        df = min(df, sample.df or np.inf)
    frame = pd.concat(parts)
    return Estimates(
        "Population totals" if total else "Population means",
        frame["estimate"] * scale,
        frame["se"] * scale,
        df,
        list(frame["scale"]),
        {"se_phase_two": frame["se_phase_two"] * scale} if core.has_phase_one else {},
        [("Design", core.description)],
        notes,
    )


def _estimate(
    term: tuple[str, ...], values: dict[str, Column], sample: Sample, total: bool
) -> pd.DataFrame:
    values = {c: checked_factor(v, c) if isinstance(v, Coded) else v for c, v in values.items()}
    check_size([term], values, len(sample))
    coding = indicator_coding([term], values, every_level=True)
    x = coding.build(values, len(sample))
    estimate, influence = (sample.weights @ x, x) if total else weighted_mean(x, sample.weights)
    variance = sample.variance(influence)
    subsampling = np.maximum(variance.phase_two.diagonal(), 0)  # rounding error if known for all
    is_share = not total and all(isinstance(value, Coded) for value in values.values())
    columns = {
        "estimate": estimate,
        "se": np.sqrt(np.maximum(variance.total.diagonal(), 0)),
        "se_phase_two": np.sqrt(subsampling * (subsampling > 1e-20 * variance.total.diagonal())),
        "scale": "logit" if is_share else "plain",
    }
    return pd.DataFrame(columns, index=list(coding.names))


def _population_scale(core: Core, population: float | None) -> float:
    if core.has_totals:
        if population is not None:
            raise OptionError("This design's weights already count people, so drop population=.")
        return 1.0
    if population is None or not population >= len(core.data):
        raise ValueError(
            "This design knows the prevalence, but not how many people it stands for. Pass "
            "population=, at least the size of the sample, for a total; a mean does not need it."
        )
    return population / core.scheme.weights.sum()
