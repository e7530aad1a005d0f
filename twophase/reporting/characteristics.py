"""The "Table 1" of a paper: counted in the cohort where it can be, and otherwise weighted."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array, ratio
from twophase.checks import OptionError, listing, lists_options, whole_number
from twophase.data.columns import Coded, Column, as_numbers, code, in_levels, take
from twophase.design.base import Design, parts_of
from twophase.design.groups import read_groups
from twophase.design.known import phase_one_columns
from twophase.design.parts import DesignParts
from twophase.design.schemes.stratified import reweight_for_losses
from twophase.display.labels import Labelled
from twophase.display.summary import Summary
from twophase.display.suppression import HIDDEN, hidden_cells, hidden_rows, suppression_note
from twophase.formula.encoder import checked_factor, population_values
from twophase.formula.expression import Expression
from twophase.formula.formula import Formula, complete_rows
from twophase.formula.population import weighted_quantile


class _Line(NamedTuple):
    """`name` is None for a line about the columns themselves."""

    name: str | None
    level: Any
    suffix: str
    cells: list[str]
    difference: float = np.nan


@dataclass(frozen=True)
class _People:
    """The sample or the cohort. `members` has a row for everyone, and then for each group."""

    frame: pd.DataFrame
    counts: Array
    weights: Array
    members: Array
    least: int
    cells: Array | None = None  # within which gaps are made up for

    def masses(self, known: Array) -> Array:
        """Each column's, for the rows that have a value."""
        masses = self.members * self.weights * self.counts
        if self.cells is None:
            return masses[:, known]
        return np.array(
            [reweight_for_losses(m, self.cells, known, self.cells.max() + 1) for m in masses]
        )

    def protected(self, lines: list[_Line], people: Array) -> list[_Line]:
        """`people` counts those behind each cell. Small groups are hidden in every line."""
        width, sizes = len(self.members), self.members[1:] @ self.counts
        hidden = hidden_cells(people[:, 1:] if width > 1 else people, self.least)[:, :width]
        hidden[:, 1:] |= hidden_rows(sizes, self.least)
        return [
            line._replace(cells=np.where(row, HIDDEN, line.cells).tolist(), difference=np.nan)
            if row.any()
            else line
            for line, row in zip(lines, hidden, strict=True)
        ]


def _difference(means: Array, variances: Array) -> float:
    """The largest standardised difference between two groups."""
    pairs = itertools.combinations(np.flatnonzero(~np.isnan(means)).tolist(), 2)
    gaps = (
        abs(means[a] - means[b]) / np.sqrt((variances[a] + variances[b]) / 2)
        for a, b in pairs
        if variances[a] + variances[b] > 0
    )
    return max(gaps, default=np.nan)


def _level_lines(
    name: str, values: Coded, masses: Array, counts: Array, groups: slice
) -> tuple[list[_Line], Array]:
    totals, people = (
        np.array([np.bincount(values.codes, row, len(values.levels)) for row in each]).T
        for each in (masses, counts)
    )
    shares = np.where(totals.any(axis=0), ratio(totals, totals.sum(axis=0)), np.nan)
    lines = []
    for level, numbers, own in zip(values.levels, people, shares, strict=True):
        cells = [
            "" if np.isnan(share) else f"{n:,.0f} ({share:.1%})"
            for n, share in zip(numbers, own, strict=True)
        ]
        lines.append(
            _Line(name, level, "", cells, _difference(own[groups], (own * (1 - own))[groups]))
        )
    return lines, people


def _number_line(name: str, values: Array, masses: Array, groups: slice, is_median: bool) -> _Line:
    with np.errstate(invalid="ignore"):
        means = masses @ values / masses.sum(axis=1)
        variances = np.sum(masses * (values - means[:, None]) ** 2, axis=1) / masses.sum(axis=1)
    quartiles = np.array(
        [
            weighted_quantile(values[m > 0], m[m > 0], [0.5, 0.25, 0.75])
            if is_median and m.any()
            else [np.nan] * 3
            for m in masses
        ]
    )
    spread = (is_median and np.ptp(quartiles[0])) or np.sqrt(variances[0]) or 1
    digits = int(np.clip(np.ceil(1.3 - np.log10(spread)), 0, 10))
    if is_median:
        digits = 0 if (values == values.round()).all() else digits
        cells = [f"{q:,.{digits}f} ({a:,.{digits}f} to {b:,.{digits}f})" for q, a, b in quartiles]
    else:
        cells = [
            f"{m:,.{digits}f} ({s:,.{digits}f})"
            for m, s in zip(means, np.sqrt(variances), strict=True)
        ]
    cells = [cell if own.any() else "" for cell, own in zip(cells, masses, strict=True)]
    suffix = ", median (IQR)" if is_median else ", mean (SD)"
    return _Line(name, None, suffix, cells, _difference(means[groups], variances[groups]))


def _lines(
    formula: Formula, expression: Expression, people: _People, groups: slice, is_median: bool
) -> list[_Line]:
    """`groups` picks the columns between which differences are taken."""
    columns, name = formula.read(people.frame, expression.columns), expression.name
    known, counts = complete_rows(columns, len(people.frame)), people.members * people.counts
    if not known.any():
        raise ValueError(f"{name!r} is missing in every row. Leave it out.")
    masses, columns = people.masses(known), take(columns, known)
    formula.weigh(
        columns, masses[0] / people.counts[known], people.counts[known], [expression.code]
    )
    values: Column = population_values(formula, expression, columns)
    if isinstance(values, Coded) or len(pd.unique(values)) <= 2:
        lines, behind = _level_lines(
            name, checked_factor(code(values), name), masses, counts[:, known], groups
        )
    else:
        lines, behind = (
            [_number_line(name, as_numbers(values, name), masses, groups, is_median)],
            (counts @ known)[None],
        )
    lines = people.protected(lines, behind)
    if not known.all():
        missing = counts @ ~known
        cells = [
            f"{n:,.0f}" if size else "" for n, size in zip(missing, counts.sum(axis=1), strict=True)
        ]
        lines += people.protected([_Line(name, None, ": rows missing", cells)], missing[None])
    return lines


@dataclass(frozen=True, repr=False, eq=False)
class Characteristics(Labelled):
    """The result of `table_one`."""

    title: str
    by: str | None
    levels: list[Any]
    lines: list[_Line]
    estimated: list[str]
    notes: list[str]
    has_all: bool
    least: int

    def _heading(self, level: Any) -> str:
        if self.by is None:
            return str(level)
        if level is None:
            return f"{self.labels.of(self.by)} missing"
        return self.labels.texts.get((self.by, level), f"{self.labels.of(self.by)} = {level}")

    def _name(self, line: _Line) -> str:
        if line.name is None:
            return line.suffix
        if line.level is None:
            return self.labels.of(line.name) + line.suffix
        return self.labels.of_level(line.name, line.level)

    def summary(self) -> Summary:
        """The table with its notes."""
        headings, notes = ["All", *map(self._heading, self.levels)], list(self.notes)
        table = pd.DataFrame(
            [line.cells for line in self.lines], list(map(self._name, self.lines)), headings
        )
        if self.estimated:
            names = listing(map(self.labels.of, self.estimated), 30, quote=False, separator=", ")
            notes.append(
                f"Estimated from the sample: {names}. There, counts are of sampled people, and "
                "percentages, means and medians are weighted to the population."
            )
        if (table == HIDDEN).any(axis=None):
            notes.append(suppression_note(self.least))
        if not np.isnan(differences := [line.difference for line in self.lines]).all():
            table["SMD"] = ["" if np.isnan(each) else f"{each:.2f}" for each in differences]
            which = "the" if len(self.levels) == 2 else "the largest"
            notes.append(f"SMD is {which} standardised difference between two groups.")
        return Summary(
            self.title, table if self.has_all else table.drop(columns="All"), notes=notes
        )


def _members(groups: Coded | None, size: int, has_missing: bool) -> Array:
    codes = [] if groups is None else [*range(len(groups.levels)), *([-1] if has_missing else [])]
    return np.array([np.ones(size, dtype=bool), *(groups.codes == j for j in codes if groups)])


def _sources(
    parts: DesignParts, by: str | None, sampled: bool, least: int
) -> tuple[_People, _People | None, list[Any]]:
    """The sample; the cohort, if its groups are known; and the groups' levels."""
    cohort, size = parts.cohort, len(parts.data)
    of_sample = of_cohort = None
    if sampled:
        if cohort is None or by is not None:
            raise OptionError("sampled=True needs a design that holds the cohort, and no by=.")
        is_outside = ~np.isin(np.arange(len(cohort.frame)), cohort.rows)
        of_cohort = Coded(1 * is_outside, ("Sampled", "Not sampled"))
        of_sample = of_cohort[cohort.rows]
    elif by is not None:
        of_sample = read_groups(parts.data, by)
        if cohort and phase_one_columns(parts, [by]):
            of_cohort = read_groups(parts.cohort_with([by]).frame, by)
            of_sample = in_levels(of_sample, of_cohort.levels)
        else:
            cohort = None
    widest = of_cohort or of_sample
    has_missing = bool(widest and (widest.codes < 0).any())
    levels = [*(widest.levels if widest else ()), *([None] if has_missing else [])]
    scheme, members = parts.scheme, _members(of_sample, size, has_missing)
    sample = _People(parts.data, scheme.counts, scheme.weights, members, least, scheme.cells)
    if cohort is None:
        return sample, None, levels
    size = len(cohort.frame)
    counts = np.ones(size) if cohort.counts is None else cohort.counts
    weights, members = np.broadcast_to(cohort.weights, size), _members(of_cohort, size, has_missing)
    return sample, _People(cohort.frame, counts, weights, members, least), levels


def _size_lines(sample: _People, cohort: _People | None, has_population: bool) -> list[_Line]:
    def counted(text: str, people: _People) -> list[_Line]:
        sizes = people.members @ people.counts
        return people.protected(
            [_Line(None, None, text, [f"{n:,.0f}" for n in sizes])], sizes[None]
        )

    lines = [
        *(counted("In the cohort", cohort) if cohort else ()),
        *counted("Sampled rows", sample),
    ]
    if has_population and (cohort is None or np.ptp(cohort.weights)):
        people = cohort or sample
        masses = people.members @ (people.weights * people.counts)
        line = _Line(
            None, None, "Share of the population", [f"{m / masses[0]:.1%}" for m in masses]
        )
        lines += people.protected([line], (people.members @ people.counts)[None])
    return lines


@lists_options
def table_one(
    design: Design,
    variables: str | Sequence[str],
    *,
    by: str | None = None,
    sampled: bool = False,
    median: bool | str | Sequence[str] = False,
    labels: Mapping[Any, str] | None = None,
    min_count: int = 5,
) -> Characteristics:
    """Describe the population: n (%), mean (SD) or median (IQR), gaps and standardised differences.

    What is known for the whole cohort is counted there. The rest is estimated from the sample, and
    a note names it.

    Parameters
    ----------
    design : Design
    variables : str or list of str
        Such as ``"~ age + C(stage)"``. A number with two values is shown as a factor.
    by : str, optional
        A column whose levels get a column each, usually the outcome.
    sampled : bool
        In place of `by`, set the sampled beside the unsampled.
    median : bool, str or list of str
        The numbers to show by median and quartiles; True for all.
    labels : dict, optional
        As in `Design.with_labels`, and in addition to the design's.
    min_count : int
        Cells of fewer people are hidden, and so are enough others to protect them.

    Returns
    -------
    Table
        With `to_frame` and the exports.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> table = tp.table_one(d, "~ C(stage) + histology", by="relapse").to_frame()
    >>> table.loc[["stage: 1", "histology: unfavorable"], "All"].tolist()
    ['1,596 (39.0%)', '391 (11.6%)']
    """
    parts, least = parts_of(design), whole_number("min_count", min_count, 0)
    if by != parts.outcome:
        parts.require_population(f"A table that is not by={parts.outcome!r}")
    formula = Formula.one_sided(variables, parts.data.columns)
    names = [each.name for each in formula.factors.values()]
    medians = (
        (names if median else [])
        if isinstance(median, bool)
        else [median]
        if isinstance(median, str)
        else list(median)
    )
    if unknown := [name for name in medians if name not in names]:
        raise OptionError(
            f"median= names {listing(unknown)}, which is not among {listing(names, 20)}."
        )
    sample, cohort, levels = _sources(parts, by, sampled, least)
    known = set(phase_one_columns(parts, formula.columns) if cohort else ())
    parts.refuse_changing(formula.columns)
    groups = slice(1, 1 + sum(level is not None for level in levels))
    lines, estimated = _size_lines(sample, cohort, parts.has_population), []
    for expression in formula.factors.values():
        is_counted = cohort is not None and known.issuperset(expression.columns)
        people = cohort if cohort and is_counted else sample
        if is_counted:
            parts.cohort_with(expression.columns)
        own = _lines(formula, expression, people, groups, expression.name in medians)
        if sampled and not is_counted:  # the sampled as they are, beside the cohort's estimate
            plain = _lines(
                formula,
                expression,
                replace(sample, weights=1 + 0 * sample.weights, cells=None),
                groups,
                expression.name in medians,
            )
            own = [
                a._replace(cells=[a.cells[0], *b.cells[1:]])
                for a, b in zip(own, plain, strict=True)
            ]
        lines += own
        estimated += [] if is_counted or not parts.has_population else [expression.name]
    notes = list(parts.cautions)
    if cohort and np.ptp(cohort.weights):
        notes.append("Percentages, means and medians are weighted to the population.")
    title = f"Characteristics of the {'population' if parts.has_population else 'sample'}"
    return Characteristics(
        parts.labels.updated(labels),
        title,
        by,
        levels,
        lines,
        estimated,
        notes,
        parts.has_population,
        least,
    )
