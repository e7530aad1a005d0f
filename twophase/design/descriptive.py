"""Population means and totals."""

from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import OptionError
from twophase.data.columns import Coded, Column
from twophase.design.domain import Domain, select
from twophase.design.parts import DesignParts
from twophase.formula.coding import check_size, indicator_coding
from twophase.formula.encoder import checked_factor, evaluate
from twophase.formula.formula import Formula, fitted_rows
from twophase.inference.estimates import Estimates


def describe(
    parts: DesignParts,
    variables: str,
    subset: Any,
    missing: str,
    *,
    total: bool,
    population: float | None = None,
) -> Estimates:
    scale = _population_scale(parts, population) if total else 1.0
    formula = Formula.one_sided(variables, parts.data.columns)
    if not formula.factors:
        raise ValueError('Name at least one variable, as in "~ age".')
    columns, subgroup = formula.read(parts.data), parts.subgroup(subset)
    notes: list[str] = []
    tables, df = [], np.inf
    for term in filter(None, formula.terms):
        own = {name: columns[name] for code in term for name in formula.factors[code].columns}
        domain = select(parts.scheme, own, subgroup, missing)
        own = fitted_rows(own, domain.rows)
        values = {code: evaluate(formula.factors[code], own)[0] for code in term}
        tables.append(_estimate(term, values, domain, total))
        notes += domain.notes
        if domain.df:
            df = min(df, domain.df)
    frame = pd.concat(tables)
    return Estimates(
        "Population totals" if total else "Population means",
        frame["estimate"] * scale,
        frame["se"] * scale,
        df,
        list(frame["scale"]),
        {"se_phase_two": frame["se_phase_two"] * scale} if parts.has_phase_one else {},
        [("Design", parts.description)],
        notes,
    )


def _estimate(
    term: tuple[str, ...], values: dict[str, Column], domain: Domain, total: bool
) -> pd.DataFrame:
    values = {c: checked_factor(v, c) if isinstance(v, Coded) else v for c, v in values.items()}
    check_size([term], values, len(domain))
    coding = indicator_coding([term], values, every_level=True)
    x = coding.build(values, len(domain))
    estimate, influence = domain.weights @ x, x
    if not total:
        estimate /= domain.weights.sum()
        influence = (x - estimate) / domain.weights.sum()
    variance = domain.variance(influence)
    whole, subsampling = np.maximum(variance.total.diagonal(), 0), variance.phase_two.diagonal()
    # For a variable that is known for everyone, what is left is rounding error.
    subsampling = np.where(subsampling > 1e-20 * whole, subsampling, 0)
    is_share = not total and all(isinstance(value, Coded) for value in values.values())
    columns = {
        "estimate": estimate,
        "se": np.sqrt(whole),
        "se_phase_two": np.sqrt(subsampling),
        "scale": "logit" if is_share else "plain",
    }
    return pd.DataFrame(columns, index=list(coding.names))


def _population_scale(parts: DesignParts, population: float | None) -> float:
    if parts.has_totals:
        if population is not None:
            raise OptionError("This design's weights already count people, so drop population=.")
        return 1.0
    if population is None or not population >= len(parts.data):
        raise ValueError(
            "This design knows the prevalence, but not how many people it stands for. Pass "
            "population=, at least the size of the sample, for a total; a mean does not need it."
        )
    return population / parts.scheme.weights.sum()
