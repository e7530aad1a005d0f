"""Draw the controls of a nested case-control study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array
from twophase.checks import lists_options, resolve_seed, whole_number
from twophase.design.cautions import with_phase_two
from twophase.design.measurements import unique_ids
from twophase.design.nested import MatchedCohort, NestedCaseControlDesign, nested_parts
from twophase.design.schemes.risk_set import Eligibility
from twophase.parallel import random_stream


def risk_set_controls(
    eligibility: Eligibility, wanted: Array, rng: Generator
) -> tuple[Array, Array]:
    """The controls' rows, and the case of each. A risk set that is too small is taken whole."""
    order, starts, ends = eligibility.candidates()
    cases, size = eligibility.cases, len(eligibility.follow_up.exit)
    pairs, lacking = np.empty(0, dtype=np.int64), wanted.copy()
    # Try at random and reject, which settles nearly all sets; then list the others' members.
    for _ in range(30):
        which = np.repeat(np.arange(len(cases)), lacking)
        rows = order[rng.integers(starts[which], ends[which])]
        allowed = eligibility.allows(which, rows) & (rows != cases[which])
        pairs = np.union1d(pairs, (which * size + rows)[allowed])
        lacking = wanted - np.bincount(pairs // size, minlength=len(cases))
        if not lacking.any():
            break
    found = [pairs[lacking[pairs // size] == 0]]
    for case in np.flatnonzero(lacking):
        rows = order[starts[case] : ends[case]]
        rows = rows[eligibility.allows(np.array([case]), rows) & (rows != cases[case])]
        found.append(case * size + rng.choice(rows, min(wanted[case], len(rows)), replace=False))
    drawn_for, rows = np.divmod(np.concatenate(found), size)
    return rows, drawn_for


@lists_options
def draw_controls(
    cohort: Any,
    outcome: str,
    controls: int = 1,
    *,
    id: str | None = None,
    matching: str | Sequence[str] | None = None,
    caliper: Mapping[str, float] | None = None,
    event: Any = None,
    seed: int | None = None,
    phase_two: str | Sequence[str] | None = None,
    small_sample: bool = True,
) -> NestedCaseControlDesign:
    """Draw `controls` for each case from those at risk at its time. R: ``Epi::ccwc``.

    A control may be drawn for several cases, and may become a case. Tied cases can be each
    other's controls. The other arguments are as in `NestedCaseControlDesign` and `draw`.

    Returns
    -------
    NestedCaseControlDesign
        Its `ids` are the people to measure, `join` adds their values, and `sets` is the record.

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> cohort = pd.DataFrame({"time": range(1, 21), "died": [1, 0, 0, 0] * 5})
    >>> len(tp.draw_controls(cohort, "Surv(time, died)", 2, seed=1).sets)
    15
    """
    matched, seed = MatchedCohort.of(cohort, outcome, matching, caliper, event), resolve_seed(seed)
    unique_ids(matched.frame, id, "the cohort")
    wanted = np.full(len(matched.eligibility.cases), whole_number("controls", controls))
    members = risk_set_controls(matched.eligibility, wanted, random_stream(seed))
    parts = with_phase_two(nested_parts(matched, *members, id, small_sample), phase_two)
    design = NestedCaseControlDesign.__new__(NestedCaseControlDesign)
    design._parts = replace(
        parts,
        is_random=True,
        facts=(*parts.facts, ("Drawn", f"{controls} a case, with seed {seed}")),
    )
    return design
