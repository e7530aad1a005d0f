"""An exposure's ratio across its levels or along its curve, within the levels of modifiers."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, warn
from twophase.data.columns import Coded, code, label_key
from twophase.display.figures import band_plot, interval_plot
from twophase.display.labels import Labels
from twophase.display.numbers import format_pvalue, with_limits
from twophase.display.summary import Summary
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.formula.population import weighted_quantile
from twophase.inference.coefficients import Coefficients
from twophase.inference.estimates import Estimate, Estimates
from twophase.inference.intervals import upper_tail
from twophase.inference.joint_test import Test
from twophase.regression.contrasts import (
    as_ratio,
    of_coefficients,
    require_unmodified,
    rows_at,
    spanning,
    terms_of,
)

PER_UNIT = "per unit"
_POINTS = 80  # along a curve
_MODIFIED = "Name it in by=, with its values if it is a number: by={'age': [50, 70]}."


@dataclass(frozen=True, repr=False, eq=False)
class Effect(Estimates):
    """The result of `effect`. Its rows are by any modifiers, and then by the exposure's value.

    Attributes
    ----------
    tests : DataFrame
        Wald tests of "any effect", "trend" and "non-linearity", where each applies; and with
        `by`, of "interaction".
    curve : DataFrame or None
        For a measurement: the points that `plot` draws.
    """

    quantity: str = ""
    reference: Any = None
    pvalues: Sequence[float] = ()
    tests: pd.DataFrame = field(default_factory=pd.DataFrame)
    curve: pd.DataFrame | None = None
    labels: Labels = field(default_factory=Labels)

    @property
    def _names(self) -> list[str]:
        return self.label if isinstance(self.label, list) else [self.label]

    def _group(self, levels: Sequence[Any]) -> str:
        return ", ".join(map(self.labels.of_level, self._names[:-1], levels))

    def _by_group(self, frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
        if len(self._names) == 1:
            return {"": frame}
        groups = np.array([self._group(key) for key in frame.index])
        flat = frame.set_axis(frame.index.get_level_values(-1))
        return {group: flat[groups == group] for group in dict.fromkeys(groups.tolist())}

    def _value(self, value: Any) -> str:
        name = self._names[-1]
        return (
            f"{self.labels.of(name)}, {PER_UNIT}"
            if self.reference is None
            else self.labels.of_level(name, value)
        )

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimates, standard errors, limits and p-values."""
        return super().to_frame(alpha).assign(pvalue=self.pvalues)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table as a journal prints it, with the tests below."""
        rows, heading = {}, f"{self.quantity.capitalize()} ({100 * (1 - alpha):g}% CI)"
        for group, frame in self._by_group(self.to_frame(alpha)).items():
            for value, row in frame.iterrows():
                text = with_limits(row["estimate"], row["lower"], row["upper"])
                text = f"{row['estimate']:.2f} (reference)" if row["se"] == 0 else text
                name = (group, self._value(value)) if group else self._value(value)
                rows[name] = text, format_pvalue(row["pvalue"])
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows)), [heading, "p"])
        notes = []
        for group, tests in self._tests_by_group().items():
            parts = (
                f"{name}, p {format_pvalue(p, '= ') or 'not estimable'}"
                for name, p in tests.items()
            )
            notes.append(f"Wald tests{group and f' for {group}'}: {'; '.join(parts)}.")
        title = f"{self.quantity.capitalize()}s for {self.labels.of(self._names[-1])}"
        return Summary(title, table, self.facts, [*notes, *self.notes])

    def _tests_by_group(self) -> dict[str, dict[str, float]]:
        found: dict[str, dict[str, float]] = {}
        for key, rank, pvalue in self.tests[["df_num", "pvalue"]].itertuples():
            *levels, name = key if isinstance(key, tuple) else [key]
            if name == "any effect" and rank == 1:  # the table has it
                continue
            found.setdefault("" if name == "interaction" else self._group(levels), {})[name] = (
                pvalue
            )
        return found

    def plot(self, ax: Any = None) -> Any:
        """Draw the dose-response curve, or a forest plot of the levels; return the axes."""
        is_ratio, text = (
            self.quantity.endswith("ratio") or "ratio of" in self.quantity,
            self.quantity.capitalize(),
        )
        options = {"reference": float(is_ratio), "log": is_ratio, "ax": ax}
        if self.curve is not None:
            text = f"{text} against {self.reference:,.10g} (95% interval)"
            return band_plot(
                self._by_group(self.curve), self.labels.of(self._names[-1]), text, **options
            )
        frames = {g: f.rename(self._value) for g, f in self._by_group(self.to_frame()).items()}
        return interval_plot(frames, f"{text} (95% interval)", **options)


def _modifiers(model: Model, by: Any) -> list[tuple[Exposure, list[Any]]]:
    given = (
        by if isinstance(by, Mapping) else dict.fromkeys([by] if isinstance(by, str) else by or ())
    )
    modifiers = []
    for name, values in given.items():
        modifier = Exposure.of(model.data, name, may_be_term=True)
        if values is None and not modifier.has_few_values:
            values = sorted(set(modifier.quantiles([0.25, 0.5, 0.75])))
        modifiers.append((modifier, modifier.values(values)))
    return modifiers


def _trend_points(exposure: Exposure) -> tuple[list[Any], Array | None, Array]:
    """Values that span the exposure, their scores if they have an order, and their weights."""
    observed, counts = exposure.observed, exposure.data.counts
    if not exposure.has_few_values:
        points = weighted_quantile(np.asarray(observed), counts, (np.arange(200) + 0.5) / 200)
        return points.tolist(), points, np.ones(len(points))
    coded = code(observed).trimmed()
    keys, weights = [label_key(level) for level in coded.levels], np.bincount(coded.codes, counts)
    if all(isinstance(key, float) for key in keys):
        return list(coded.levels), np.array(keys), weights
    is_ordered = isinstance(observed, Coded) and observed.ordered
    return list(coded.levels), np.arange(len(keys), dtype=float) if is_ordered else None, weights


def _hypotheses(rows: Array, scores: Array | None, weights: Array) -> dict[str, Array]:
    """From the matrix's rows along the exposure. The trend is the slope of the fitted effects."""
    rows = rows - rows[0]
    hypotheses = {"any effect": spanning(rows)}
    if scores is None or len(hypotheses["any effect"]) < 2:
        return hypotheses
    centred = scores - np.average(scores, weights=weights)
    slope = (weights * centred) @ rows / (weights @ centred**2)
    bends = rows - np.average(rows, axis=0, weights=weights) - np.outer(centred, slope)
    bends = spanning(np.where(np.abs(bends) < 1e-9 * np.abs(rows).max(axis=0), 0, bends))
    hypotheses["trend"] = slope[None]
    if len(bends) < len(hypotheses["any effect"]):  # otherwise no line is among its shapes
        hypotheses["non-linearity"] = bends
    return hypotheses


def _test_table(tests: dict[Any, Test]) -> pd.DataFrame:
    rows = [(t.statistic, t.df_num, t.df_denom, t.pvalue) for t in tests.values()]
    return pd.DataFrame(rows, pd.Index(list(tests)), ["statistic", "df_num", "df_denom", "pvalue"])


def effect(
    result: Coefficients, model: Model, name: str, by: Any, reference: Any, values: Any
) -> Effect:
    exposure, modifiers = Exposure.of(model.data, name, may_be_term=True), _modifiers(model, by)
    if exposure.name in [modifier.name for modifier, _ in modifiers]:
        raise OptionError(f"{name!r} cannot be both the exposure and in by=.")
    require_unmodified(model, exposure, [modifier for modifier, _ in modifiers], _MODIFIED)
    factors, notes = model.data.encoder.formula.factors, []
    own = [
        factors[t]
        for term in terms_of(model, exposure)
        for t in term
        if exposure.name in factors[t].columns
    ]
    is_line = not exposure.is_factor and all(each.column for each in own)
    keys: list[Any]
    if is_line and reference is None and values is None:
        start, shown, keys = 0.0, [1.0], [PER_UNIT]
    else:
        start = reference = (
            exposure.reference if reference is None else exposure.values([reference])[0]
        )
        shown = exposure.values(values)
        if exposure.position(reference, shown) < 0:
            shown = [reference, *shown] if exposure.is_factor else sorted([reference, *shown])
        keys, notes = shown, exposure.beyond_range(shown)
    for note in notes:
        warn(note)

    def contrasts(points: Sequence[Any], levels: Sequence[Any]) -> Array:
        settings = {
            m.name: (m, [v] * (len(points) + 1))
            for (m, _), v in zip(modifiers, levels, strict=True)
        }
        rows = rows_at(model, settings | {exposure.name: (exposure, [start, *points])})
        return of_coefficients(model, rows[1:] - rows[0])

    def estimates(matrix: Array) -> list[Estimate]:
        return result._estimates(matrix @ result._transform)

    def reported(estimate: Estimate) -> Estimate:
        return as_ratio(estimate) if result.ratio_name else estimate

    grid: list[Any] = []
    if reference is not None and not exposure.is_factor:
        ends = exposure.quantiles([0.025, 0.975]) if values is None else []
        span = [*shown, *ends, reference]
        grid = list(np.union1d(np.linspace(min(span), max(span), _POINTS), [reference]))

    rows: dict[Any, Estimate] = {}
    curve: dict[Any, Estimate] = {}
    pvalues: list[float] = []
    tests, along = {}, []
    points, scores, weights = _trend_points(exposure)
    for levels in itertools.product(*(each for _, each in modifiers)):
        found = estimates(contrasts(shown, levels))
        rows |= {_key(levels, k): reported(e) for k, e in zip(keys, found, strict=True)}
        pvalues += map(two_sided, found)
        along.append(contrasts(points, levels))
        for title, hypothesis in _hypotheses(along[-1], scores, weights).items():
            tests[_key(levels, title)] = result._joint_test(title, hypothesis @ result._transform)
        if grid:
            on_grid = estimates(contrasts(grid, levels))
            curve |= {_key(levels, v): reported(e) for v, e in zip(grid, on_grid, strict=True)}
    if len(along) > 1:
        if len(differences := spanning(np.vstack([each - along[0] for each in along[1:]]))):
            tests[("",) * len(modifiers) + ("interaction",)] = result._joint_test(
                "", differences @ result._transform
            )
        else:
            notes.append(
                f"The formula has no interaction of {exposure.name!r} with by=, so its effect is "
                "the same in each."
            )
    label = [*(m.name for m, _ in modifiers), exposure.name] if modifiers else exposure.name
    facts = [("Formula", model.formula), ("Method", model.title)]
    return Effect(
        f"Effect of {exposure.name}",
        rows,
        facts,
        [*model.cautions, *notes],
        label=label,
        quantity=result.ratio_name
        or (
            "difference"
            if model.family.link_name == "Identity"
            else "difference on the link's scale"
        ),
        reference=reference,
        pvalues=pvalues,
        tests=_test_table(tests),
        curve=Estimates("", curve, label=label).to_frame() if curve else None,
        labels=model.parts.labels,
    )


def _key(levels: Sequence[Any], last: Any) -> Any:
    return (*levels, last) if levels else last


def two_sided(estimate: Estimate) -> float:
    """The p-value against 0."""
    if not estimate.se > 0:
        return np.nan
    return float(2 * upper_tail(abs(estimate.value / estimate.se), estimate.df))
