"""A cohort divided into strata, ready to be sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, rows_by_group
from twophase.data.frames import study_frame
from twophase.design.base import Design, parts_of
from twophase.design.schemes.scheme import PhaseOne
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import Strata, stratify


@dataclass(frozen=True)
class SamplingFrame:
    rows: pd.DataFrame
    strata: Strata
    cells: Array
    taken: Array  # rows that earlier waves sampled

    @classmethod
    def of(
        cls, cohort: Any, strata: str | Sequence[str], previous: Design | None = None
    ) -> "SamplingFrame":
        rows = study_frame(cohort, "cohort", is_cohort=True)
        if previous is None:
            return cls(rows, *stratify(rows, strata), np.arange(0))
        parts = parts_of(previous)
        is_plain = isinstance(parts.scheme.phase_two, StratifiedDraw) and parts.has_totals
        is_plain = (
            is_plain
            and parts.people == len(parts.data)
            and type(parts.scheme.phase_one) is PhaseOne
        )
        if not (parts.cohort and is_plain and _is_same_cohort(parts.cohort.frame, rows)):
            raise ValueError(
                "previous= must be a plain, uncalibrated two-phase design from this cohort, with "
                "its rows in the same order."
            )
        for name, earlier in parts.cohort.frame.items():  # it holds what has been joined since
            if name not in rows or rows[name].count() < earlier.count():
                rows[name] = earlier.array
        frame = cls(rows, *stratify(rows, strata), parts.cohort.rows)
        if pd.Series(parts.scheme.cells).groupby(frame.cells[frame.taken]).nunique().max() > 1:
            raise ValueError(
                "A later wave's strata must be those of the earlier one, or finer. Keep "
                f"{' + '.join(parts.strata.names)} among them."
            )
        return frame

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.cells)

    @property
    def taken_counts(self) -> Array:
        return np.bincount(self.cells[self.taken], minlength=len(self.strata))

    @cached_property
    def members(self) -> list[Array]:
        return rows_by_group(self.cells, len(self.strata))


def _is_same_cohort(before: pd.DataFrame, now: pd.DataFrame) -> bool:
    if not before.index.equals(now.index):
        return False
    complete = [name for name in now.columns if name in before and before[name].notna().all()]
    return before[complete].equals(now[complete])
