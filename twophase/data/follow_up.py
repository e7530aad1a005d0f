"""Times to an event, checked."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, listing
from twophase.data.binary import encode_event
from twophase.data.columns import Coded, label_key, match_levels

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True)
class FollowUp:
    """A row is at risk after `entry`, up to and at `exit`, within its `baseline` stratum."""

    entry: Array | None
    exit: Array
    status: Array
    baseline: Array

    def __getitem__(self, rows: Any) -> "FollowUp":
        entry = None if self.entry is None else self.entry[rows]
        return FollowUp(entry, self.exit[rows], self.status[rows], self.baseline[rows])

    @property
    def has_competing(self) -> bool:
        return bool((self.status == COMPETING).any())

    def horizon(self, time: Any) -> float:
        """A time by which a risk can be estimated."""
        return checked_time(time, float(self.exit.max()))


def checked_time(time: Any, last: float) -> float:
    if not isinstance(time, numbers.Real) or not float(time) > 0:
        raise OptionError(
            f"Pass time=, the positive time by which the risk is wanted, not {time!r}."
        )
    if float(time) > last * (1 + 1e-9):
        raise OptionError(
            f"time={time:g} is past all follow-up, which ends at {last:g}. Check its unit."
        )
    return float(time) * (1 + 1e-9)  # so that an event at that very time counts, after rounding


def read_status(values: Coded, name: str, event: Any) -> tuple[Array, Any]:
    """With more than two values, 0 is censoring and the rest are causes."""
    if len(values.levels) <= 2:
        is_event, label = encode_event(values, name, event)
        return is_event.astype(np.intp), label
    keys, position = (
        [label_key(level) for level in values.levels],
        match_levels([event], values.levels)[0],
    )
    if 0 not in keys or event is None or position < 0 or keys[position] == 0:
        raise ValueError(
            f"{name!r} has the values {listing(values.levels)}. For competing events, code "
            "censoring as 0 and name the cause with event=. Set any code for unknown to NaN."
        )
    statuses = np.where(np.array([key == 0 for key in keys]), CENSORED, COMPETING)
    statuses[position] = EVENT
    return statuses[values.codes], values.levels[position]


def rounded_times(times: list[Array]) -> list[Array]:
    """So that 0.3 - 0.1 stays tied with 0.2."""
    largest = max(float(np.abs(values).max()) for values in times)
    digits = 10 - int(np.ceil(np.log10(largest or 1)))
    return [np.round(values, digits) for values in times]


def checked_follow_up(times: dict[str, Array], status: Array, index: pd.Index) -> FollowUp:
    """From the exit, or the entry and the exit."""
    *entry, exit = rounded_times(list(times.values()))
    names = list(times)
    if not entry and (wrong := exit < 0).any():
        raise ValueError(
            f"{names[0]!r} is negative in the rows {listing(index[wrong], 3)}. Correct them."
        )
    if entry and (wrong := (exit < entry[0]) | ((exit == entry[0]) & (status > 0))).any():
        raise ValueError(
            f"The exit {names[1]!r} is not after the entry {names[0]!r} in the rows "
            f"{listing(index[wrong], 3)}. Correct them; give an event at entry half a day."
        )
    return FollowUp(entry[0] if entry else None, exit, status, np.zeros(len(exit), dtype=np.intp))
