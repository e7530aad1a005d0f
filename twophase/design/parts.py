"""What a design holds, for the layers above it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.data.binary import read_flag
from twophase.data.columns import Columns
from twophase.data.frames import aligned, column_of
from twophase.design.balance import Balance
from twophase.design.domain import Domain, select
from twophase.design.schemes.scheme import Scheme
from twophase.design.strata import Strata
from twophase.formula.expression import Expression


@dataclass(frozen=True)
class Cohort:
    """All phase-one rows, which of them were sampled, each one's cell, and what it stands for."""

    frame: pd.DataFrame
    rows: Array
    cells: Array
    weights: Array | float = 1.0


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

    @property
    def drawn_on_columns(self) -> set[str]:
        return {name for variable in self.drawn_on or () for name in variable.columns}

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
        text = f"{self.kind}, {len(self.data):,} sampled"
        if self.has_phase_one:
            text += f" of {self.sizes.sum():,.0f}"
        if self.strata.variables:
            text += f", in {len(self.strata):,} strata of {' + '.join(self.strata.names)}"
        return text + (f"; calibrated by {self.calibration}" if self.calibration else "")

    def values(self, values: Any, what: str) -> pd.Series:
        """A column name, Series or array, for the phase-two rows or for the whole cohort."""
        cohort = self.cohort
        if cohort and not isinstance(values, str) and np.shape(values) == (len(cohort.frame),):
            return aligned(values, cohort.frame, what).iloc[cohort.rows]
        return aligned(values, self.data, what)

    def subgroup(self, subset: Any) -> tuple[Array, Array] | None:
        if subset is None:
            return None
        flag = subset if isinstance(subset, str) else self.values(subset, "subset")
        return read_flag(flag, self.data)

    def select(self, columns: Columns, subset: Any = None, missing: str = "drop") -> Domain:
        return select(self.scheme, self.strata, columns, self.subgroup(subset), missing)
