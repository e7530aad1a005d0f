"""Signs that a design does not describe how its sample was drawn."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from twophase.checks import OptionError, choose, counted, listing, warn
from twophase.data.frames import column_of
from twophase.design.balance import CONSTANT_OUTSIDE, Balance
from twophase.design.measurements import unique_ids
from twophase.design.parts import Cohort, DesignParts
from twophase.design.schemes.clusters import clusters_of


def checked(
    parts: DesignParts,
    id_column: str | None,
    check: bool = True,
    phase_two: str | Sequence[str] | None = None,
) -> DesignParts:
    """The parts with their cautions, each of which is also given as a warning."""
    parts = with_phase_two(replace(parts, id_column=id_column), phase_two)
    if id_column is not None:
        unique_ids(parts.cohort.frame if parts.cohort else parts.data, id_column, "the data")
    if not choose("check", check, (True, False)):
        return replace(parts, is_checked=False, facts=(*parts.facts, ("Design check", "off")))
    found = [
        _everyone_sampled(parts),
        "" if id_column or parts.people > len(parts.data) else _repeated_rows(parts),
    ]
    if parts.balance and parts.balance.unbalanced:
        found.append(dependence(parts, parts.balance.unbalanced))
    for message in filter(None, found):
        warn(message)
    return replace(parts, cautions=(*parts.cautions, *filter(None, found)))


def with_phase_two(parts: DesignParts, phase_two: str | Sequence[str] | None) -> DesignParts:
    """Blank these columns outside the sample, and set up the test of the other columns."""
    names = [phase_two] if isinstance(phase_two, str) else list(phase_two or ())
    if parts.cohort is None:
        if names:
            raise OptionError("phase_two= is for a design that holds the whole cohort. Drop it.")
        return parts
    cohort, drawn_on = parts.cohort, parts.drawn_on or parts.strata.variables
    if clash := [name for name in names if name in parts.drawn_on_columns]:
        raise OptionError(
            f"Selection depended on {listing(clash)}, so it must be known for everyone. Take it "
            "out of phase_two=."
        )
    if names:
        flag = np.isin(np.arange(len(cohort.frame)), cohort.rows)
        blanked = {name: column_of(cohort.frame, name).where(flag).array for name in names}
        cohort = replace(cohort, frame=cohort.frame.assign(**blanked))
    skipped = {*names, parts.id_column or "", *(each.column or "" for each in drawn_on)}
    if cohort.counts is not None:  # the counts themselves follow from who was sampled
        skipped |= {
            n for n, v in cohort.frame.items() if np.array_equal(v.to_numpy(), cohort.counts)
        }
    model = parts.scheme.phase_two.selection_model
    units = clusters.member_units if (clusters := clusters_of(parts.scheme)) else None
    balance = Balance(
        cohort.frame, cohort.rows, cohort.cells, parts.sizes, skipped, model, cohort.counts, units
    )
    return replace(parts, cohort=cohort, balance=balance)


def _everyone_sampled(parts: DesignParts) -> str:
    if not parts.has_phase_one or parts.nested or parts.sizes.sum() > parts.people:
        return ""
    cause = "the counts were made from the sample, and not from the cohort"
    if parts.cohort:
        cause = "dropna() or a filter removed the unsampled rows before the design was built"
    return (
        f"All {parts.people:,} rows count as sampled, so nothing corrects for the sampling. "
        f"Most likely {cause}. If everyone really was measured, pass check=False."
    )


def _repeated_rows(parts: DesignParts) -> str:
    """Frames that were stacked repeat labels too, but on rows that have little in common."""
    data = parts.data
    if data.index.is_unique:
        return ""
    labels = pd.factorize(data.index.to_flat_index(), use_na_sentinel=False)[0]
    firsts = np.unique(labels, return_index=True)[1][labels]
    repeats = np.flatnonzero(firsts != np.arange(len(data)))
    if (parts.scheme.cells[repeats] != parts.scheme.cells[firsts[repeats]]).any():
        return ""
    copies, originals = (data.iloc[r].reset_index(drop=True) for r in (repeats, firsts[repeats]))
    if np.mean([copies[name].equals(originals[name]) for name in data.columns]) <= 0.5:
        return ""
    return (
        f"{counted(len(repeats), 'sampled row')} repeat another's index label and values, such as "
        f"{listing(data.index[repeats], 3)}, and count as more people. Most likely a join "
        "duplicated them. Keep one row a person, and name an id column with id=."
    )


def dependence(parts: DesignParts, names: Sequence[str]) -> str:
    """What it means that being sampled depends on these columns, and what to do."""
    assert parts.balance
    remedy = "add it to strata=, or model the selection with SelectionModelDesign"
    if parts.nested:
        remedy = "add it to matching= or caliper="
    elif parts.balance.model:
        remedy = "add it to the selection model"
    text = (
        f"Beyond what the design says, being sampled depends on {listing(names, 12)}, which can "
        f"bias every estimate. If selection or response depended on such a column, {remedy}."
    )
    if constant := [n for n in names if parts.balance.findings[n].kind == CONSTANT_OUTSIDE]:
        text += (
            f" {listing(constant)} has one value outside the sample. If that is a placeholder for "
            f"not measured, pass phase_two={constant!r} instead."
        )
    return f"{text} design.check() shows the table."


def require_sound_for(parts: DesignParts, outcome: Collection[str]) -> tuple[str, ...]:
    """Refuse a design that left out the outcome. Without the check, this is the note on it."""
    if parts.balance is None or parts.is_random:
        return ()
    if not (names := [name for name in parts.balance.unbalanced if name in outcome]):
        return ()
    if parts.is_checked:
        raise ValueError(
            f"The cohort contradicts the design for this outcome. {dependence(parts, names)} "
            "To fit regardless, pass check=False to the design."
        )
    return (
        f"Being sampled depends on the outcome {listing(names)} beyond what the design says, so "
        "these results may be far off. check=False overrides the refusal.",
    )


def trusted_cohort(parts: DesignParts, names: Sequence[str]) -> Cohort:
    """The cohort, unless one of these columns may hold a placeholder outside the sample."""
    assert parts.balance
    findings = parts.balance.findings if parts.is_checked and not parts.is_random else {}
    if constant := [n for n in names if n in findings and findings[n].kind == CONSTANT_OUTSIDE]:
        raise ValueError(
            f"{listing(constant)} has one value outside the sample, so it cannot be taken as known "
            "for everyone. If selection depended on it, add it to strata=. If it is a placeholder, "
            "pass phase_two=. If it is neither, pass check=False to the design."
        )
    return parts.cohort_with(names)
