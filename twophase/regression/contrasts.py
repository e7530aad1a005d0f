"""Differences of the linear predictor between settings of some predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.columns import take
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.inference.estimates import Estimate


def _reads(model: Model, text: str, exposure: Exposure) -> bool:
    return (
        text == exposure.name or exposure.name in model.data.encoder.formula.factors[text].columns
    )


def terms_of(model: Model, exposure: Exposure) -> list[tuple[str, ...]]:
    terms = model.data.encoder.formula.terms
    return [term for term in terms if any(_reads(model, text, exposure) for text in term)]


def require_unmodified(
    model: Model, exposure: Exposure, fixed: Sequence[Exposure], remedy: str
) -> None:
    """Otherwise its ratio would be that of whichever row came first."""
    formula, names = model.data.encoder.formula, {each.name for each in (exposure, *fixed)}
    texts = {text for term in terms_of(model, exposure) for text in term if text not in names}
    if others := sorted({name for text in texts for name in formula.factors[text].columns} - names):
        raise ValueError(
            f"In this formula the effect of {exposure.name!r} depends on {listing(others)}. "
            f"{remedy}"
        )
    if any(exposure.name in each.columns for each in (*formula.offsets, *formula.baselines)):
        raise ValueError(f"{exposure.name!r} is in an offset or in strata(), so it has no ratio.")


def rows_at(model: Model, settings: Mapping[str, tuple[Exposure, Sequence[Any]]]) -> Array:
    """A row of the model matrix for each set of values. Other predictors are the first row's."""
    data, size = model.data, len(next(iter(settings.values()))[1])
    given = {name: exposure.column(values) for name, (exposure, values) in settings.items()}
    columns = take(data.columns, np.zeros(size, dtype=np.intp))
    columns |= {name: column for name, column in given.items() if name in columns}
    factors = data.encoder.factor_values(columns, size)
    factors |= {name: column for name, column in given.items() if name not in columns}
    return data.encoder.coding.build(factors, size)


def of_coefficients(model: Model, differences: Array) -> Array:
    """Without the columns that matching or a baseline hazard took up, which must not differ."""
    names = np.array(model.data.encoder.coding.names)
    is_shown = np.isin(names, model.coding.names)
    if (needed := ~is_shown & (np.abs(differences) > 1e-12).any(axis=0)).any():
        raise ValueError(
            f"{listing(names[needed])} does not vary within the sets or strata, so this effect "
            "cannot be estimated."
        )
    return differences[:, is_shown]


def spanning(contrasts: Array) -> Array:
    """Independent rows that span the same hypotheses, whatever the columns' units."""
    sizes = np.abs(contrasts).max(axis=0, initial=0)
    _, singular, axes = np.linalg.svd(
        contrasts / np.where(sizes > 0, sizes, 1), full_matrices=False
    )
    return axes[singular > 1e-8] * sizes


def as_ratio(estimate: Estimate) -> Estimate:
    with np.errstate(over="ignore", invalid="ignore"):
        value = float(np.exp(estimate.value))
        source = estimate.source and estimate.source.combined([estimate.source], np.array([value]))
        return replace(estimate, value=value, se=value * estimate.se, scale="log", source=source)
