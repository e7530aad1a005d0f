"""The joint effects of two exposures, and their interaction on both scales."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import OptionError, warn
from twophase.display.figures import interval_plot
from twophase.display.labels import Labels
from twophase.display.numbers import with_limits
from twophase.display.summary import Summary
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.fitting.standardised import Scenario, Standardization, of_two
from twophase.inference.coefficients import Coefficients
from twophase.inference.estimates import Estimate, Estimates, derived, shifted, with_limits_of_parts
from twophase.regression.contrasts import (
    as_ratio,
    of_coefficients,
    require_unmodified,
    rows_at,
    terms_of,
)

RERI = "RERI"
_MODIFIED = "Fit it in a subgroup, or without that interaction."
Cells = dict[tuple[Any, Any], Estimate]


@dataclass(frozen=True, repr=False, eq=False)
class Interaction(Estimates):
    """The result of `interaction`. Its rows are by measure, and then by both exposures' values.

    Attributes
    ----------
    quantity : str
        The ratio that the joint effects and the RERI come from.
    """

    quantity: str = ""
    labels: Labels = field(default_factory=Labels)

    def _cell(self, first: Any, second: Any) -> str:
        return "; ".join(map(self.labels.of_level, self.label[1:], (first, second)))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table as a journal prints it."""
        rows = {}
        for (measure, *values), row in self.rows.items():
            text = with_limits(
                row.value,
                *row.limits(alpha),
                3 if measure in ("risk", "excess risk due to interaction") else 2,
            )
            rows[measure[0].upper() + measure[1:], self._cell(*values)] = (
                "1.00 (reference)" if row.se == 0 and measure == self.quantity else text
            )
        table = pd.DataFrame(
            {f"Estimate ({100 * (1 - alpha):g}% CI)": list(rows.values())}, pd.Index(list(rows))
        )
        title = f"Joint effects of {' and '.join(map(self.labels.of, self.label[1:]))}"
        return Summary(title, table, self.facts, self.notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the joint effects, and return the axes."""
        frame = self.to_frame().loc[self.quantity]
        frame.index = [self._cell(*values) for values in frame.index]
        text = f"{self.quantity.capitalize()} (95% interval)"
        return interval_plot({"": frame}, text, reference=1, log=True, ax=ax)


def _values(exposure: Exposure, given: Mapping[str, Any]) -> list[Any]:
    """The reference first."""
    if exposure.name in given:
        return exposure.values(given[exposure.name])
    if not exposure.is_factor:
        raise OptionError(
            f"{exposure.name!r} is a number. Say which values to compare, the reference first, as "
            f"in values={{{exposure.name!r}: {exposure.quantiles([0.25, 0.75])}}}."
        )
    return sorted(exposure.values(), key=lambda value: value != exposure.reference)


def _excess(both: Estimate, first: Estimate, second: Estimate) -> Estimate:
    """The RERI, with the skew of the ratios that it is made of (Zou 2008)."""
    apart = of_two(first, second, lambda a, b: a + b, "log")
    excess = with_limits_of_parts(of_two(both, apart, lambda a, b: a - b), both, apart)
    return shifted(excess, 1.0)


def _measures(
    ratios: Cells, risks: Cells | None, first: Sequence[Any], second: Sequence[Any], noun: str
) -> dict[tuple[Any, ...], Estimate]:
    rows = {}
    for a, b in itertools.product(first[1:], second[1:]):
        keys = (a, b), (a, second[0]), (first[0], b), (first[0], second[0])
        three = dict(enumerate(ratios[key] for key in keys[:3]))
        rows[RERI, a, b] = _excess(*three.values())
        rows["ratio of ratios", a, b] = derived(three, lambda r: r[0] / (r[1] * r[2]), "log")[
            "derived"
        ]
        if risks:
            four = dict(enumerate(risks[key] for key in keys))
            rows[f"excess {noun} due to interaction", a, b] = derived(
                four, lambda r: r[0] - r[1] - r[2] + r[3]
            )["derived"]
    return dict(sorted(rows.items(), key=lambda item: item[0][0]))


def interaction(
    result: Coefficients,
    model: Model,
    names: tuple[str, str],
    values: Mapping[str, Any],
    time: float | None,
    has_risks: bool,
) -> Interaction:
    a, b = (Exposure.of(model.data, name, may_be_term=not has_risks) for name in names)
    if a.name == b.name or not isinstance(values, Mapping) or set(values) - {a.name, b.name}:
        raise OptionError("Name two different exposures. values= is a dict with a list for either.")
    first, second = _values(a, values), _values(b, values)
    cells, risks, noun = list(itertools.product(first, second)), None, "risk"
    notes: list[str] = []
    if has_risks:
        assert isinstance(result, Standardization)
        scenarios, noun = (
            [Scenario(a.for_everyone(u) | b.for_everyone(v)) for u, v in cells],
            result._noun,
        )
        risks = dict(zip(cells, result._averaged(scenarios, time, notes), strict=True))
        if any(risk.value <= 0 for risk in risks.values()):
            raise ValueError("A standardised mean is 0 or less, so it has no ratios. Use effect().")
        ratios = {
            cell: of_two(risk, risks[cells[0]], np.divide, "log") for cell, risk in risks.items()
        }
        quantity = f"{noun} ratio"
        notes.append(f"All measures come from {noun}s standardised to the population.")
    else:
        if result.ratio_name is None:
            raise OptionError("Joint effects need standardised risks, or a logit or log link.")
        require_unmodified(model, a, [b], _MODIFIED)
        require_unmodified(model, b, [a], _MODIFIED)
        rows = rows_at(
            model,
            {e.name: (e, each) for e, each in zip((a, b), zip(*cells, strict=True), strict=True)},
        )
        found = result._estimates(of_coefficients(model, rows - rows[0]) @ result._transform)
        ratios, quantity = dict(zip(cells, map(as_ratio, found), strict=True)), result.ratio_name
        notes.append(
            f"All measures come from {quantity}s. The RERI is that of risks only if the outcome "
            "is rare."
        )
    ratios[cells[0]] = Estimate(1.0, 0.0, np.inf)
    if not set(terms_of(model, a)) & set(terms_of(model, b)):
        notes.append(
            f"The formula has no {a.name}:{b.name} term, so these follow from the model's form "
            "and do not test interaction. Add the term."
        )
        warn(notes[-1])
    notes.append(
        "RERI is the relative excess risk due to interaction. It is 0 if the effects add, and "
        "the ratio of ratios is 1 if they multiply."
    )
    table = {(noun, *cell): risk for cell, risk in (risks or {}).items()}
    table |= {(quantity, *cell): ratio for cell, ratio in ratios.items()}
    table |= _measures(ratios, risks, first, second, noun)
    facts = [("Formula", model.formula), ("Method", model.title)]
    return Interaction(
        "Joint effects",
        table,
        facts,
        [*model.cautions, *notes],
        label=["measure", a.name, b.name],
        quantity=quantity,
        labels=model.parts.labels,
    )
