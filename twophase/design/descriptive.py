"""Population means and totals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError, quietly
from twophase.data.columns import Coded, Columns
from twophase.design.cluster_leverage import corrected_for_clusters
from twophase.design.domain import Domain
from twophase.design.multiple_imputation import Imputer
from twophase.design.parts import DesignParts
from twophase.design.shares import Condition, population_share
from twophase.design.strata import separates
from twophase.formula.coding import check_size, indicator_coding
from twophase.formula.encoder import checked_factor, population_values
from twophase.formula.formula import Formula, fitted_rows
from twophase.inference.estimates import Estimate, Estimates
from twophase.inference.influence import Influence, Linearised, weighted_mean
from twophase.inference.pooling import pooled_estimates


def describe(
    parts: DesignParts,
    variables: str,
    subset: Any,
    missing: str,
    *,
    total: bool,
    population: float | None = None,
) -> Estimates:
    if total:
        parts.require_population("A total")
    scale = _population_scale(parts, population) if total else 1.0
    formula = Formula.one_sided(variables, parts.data.columns)
    if not formula.factors:
        raise ValueError('Name at least one variable, as in "~ age".')
    columns = formula.read(parts.data)
    notes = list(parts.cautions)
    rows: dict[str, Estimate] = {}
    subsampling, counts = [], []
    for term in filter(None, formula.terms):
        own = {name: columns[name] for code in term for name in formula.factors[code].columns}
        domain = parts.select(own, subset, missing)
        if not parts.is_of_one_outcome(domain):
            parts.require_population("A mean over cases and controls")
        notes += domain.notes
        is_of_strata = parts.strata.column_names.issuperset(own)
        formula.weigh(fitted_rows(own, domain.rows), domain.weights, domain.counts, term)
        for name, values in _columns(term, formula, own, domain):
            linearised = _total(values * scale, domain) if total else _mean(values, domain)
            if not total and np.all((values == 0) | (values == 1)):
                hits = Condition(values == 1, is_of_strata and separates(domain.cells, values))
                rows[name] = population_share(domain, hits, Condition(values >= 0, True))
            else:
                rows[name] = domain.estimate(linearised)
            is_level = np.all((values == 0) | (values == 1)) and np.ptp(values) > 0
            sides = [values, 1 - values] if is_level else [np.ones(len(values))]
            counts.append(int(min(sides @ domain.counts)))
            if parts.has_phase_one:
                subsampling.append(_subsampling_error(linearised, domain))
    title = "Population totals" if total else "Population means"
    extra = {"se_phase_two": subsampling} if parts.has_phase_one else {}
    facts = [("Design", parts.description), parts.scheme.variance_fact]
    return Estimates(title, rows, facts, notes, extra, counts=counts)


def imputed_means(
    parts: DesignParts, variables: str, subset: Any, auxiliary: Any, count: int | None, seed: int
) -> Estimates:
    parts = parts.expanded
    imputer = Imputer(parts, Formula.one_sided(variables, parts.data.columns), subset, auxiliary)
    completions = list(imputer.completions(count, seed)) or [parts]
    first = describe(completions[0], variables, subset, "drop", total=False)
    if len(completions) == 1:
        return first
    with quietly():
        others = [
            describe(each, variables, subset, "drop", total=False) for each in completions[1:]
        ]
    pooled = pooled_estimates([first, *others])
    return replace(pooled, facts=[*pooled.facts, *imputer.facts(len(completions), seed)])


def _columns(
    term: tuple[str, ...], formula: Formula, columns: Columns, domain: Domain
) -> Iterator[tuple[str, Array]]:
    """A number, or an indicator for each level of a factor."""
    columns = fitted_rows(columns, domain.rows)
    values = {code: population_values(formula, formula.factors[code], columns) for code in term}
    values = {c: checked_factor(v, c) if isinstance(v, Coded) else v for c, v in values.items()}
    check_size([term], values, len(domain))
    coding = indicator_coding([term], values, every_level=True)
    return zip(coding.names, coding.build(values, len(domain)).T, strict=True)


def _mean(values: Array, domain: Domain) -> Linearised:
    mean, weights, ones = weighted_mean(values, domain.masses), domain.weights, np.ones(len(values))
    if domain.units is not None and domain.scheme.small_sample:
        influence = Influence(mean.influence.values, spread=ones)
        return replace(
            mean, influence=corrected_for_clusters(influence, ones[:, None], weights, domain.units)
        )
    # The design's n/(n - 1) already allows for a row's share of the whole sample.
    of_whole = np.minimum(weights / domain.scheme.masses.sum(), 0.5)
    leverage = 1 - (1 - weights / domain.masses.sum()) / (1 - of_whole)
    return replace(mean, influence=Influence(mean.influence.values, leverage, ones))


def _total(values: Array, domain: Domain) -> Linearised:
    return Linearised(float(domain.masses @ values), Influence(values))


def _subsampling_error(linearised: Linearised, domain: Domain) -> float:
    variance = domain.variance(linearised.influence.values)
    # For a variable that is known for everyone, what is left is rounding error.
    subsampling = variance.phase_two.item()
    return float(np.sqrt(subsampling)) if subsampling > 1e-20 * variance.total.item() else 0.0


def _population_scale(parts: DesignParts, population: float | None) -> float:
    if parts.has_totals:
        if population is not None:
            raise OptionError("This design's weights already count people, so drop population=.")
        return 1.0
    if population is None or not population >= parts.people:
        raise ValueError(
            "This design's weights are relative, and do not say how many people it stands for. "
            "Pass population=, at least the sample's size, for a total; a mean does not need it."
        )
    return population / parts.scheme.masses.sum()
