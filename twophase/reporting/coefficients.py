"""The "Table 2" of a paper: several fits side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.checks import OptionError, listing, lists_options, whole_number
from twophase.display.figures import interval_plot
from twophase.display.labels import Labelled
from twophase.display.numbers import format_pvalue, with_limits
from twophase.display.summary import Summary
from twophase.display.suppression import HIDDEN, hidden_cells, suppression_note
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.readable import Part, Row
from twophase.reporting.crude import SeparateFits

_SHORT = {"odds ratio": "OR", "hazard ratio": "HR", "risk ratio": "RR"}
Key = tuple[Part, ...]


class _Contents(NamedTuple):
    rows: dict[Key, Row]  # each as the first model that has it gives it
    numbers: dict[Any, dict[Key, pd.Series]]  # by column
    references: set[tuple[Any, Key]]
    left_out: list[str]


def _fits_of(entry: Any) -> list[CoefficientResults]:
    return list(entry.values()) if isinstance(entry, SeparateFits) else [entry]  # type: ignore[arg-type]


def _reads_only(row: Row, result: CoefficientResults, columns: tuple[str, ...]) -> bool:
    read = {e.name: e.columns for e in result.model.data.encoder.formula.factors.values()}
    return len(row.parts) == 1 and read.get(row.parts[0].name, (row.parts[0].name,)) == columns


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientComparison(Labelled):
    """The result of `compare_coefficients`.

    Attributes
    ----------
    results : dict
    """

    results: Mapping[Any, Any]
    exp: bool
    se: bool
    digits: int
    least: int

    @property
    def _fits(self) -> list[CoefficientResults]:
        return [result for entry in self.results.values() for result in _fits_of(entry)]

    @property
    def _quantity(self) -> str:
        return (self._fits[0].ratio_name or "") if self.exp else "coefficient"

    @cached_property
    def _contents(self) -> _Contents:
        contents, values = _Contents({}, {}, set(), []), {}  # type: ignore[var-annotated]
        for name, entry in self.results.items():
            numbers = contents.numbers[name] = {}
            own = entry.columns.values() if isinstance(entry, SeparateFits) else [None]
            for result, columns in zip(_fits_of(entry), own, strict=True):
                rows, left_out = result.readable(self.exp, values)
                contents.left_out.extend(left_out)
                for row, found in rows:
                    if columns is None or _reads_only(row, result, columns):
                        numbers[row.parts] = found
                        contents.rows.setdefault(row.parts, row)
                        contents.references.update(
                            [] if row.contrast.any() else [(name, row.parts)]
                        )
        return contents

    @property
    def _keys(self) -> list[Key]:
        """A variable's rows stay together, and interactions come last."""
        keys = list(self._contents.rows)
        names = list(dict.fromkeys(tuple(part.name for part in key) for key in keys))
        return sorted(
            keys, key=lambda key: (len(key), names.index(tuple(part.name for part in key)))
        )

    def to_frame(self) -> pd.DataFrame:
        """The coefficients under statsmodels' names, with columns by model and then by quantity."""
        frames = {}
        for name, entry in self.results.items():
            frame = pd.concat([result.to_frame(self.exp) for result in _fits_of(entry)])
            frames[name] = frame[~frame.index.duplicated(keep=False)]
        return pd.concat(frames, axis=1, sort=False)

    def _count_columns(self) -> dict[tuple[str, str], list[str]]:
        """Beside each level. Small ones are hidden within their variable."""
        keys, rows, first = self._keys, self._contents.rows, self._fits[0].model
        counts = np.array([rows[key].counts or (-1, -1) for key in keys]).reshape(-1, 2)
        cells = np.array(
            [[f"{n:,}" if n >= 0 else "" for n in pair] for pair in counts.tolist()], object
        ).reshape(-1, 2)
        for name in {key[0].name for key in keys if len(key) == 1}:
            own = np.flatnonzero(
                [len(key) == 1 and key[0].name == name for key in keys] & (counts[:, 0] >= 0)
            )
            cells[own] = np.where(hidden_cells(counts[own], self.least)[:, 1:], HIDDEN, cells[own])
        if len({fit.model.response.description for fit in self._fits}) > 1 or (counts < 0).all():
            return {}
        if not (counts[:, 0] > 0).any():
            return {("", "n"): cells[:, 1].tolist()}
        others = (
            "Non-cases"
            if first.data.encoder.formula.times and "conditional" not in first.title
            else "Controls"
        )
        return {("", "Cases"): cells[:, 0].tolist(), ("", others): cells[:, 1].tolist()}

    def _cell(self, name: Any, key: Key) -> tuple[str, str]:
        if (numbers := self._contents.numbers[name].get(key)) is None:
            return "", ""
        if (name, key) in self._contents.references:
            return f"{float(self.exp):.{self.digits}f} (reference)", ""
        if self.se and np.isfinite(numbers["se"]):
            return "{:.{n}f} ({:.{n}f})".format(
                *numbers[["estimate", "se"]], n=self.digits
            ), format_pvalue(numbers["pvalue"])
        return with_limits(*numbers.iloc[:3], self.digits), format_pvalue(numbers["pvalue"])  # type: ignore[call-arg]

    def _notes(self, has_hidden: bool) -> list[str]:
        rows, notes = self._contents.rows.values(), []
        if self._quantity in _SHORT:
            notes.append(
                f"{_SHORT[self._quantity]}, {self._quantity}; CI, confidence interval. Counts are "
                "of sampled people."
            )
        if any(len(row.parts) == 1 and row.parts[0].level is None for row in rows):
            notes.append("An estimate for a number is per unit.")
        if curves := dict.fromkeys(
            self.labels.of(row.parts[0].name) for row in rows if row.is_on_curve
        ):
            notes.append(
                f"The curve of {' and '.join(curves)} is shown at its 10th, 25th, 75th and 90th "
                "percentiles, against its median."
            )
        if any(len(row.parts) > 1 for row in rows) or self._contents.left_out:
            notes.append(
                "Where a variable has an interaction, its own rows hold at the other's reference "
                "level, or at 0."
            )
        if self._contents.left_out:
            notes.append(
                f"{listing(dict.fromkeys(self._contents.left_out))} is not shown, as its effect "
                "varies along a curve. See effect()."
            )
        if len({result.nobs for result in self._fits}) > 1:
            notes.append(
                "The models differ in their rows. Counts are those of the first that has the "
                "variable."
            )
        for name, entry in self.results.items():
            if any(result.model.ignores_weights for result in _fits_of(entry)):
                notes.append(f"{name!r} is not corrected for the sampling design.")
        return [*notes, suppression_note(self.least)] if has_hidden else notes

    def summary(self) -> Summary:
        """Each estimate with its 95% limits and p-value, beside the cases and controls."""
        keys, columns = self._keys, self._count_columns()
        has_hidden = any(HIDDEN in cells for cells in columns.values())
        columns = {heading: [*cells, ""] for heading, cells in columns.items()}
        short = _SHORT.get(self._quantity, self._quantity.capitalize())
        for name, entry in self.results.items():
            sizes = [result.nobs for result in _fits_of(entry)]
            size = " to ".join(dict.fromkeys(f"{n:,}" for n in (min(sizes), max(sizes))))
            estimates, pvalues = zip(
                *(self._cell(name, key) for key in keys), (size, ""), strict=True
            )
            columns |= {
                (str(name), f"{short} ({'SE' if self.se else '95% CI'})"): list(estimates),
                (str(name), "p"): list(pvalues),
            }
        index = [*(self._contents.rows[key].text(self.labels) for key in keys), "No. analysed"]
        table = pd.DataFrame(columns, index)
        table = table.droplevel(0, axis=1) if list(self.results) == [""] else table
        title = (
            "Ratios of means"
            if self._quantity == "ratio of means"
            else f"{self._quantity.capitalize()}s"
        )
        outcomes = {result.model.response.name for result in self._fits}
        if len(outcomes) == 1:
            title += (
                f" for {self.labels.of(self._fits[0].model.data.encoder.formula.outcome_column)}"
                if self._fits[0].model.data.encoder.formula.times
                else f" for {self.labels.of(outcomes.pop())}"
            )
        return Summary(title, table, notes=self._notes(has_hidden))

    def plot(self, ax: Any = None) -> Any:
        """Draw the table's rows as a forest plot, and return the axes."""
        keys, frames = [key for key in self._keys if key], {}
        index = [self._contents.rows[key].text(self.labels) for key in keys]
        for name, numbers in self._contents.numbers.items():
            values = [
                numbers[key].iloc[:3].tolist() if key in numbers else [np.nan] * 3 for key in keys
            ]
            frames[name] = pd.DataFrame(values, index, ["estimate", "lower", "upper"])
        xlabel = f"{self._quantity} (95% interval)".capitalize()
        return interval_plot(frames, xlabel, reference=float(self.exp), log=self.exp, ax=ax)


@lists_options
def compare_coefficients(
    results: Mapping[Any, Any],
    *,
    exp: bool = False,
    se: bool = False,
    labels: Mapping[Any, str] | None = None,
    digits: int = 2,
    min_count: int = 5,
) -> CoefficientComparison:
    """Set several regressions side by side, as a paper's Table 2 and as a forest plot.

    Parameters
    ----------
    results : dict
        Fitted regressions by name. The result of `fit_each` makes one column.
    exp : bool
        Show odds, hazard, risk or rate ratios.
    se : bool
        Show coefficients with their standard errors, in place of limits.
    labels : dict, optional
        As in `Design.with_labels`, and in addition to the design's.
    digits : int
        Decimals. An estimate gets more if its interval would vanish.
    min_count : int
        As in `table_one`.

    Returns
    -------
    CoefficientComparison
        With `summary`, the exports and `plot`. `to_frame` has the numbers.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> formula = "relapse ~ C(stage) + histology"
    >>> fits = {"Crude": tp.fit_each(formula, d), "Adjusted": tp.fit(formula, d)}
    >>> table = tp.compare_coefficients(fits, exp=True).summary().frame
    >>> table.loc["stage: 1"].tolist()[:3]
    ['117', '196', '1.00 (reference)']
    """
    if isinstance(results, CoefficientResults | SeparateFits):
        results = {"": results}
    if not (isinstance(results, Mapping) and results):
        raise TypeError(
            'Pass fitted results by name, as in {"Crude": crude, "Adjusted": adjusted}.'
        )
    for name, entry in results.items():
        if not all(isinstance(result, CoefficientResults) for result in _fits_of(entry)):
            raise OptionError(f"{name!r} has no coefficients. Use compare() for its predictions.")
    fits = [result for entry in results.values() for result in _fits_of(entry)]
    if exp and len({result.ratio_name for result in fits}) > 1:
        raise OptionError("exp=True would put different kinds of ratio in one table.")
    if exp and fits[0].ratio_name is None:
        raise OptionError("exp=True gives ratios only under a logit or log link.")
    if exp and se:
        raise OptionError("se=True is for coefficients. A ratio is shown with its limits.")
    texts = fits[0].model.labels
    for result in fits[1:]:
        texts = result.model.labels.updated(texts.texts)
    sizes = whole_number("digits", digits, 0), whole_number("min_count", min_count, 0)
    return CoefficientComparison(texts.updated(labels), dict(results), exp, se, *sizes)
