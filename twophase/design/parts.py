"""What a design holds, for the layers above it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.binary import read_flag
from twophase.data.columns import Columns
from twophase.data.frames import aligned, column_of
from twophase.design.balance import Balance
from twophase.design.domain import Domain
from twophase.design.intervals import Intervals
from twophase.design.losses import select
from twophase.design.schemes.clusters import clusters_of
from twophase.design.schemes.scheme import Scheme
from twophase.design.strata import Strata
from twophase.display.labels import Labels
from twophase.formula.expression import Expression
from twophase.limits import MAX_EXPANDED_ROWS


@dataclass(frozen=True)
class Cohort:
    """All phase-one rows, which of them were sampled, each one's cell, and what it stands for."""

    frame: pd.DataFrame
    rows: Array
    cells: Array
    weights: Array | float = 1.0
    counts: Array | None = None  # of the people in each row, if they are grouped

    @property
    def masses(self) -> Array:
        return self.weights * (np.ones(len(self.frame)) if self.counts is None else self.counts)


class NestedSets(NamedTuple):
    """The outcome that controls were drawn for; and each member's cohort row, set and role."""

    outcome: tuple[str, ...]
    rows: Array
    sets: Array
    is_case: Array


@dataclass(frozen=True)
class DesignParts:
    """A design's parts. Nothing may change them.

    Attributes
    ----------
    sizes : array
        Each cell's size in phase one or in the population; NaN if unknown.
    drawn_on : tuple of Expression, or None
        What selection depended on; None if the user has not said.
    has_totals : bool
        Whether the weights count people, and are not merely relative.
    events : tuple
        Pairs of an outcome and the label that the user gave for its cases.
    cautions : tuple of str
        Signs that the design is wrong, which every summary repeats.
    is_checked, is_random : bool
        Whether a contradiction by the cohort is an error; whether we drew the sample ourselves.
    outcome, sets : str or None
        The columns of a case-control sample that stands for no population, and of its matched sets.
    intervals : Intervals or None
        If people have several rows. `data` then has the last of each.
    unreachable : str
        Why the weights stand for only part of the cohort, if they do.
    table_rows : tuple or None
        If these parts were expanded: the grouped ones, and each person's row there.
    """

    kind: str
    data: pd.DataFrame
    strata: Strata
    scheme: Scheme
    sizes: Array
    drawn_on: tuple[Expression, ...] | None
    cohort: Cohort | None = None
    has_phase_one: bool = False
    has_totals: bool = True
    facts: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    calibration: str = ""
    id_column: str | None = None
    events: tuple[tuple[str, Any], ...] = ()
    balance: Balance | None = None
    cautions: tuple[str, ...] = ()
    is_checked: bool = True
    is_random: bool = False
    outcome: str | None = None
    sets: str | None = None
    intervals: Intervals | None = None
    nested: NestedSets | None = None
    unreachable: str = ""
    labels: Labels = Labels()  # noqa: RUF009
    table_rows: "tuple[DesignParts, Array] | None" = None

    @property
    def people(self) -> int:
        return int(self.scheme.counts.sum())

    @property
    def has_population(self) -> bool:
        return self.outcome is None

    def require_population(self, what: str) -> None:
        if message := self.lacks_population(what):
            raise ValueError(message)

    def lacks_population(self, what: str) -> str:
        """Why the design cannot give this, if it cannot."""
        if self.unreachable:
            return f"{what} would be biased: {self.unreachable}"
        if self.sets is not None:
            return (
                f"{what} needs a population, which matched sets do not give. They give odds "
                "ratios, by fit() with its default method."
            )
        if not self.has_population:
            return (
                f"{what} needs the prevalence of {self.outcome!r}, and this design has none. Pass "
                "prevalence= to CaseControlDesign. Odds ratios, by the default method, need none."
            )
        return ""

    def is_of_one_outcome(self, domain: Domain) -> bool:
        """Whether a design without a population is asked about its cases, or its controls."""
        return self.outcome is not None and self.data[self.outcome].iloc[domain.rows].nunique() == 1

    @cached_property
    def expanded(self) -> "DesignParts":
        """With a row for each sampled person, for the methods that draw or rank rows."""
        if self.people == len(self.data):
            return self
        if self.people > MAX_EXPANDED_ROWS:
            raise ValueError(
                f"This needs a row for each of the {self.people:,} sampled people, and the limit "
                f"is {MAX_EXPANDED_ROWS:,}. Regressions and means work on grouped rows of any size."
            )
        rows = np.repeat(np.arange(len(self.data)), self.scheme.counts.astype(np.intp))
        scheme = replace(self.scheme, phase_two=self.scheme.phase_two.expanded(rows))
        cohort = replace(self.cohort, rows=self.cohort.rows[rows]) if self.cohort else None
        data = self.data.take(rows)
        return replace(self, data=data, scheme=scheme, cohort=cohort, table_rows=(self, rows))

    @cached_property
    def without_counts(self) -> pd.DataFrame:
        """The data, less any column that only counts the people in a grouped row."""
        grouped = self.table_rows[0] if self.table_rows else self
        if grouped.people == len(grouped.data):
            return self.data
        counts, columns = grouped.scheme.counts, grouped.data.select_dtypes("number").items()
        return self.data.drop(
            columns=[
                n for n, v in columns if np.array_equal(v.to_numpy(float, na_value=np.nan), counts)
            ]
        )

    @property
    def drawn_on_columns(self) -> set[str]:
        variables = self.drawn_on or self.strata.variables
        return {name for variable in variables for name in variable.columns}

    def event_of(self, outcome: Any, given: Any) -> Any:
        """The label of a case: the one given, or else the one that the design was given."""
        return dict(self.events).get(outcome) if given is None else given

    def cohort_with(self, names: Iterable[str]) -> Cohort:
        """The cohort, to read these columns. A large one is not copied, so it may have changed."""
        assert self.cohort
        for name in names:
            now = column_of(self.cohort.frame, name).iloc[self.cohort.rows]
            if now.dtype == self.data[name].dtype and not now.equals(self.data[name]):
                raise ValueError(
                    f"The array behind {name!r} has changed since the design was built. Build it "
                    "again, from frame.copy()."
                )
        return self.cohort

    @property
    def description(self) -> str:
        """The design in a line."""
        text = f"{self.kind}, {self.people:,} sampled"
        if self.has_phase_one:
            text += f" of {self.sizes.sum():,.0f}"
        if clusters := clusters_of(self.scheme):
            text += f" in {len(clusters.stratum_of):,} clusters"
        if len(self.strata.variables) > (0 if self.has_population else 1):
            text += f", in {len(self.strata):,} strata of {' + '.join(self.strata.names)}"
        return text + (f"; calibrated by {self.calibration}" if self.calibration else "")

    def values(self, values: Any, what: str) -> pd.Series:
        """A column name, Series or array, for the phase-two rows or for the whole cohort."""
        cohort = self.cohort
        if self.table_rows and np.shape(values) != (len(self.data),):
            return self.table_rows[0].values(values, what).iloc[self.table_rows[1]]
        if cohort and not isinstance(values, str) and np.shape(values) == (len(cohort.frame),):
            return aligned(values, cohort.frame, what).iloc[cohort.rows]
        return aligned(values, self.data, what)

    def subgroup(self, subset: Any) -> tuple[Array, Array] | None:
        if subset is None:
            return None
        flag = subset if isinstance(subset, str) else self.values(subset, "subset")
        return read_flag(flag, self.data)

    def select(
        self,
        columns: Columns,
        subset: Any = None,
        missing: str = "drop",
        outcome: str | None = None,
    ) -> Domain:
        """The complete rows of a subgroup, with one row for each person.

        Lost rows are made up for within the `outcome`, which is one of the columns.
        """
        self.refuse_changing(columns)
        return select(
            self.scheme,
            self.strata,
            self.without_counts,
            columns,
            self.subgroup(subset),
            missing,
            outcome,
            self.has_population,
        )

    def refuse_changing(self, columns: Iterable[str]) -> None:
        changing = set(self.intervals.changing if self.intervals else ()) - self.drawn_on_columns
        if names := [name for name in columns if name in changing]:
            raise ValueError(
                f"{listing(names)} changes over a person's intervals, so it suits only a model of "
                "Surv(entry, exit, status). For other analyses, keep one row for each person."
            )
