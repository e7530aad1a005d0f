"""What a design holds, for the layers above it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.data.binary import read_flag
from twophase.data.columns import Columns
from twophase.data.frames import aligned
from twophase.design.domain import Domain, select
from twophase.design.schemes.scheme import Scheme
from twophase.design.strata import Strata
from twophase.formula.expression import Expression


@dataclass(frozen=True)
class Cohort:
    """All phase-one rows, which of them were sampled, and what each stands for."""

    frame: pd.DataFrame
    rows: Array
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
