"""All the cases of a cohort, and a random subcohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import tally
from twophase.checks import OptionError, listing
from twophase.data.columns import read_levels
from twophase.data.follow_up import EVENT, read_status
from twophase.data.frames import column_of, study_frame
from twophase.design.intervals import people_of
from twophase.design.labelled import for_every_stratum
from twophase.design.rows import grouped_rows
from twophase.design.strata import stratify
from twophase.design.two_phase import TwoPhaseDesign, sampled_rows
from twophase.formula.formula import quoted, require_complete


class CaseCohortDesign(TwoPhaseDesign):
    """All cases, and a subcohort drawn at random or within strata. R: ``cch``, Borgan's second.

    A case has weight 1. The subcohort's other members stand for the cohort's non-cases.

    Parameters
    ----------
    cohort : DataFrame
        The whole cohort; or only the cases and the subcohort, with `cohort_size`.
    outcome : str
        The column that says who is a case.
    subcohort : str or array
        Who is in the subcohort.
    strata : str or list of str, optional
        The variables within which the subcohort was drawn.
    cohort_size : int, or dict, Series or DataFrame
        The size of the cohort or of each stratum, cases included.
    event : optional
        The label of a case, where that is unclear or there are several causes.
    **options
        `cluster`, `frequency`, `id`, `phase_two`, `check` and `small_sample`, as in
        `TwoPhaseDesign`.

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0], "chosen": [0, 1, 1, 1]})
    >>> tp.CaseCohortDesign(rows, "died", "chosen", cohort_size=22).weights.tolist()
    [1.0, 1.0, 10.0, 10.0]
    """

    def __init__(
        self,
        cohort: Any,
        outcome: str,
        subcohort: Any,
        strata: str | Sequence[str] | None = None,
        *,
        cohort_size: Any = None,
        event: Any = None,
        **options: Any,
    ) -> None:
        frame = study_frame(cohort, "cohort", is_cohort=True)
        levels = read_levels(column_of(frame, outcome), outcome)
        require_complete({outcome: levels}, "everyone's outcome must be known")
        status, label = read_status(levels, outcome, event)
        flag = status == EVENT
        flag[sampled_rows(subcohort, frame)] = True
        if (identity := options.get("id")) is not None:
            flag = column_of(frame, identity).isin(frame[identity][flag]).to_numpy()
        is_case = (
            quoted(outcome) if len(levels.levels) <= 2 else f"I({quoted(outcome)} == {label!r})"
        )
        variables = [
            each.code for each in stratify(frame, strata)[0].variables if each.column != outcome
        ]
        cells = "~ " + " + ".join([is_case, *variables])
        if cohort_size is None:
            super().__init__(frame, cells, subset=flag, **options)
        elif not flag.all():
            raise OptionError(
                f"With cohort_size=, pass only the cases and the subcohort. The rows "
                f"{listing(frame.index[~flag], 3)} are neither."
            )
        else:
            people = people_of(frame.assign(**{"(case)": status == EVENT}), identity)[0]
            counts = _counts(people, cells, cohort_size, options.get("frequency"))
            super().__init__(frame, cells, counts=counts, **options)
        self._parts = replace(self._parts, kind="case-cohort", events=((outcome, label),))


def _counts(people: pd.DataFrame, text: str, cohort_size: Any, frequency: Any) -> pd.Series:
    """Each cell's members in the cohort: its cases, or the rest of its stratum."""
    filled, counts = grouped_rows(people, frequency)
    strata, cells = stratify(people.iloc[filled], text)
    sampled, is_case = tally(cells, counts), np.bincount(cells, people["(case)"].iloc[filled]) > 0
    coarse, stratum_of = strata.coarsened(range(1, len(strata.variables)))
    sizes = np.array([cohort_size])
    if coarse.variables:
        sizes = for_every_stratum(cohort_size, coarse, "cohort_size", "count", True)
    if (lacking := np.bincount(stratum_of, ~is_case) == 0).any():
        raise ValueError(
            f"The subcohort has only cases in {coarse.labels(lacking)}. Merge it with another."
        )
    others = sizes - np.bincount(stratum_of, sampled * is_case)
    return pd.Series(np.where(is_case, sampled, others[stratum_of]), strata.index)
