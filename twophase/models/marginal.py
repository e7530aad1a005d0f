"""Inference that joins a fit's influence values with others: standardised risks, a model check."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from twophase.arrays import Array
from twophase.checks import OptionError, listing, suggestion
from twophase.data.columns import Coded, Column, code, recode
from twophase.design.descriptive import weighted_mean
from twophase.display.estimates import Estimates, Test
from twophase.models.base import Model
from twophase.models.regression import Regression, checked_fit
from twophase.resampling.training import Inputs

# A direction in which the two fits differ by less than this share of the weighted fit's
# variance is dominated by second-order noise, which would inflate the test.
_LEAST_SHARE = 0.02


def _settings(column: Column, exposure: str, values: Any) -> tuple[list[Any], Column]:
    """The labels of the values to set, and the values in the column's own coding."""
    if values is None:
        values = code(column).levels
        if len(values) > 12 and not isinstance(column, Coded):
            raise OptionError(f"{exposure!r} is continuous. Say which values= to compare.")
    values = list(np.atleast_1d(np.array(values, dtype=object)))
    if isinstance(column, Coded):
        return values, recode(Coded(np.arange(len(values)), tuple(values)), column.levels, exposure)
    return values, np.array(values, dtype=float)


def standardised_risks(
    model: Model, regression: Regression, exposure: str, values: Any
) -> Estimates:
    data, observed = model.data, model.data.observed
    columns = observed.inputs.columns
    if regression.influence is None:
        raise OptionError("Standardised risks need method='weighted', 'prior' or 'ml'.")
    if exposure not in columns:
        raise ValueError(
            f"{exposure!r} is not a predictor.{suggestion(exposure, columns)} The formula uses "
            f"{listing(columns, 20)}."
        )
    data.encoder.require_rowwise()
    labels, settings = _settings(columns[exposure], exposure, values)
    coefficient_influence = regression.influence()
    risks: list[tuple[float, Array]] = []
    for j in range(len(labels)):
        everyone = columns | {exposure: settings[np.full(len(observed), j)]}
        inputs = Inputs.of(data.encoder, everyone, len(observed))
        x = inputs.x @ data.basis.transform
        if regression.separation and regression.separation.touches(x).any():
            raise ValueError("Under separation these risks have no interval. Use bias='firth'.")
        eta = x @ regression.params + inputs.offset
        mean, influence = weighted_mean(data.family.predicted(eta), observed.weights)
        gradient = (observed.weights * data.family.slope(eta)) @ x / observed.weights.sum()
        risks.append((float(mean), influence + coefficient_influence @ gradient))
    noun, scale = ("risk", "logit") if np.isin(observed.y, (0, 1)).all() else ("mean", "plain")
    rows = {f"{noun}, {exposure}={v}": (*r, scale) for v, r in zip(labels, risks, strict=True)}
    base, base_influence = risks[0]
    for label, (risk, influence) in zip(labels[1:], risks[1:], strict=True):
        versus, ratio = f"{label} vs {labels[0]}", risk / base
        rows[f"{noun} difference, {versus}"] = (risk - base, influence - base_influence, "plain")
        rows[f"{noun} ratio, {versus}"] = (
            ratio,
            (influence - ratio * base_influence) / base,
            "log",
        )
    estimates, influences, scales = zip(*rows.values(), strict=True)
    return Estimates(
        f"Population-standardised {noun}s",
        pd.Series(estimates, list(rows)),
        pd.Series(data.sample.standard_errors(np.array(influences).T), list(rows)),
        data.sample.df + 1 - len(regression.params),
        scales,
        facts=[("Formula", model.formula), ("Method", model.title)],
    )


def model_check(model: Model, regression: Regression) -> Test:
    data = model.data
    if model.method not in ("prior", "ml") or regression.influence is None:
        raise OptionError(
            "check_model compares a fit with the weighted one, so call it on the result of "
            "method='prior' or method='ml'."
        )
    weighted, separation = checked_fit(data, data.observed.weights, data.observed.inputs.offset)
    if separation:
        raise ValueError("Under separation the fits cannot be compared. Merge levels first.")
    own = weighted.influence()
    difference = data.sample.variance(own - regression.influence()).total
    shares, directions = linalg.eigh(difference, data.sample.variance(own).total)
    kept = shares > _LEAST_SHARE
    gaps = directions[:, kept].T @ (weighted.params - regression.params)
    note = (
        "A small p-value says that the model is wrong or omits a stratum variable. Then report "
        "the weighted fit, or extend the formula."
        if kept.any()
        else "The two fits coincide for this formula and design, so there is nothing to test."
    )
    return Test.from_chi2(
        f"Model check: {model.title} against the weighted fit",
        float(np.sum(gaps**2 / shares[kept])),
        int(kept.sum()),
        data.sample.df + 1 - len(gaps),
        facts=[("Formula", model.formula)],
        notes=[note],
    )
