"""Which of a cohort's columns are really known outside the sample.

A placeholder there, such as the 0 that ``(marker > 1) * 1`` gives for NaN, would bias whatever
reads it. Doubting a sound column costs only precision, so any sign of one is enough.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.binary import read_flag
from twophase.design.balance import FALSE_ALARMS, FROM_SAMPLING
from twophase.design.parts import DesignParts
from twophase.design.strata import separates

_DOUBTED = 0.01  # at most this share of analyses doubt a sound column


def phase_one_columns(
    parts: DesignParts, names: Iterable[str], vouched_for: Sequence[str] = ()
) -> list[str]:
    """Those of the columns whose values outside the sample can be trusted.

    A column that the user has `vouched_for` is not doubted for having a copy.
    """
    if parts.cohort is None or parts.balance is None:
        return []
    frame, drawn_on = parts.cohort.frame, parts.drawn_on_columns
    names = [name for name in names if name in frame.columns]
    if not len(parts.balance.unsampled):
        return names
    findings, level = parts.balance.findings, _DOUBTED / max(len(names), 1)
    open_to_doubt = [name for name in names if name not in drawn_on]
    sound = [
        name
        for name in open_to_doubt
        if (name not in findings or findings[name].own_pvalue > level)
        and not _is_blank_outside(parts, name)
    ]
    copies = _copies_outside(parts, [name for name in sound if name not in vouched_for])
    trusted = drawn_on | (set(sound) - copies)
    return [name for name in names if name in trusted]


def has_phase_two_column(parts: DesignParts, names: Sequence[str]) -> bool:
    """Whether one is clearly not known outside the sample. Some rare one is often just doubted."""
    if parts.cohort is None or parts.balance is None or not len(parts.balance.unsampled):
        return False
    findings, drawn_on = parts.balance.findings, parts.drawn_on_columns
    return any(
        findings[name].own_pvalue * len(names) < FALSE_ALARMS
        if name in findings
        else name not in drawn_on and not phase_one_columns(parts, [name])
        for name in names
    )


def _numbers(parts: DesignParts, name: str, rows: Array) -> Array:
    """A column's own, or one for each of its levels; NaN where it is missing."""
    assert parts.cohort
    values = parts.cohort.frame[name].values.take(rows)
    if values.dtype.kind in "biuf":
        return (
            values * 1.0
            if isinstance(values, np.ndarray)
            else values.to_numpy(float, na_value=np.nan)
        )
    try:
        codes = pd.factorize(values)[0]
    except (TypeError, NotImplementedError):  # lists and the like, which no formula can read
        codes = pd.factorize(pd.Series(values).astype(str).where(~pd.isna(values)))[0]
    return np.where(codes < 0, np.nan, codes)


def _probed(parts: DesignParts) -> tuple[Array, int]:
    """Some unsampled rows and then some sampled ones, and how many the first are."""
    assert parts.balance
    outside, inside = parts.balance.unsampled, parts.balance.rows
    return np.r_[outside, inside[:: len(inside) // 2000 + 1]], len(outside)


def _is_blank_outside(parts: DesignParts, name: str) -> bool:
    """Missing there, or with one value a stratum although the sample shows more."""
    assert parts.cohort
    rows, outside = _probed(parts)
    values, cells = _numbers(parts, name, rows), parts.cohort.cells[rows]
    is_filled = np.isfinite(values)
    if is_filled[:outside].mean() < 0.1:
        return True
    is_outside = is_filled & (np.arange(len(rows)) < outside)
    return separates(cells[is_outside], values[is_outside]) and not separates(
        cells[is_filled], values[is_filled]
    )


def _alike(parts: DesignParts, names: Iterable[str], rows: Array) -> list[list[str]]:
    """In groups that on these rows differ only by their labels, or by a rising function."""
    groups: dict[bytes, list[str]] = {}
    for name in names:
        values = _numbers(parts, name, rows)
        levels, distinct = pd.factorize(values)
        pattern = levels if len(distinct) <= 20 else np.argsort(values, kind="stable")
        groups.setdefault(pattern.tobytes(), []).append(name)
    return list(groups.values())


def _copies_outside(parts: DesignParts, names: list[str]) -> set[str]:
    """Those that repeat another column only outside the sample, as ``true.fillna(proxy)`` does."""
    assert parts.cohort
    assert parts.balance
    (rows, outside), findings = _probed(parts), parts.balance.findings
    if not names or outside < 50:
        return set()
    blank = {name for name, finding in findings.items() if finding.kind == FROM_SAMPLING}
    groups = [[name for name in parts.cohort.frame.columns if name not in blank]]
    for step in (outside // 100 + 1, 1):  # a few rows part nearly all the columns
        groups = [
            g for each in groups for g in _alike(parts, each, rows[:outside:step]) if len(g) > 1
        ]
    parted = (group for group in groups if len(_alike(parts, group, rows)) > 1)
    return {name for group in parted for name in group} & set(names)


def unused_columns(parts: DesignParts, names: Sequence[str]) -> list[str]:
    """Those of the columns that are known for everyone, beyond what the strata say."""
    if parts.cohort is None or parts.balance is None or not len(parts.balance.unsampled):
        return []
    rows = _probed(parts)[0]
    cells = parts.cohort.cells[rows]
    known = phase_one_columns(parts, names)
    return [
        name
        for name in known
        if not separates(cells, np.nan_to_num(_numbers(parts, name, rows), nan=1e300))
    ]


def cohort_subgroup(parts: DesignParts, subset: Any) -> Array | None:
    """Which cohort rows are in a subgroup; None if that is not surely known for everyone."""
    assert parts.cohort
    frame = parts.cohort.frame
    if subset is None:
        return np.ones(len(frame), dtype=bool)
    if not isinstance(subset, str) or "@" in subset:  # an array may come from a placeholder
        return None
    names = [n for n in parts.data.columns if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", subset)]
    if phase_one_columns(parts, names) != names:
        return None
    inside = read_flag(subset, frame)[0]
    # A median in the condition, say, is another one in the cohort.
    is_same = np.array_equal(inside[parts.cohort.rows], read_flag(subset, parts.data)[0])
    return inside if is_same else None


def phase_facts(known: Sequence[str], others: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """What a summary says of the columns that were read outside the sample, and of the others."""
    both = (("Known for all", known), ("Phase two", others))
    return tuple(
        (
            label,
            listing(names, 200 if names is known else 12, quote=False, separator=", ") or "nothing",
        )
        for label, names in both
    )
