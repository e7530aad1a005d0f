"""Two-valued columns: which value is the event, and which rows a flag selects."""

import re
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import caller, counted, listing
from twophase.data.columns import Coded, label_key, match_levels, plain, read_levels
from twophase.data.frames import aligned, no_such_column

_EVENT_OF = {0: 1, "no": "yes", "n": "y", "control": "case", "negative": "positive"}
_METHOD_CALL = re.compile(r"(?<![\w.@\])])(\w+|`[^`]*`|\([^()]*\))(\.\w+\([^()]*\))+")


def _evident_event(levels: tuple[Any, ...]) -> int | None:
    """The position of the level that plainly means yes; -1 if all mean no; None if unclear."""
    words = [label_key(str(level).strip().casefold()) for level in levels]
    for absent, present in _EVENT_OF.items():
        if set(words) <= {absent, present}:
            return words.index(present) if present in words else -1
    return None


def encode_event(outcome: Coded, name: str, event: Any = None) -> tuple[Array, Any]:
    """The outcome as 0, 1 and NaN, and the label of the event."""
    levels = outcome.levels
    if len(levels) > 2:
        raise ValueError(
            f"The outcome {name!r} must have two values, but has {listing(levels)}. Recode it, "
            "with NaN for unknown. For counts or measurements, fit a GLM with family=."
        )
    position = _evident_event(levels) if event is None else match_levels([event], levels)[0]
    if position is None:
        raise ValueError(
            f"The outcome {name!r} has the values {listing(levels)}. Say which one is the event, "
            f"as in event={levels[-1]!r}."
        )
    if event is not None and position < 0:
        raise ValueError(f"event={event!r} is not a value of {name!r}: {listing(levels)}.")
    values = np.append(np.arange(len(levels)) == position, np.nan)
    return values[outcome.codes], levels[position] if position >= 0 else None


def require_both_classes(y: Array, name: str) -> None:
    cases = int(y.sum())
    if cases in (0, len(y)):
        raise ValueError(
            f"The outcome {name!r} has {counted(cases, 'case')} and "
            f"{counted(len(y) - cases, 'control')} in the rows used. Both are needed: check the "
            "subset, the missing values and event=."
        )


def read_flag(flag: Any, frame: pd.DataFrame) -> tuple[Array, Array]:
    """Which rows a column name, expression or array selects, and where that is unknown."""
    name = flag if isinstance(flag, str) else getattr(flag, "name", None) or "subset"
    if isinstance(flag, str) and flag not in frame.columns:
        values = _evaluate(flag, frame)
        if not isinstance(values, pd.Series):
            raise ValueError(f"subset={flag!r} must give one value a row. Compare with ==.")
        undecided = _depends_on_missing(flag, frame, values)
    else:
        values, undecided = aligned(flag, frame, name), np.zeros(len(frame), dtype=bool)
    if values.dtype == bool:
        return values.to_numpy() & ~undecided, undecided
    coded = read_levels(values, name)
    position = _evident_event(coded.levels)
    if position is None:
        raise ValueError(
            f"The flag {name!r} must be True/False, 1/0 or yes/no, but holds "
            f"{listing(coded.levels)}. Pass a comparison, as in "
            f'subset="{name} == {coded.levels[-1]!r}".'
        )
    undecided |= coded.codes < 0
    return (coded.codes == position) & ~undecided, undecided


def _evaluate(expression: str, frame: pd.DataFrame) -> Any:
    scope = caller()[0]
    try:
        return frame.eval(
            expression, engine="python", local_dict=scope.f_locals, global_dict=scope.f_globals
        )
    except NameError as error:
        names = re.findall(r"'(.*?)'", str(error))
        raise no_such_column(names[0] if names else expression, frame.columns) from None
    except (SyntaxError, TypeError, ValueError) as error:
        raise ValueError(
            f"subset={expression!r} is neither a column nor a condition that pandas can evaluate "
            f"({error}). Write it as for DataFrame.query, with `backticks` around odd names."
        ) from None


def _depends_on_missing(expression: str, frame: pd.DataFrame, values: pd.Series) -> Array:
    """Rows where filling in a missing value changes the answer; pandas calls NaN > 1 False."""
    undecided = np.zeros(len(frame), dtype=bool)
    used = [c for c in frame.columns if re.search(rf"(?<!\w){re.escape(c)}(?!\w)", expression)]
    answer = values.fillna(False).to_numpy(dtype=object)
    for name in used:
        if frame[name].dtype.kind in "OU":  # a comparison would silently miss "Yes" beside "yes"
            read_levels(frame[name], name)
        asks_for_missing = rf"{re.escape(name)}`?\.(isna|notna|isnull|notnull)\("
        gaps = np.flatnonzero(frame[name].isna())
        if not len(gaps) or re.search(asks_for_missing, expression):
            continue
        condition = _with_summaries_written_out(expression, frame)
        # An @array, or a method such as rank(), needs all the rows.
        rows = np.arange(len(frame)) if re.search(r"@|\w\(", condition) else gaps
        part, is_gap = frame[used].iloc[rows], np.isin(rows, gaps)
        seen = frame[name].dropna().drop_duplicates().sort_values()
        for value in seen.iloc[np.linspace(0, len(seen) - 1, min(len(seen), 25)).astype(int)]:
            filled = _evaluate(condition, part.fillna({name: value}))[is_gap]
            undecided[gaps] |= filled.fillna(False).to_numpy(dtype=object) != answer[gaps]
    return undecided


def _with_summaries_written_out(expression: str, frame: pd.DataFrame) -> str:
    """With a number for m.median(), so that filling in m does not move the median."""

    def written_out(call: re.Match[str]) -> str:
        value = _evaluate(call[0], frame)
        is_summary = pd.api.types.is_number(value) and np.isfinite(value)
        return f"({plain(value)!r})" if is_summary else call[0]

    return _METHOD_CALL.sub(written_out, expression)
