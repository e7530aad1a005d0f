"""Controls drawn from those at risk at each case's time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import OptionError, counted, listing, lists_options
from twophase.data.binary import read_flag
from twophase.data.columns import Coded, read_numbers
from twophase.data.follow_up import EVENT
from twophase.data.frames import column_of, own_rows, study_frame
from twophase.design.cautions import checked
from twophase.design.measurements import unique_ids
from twophase.design.parts import Cohort, DesignParts, NestedSets
from twophase.design.rows import read_labels
from twophase.design.schemes.risk_set import Eligibility, RiskSetDraw, WithinCalipers, inclusion
from twophase.design.schemes.scheme import Scheme
from twophase.design.strata import cross, stratify
from twophase.design.two_phase import TwoPhaseDesign
from twophase.formula.formula import Formula, require_complete
from twophase.formula.response import SurvivalResponse, read_follow_up

_REAL_SHARE = 0.02


@dataclass(frozen=True)
class MatchedCohort:
    """A cohort, with who could be a control for whom."""

    frame: pd.DataFrame
    formula: Formula
    response: SurvivalResponse
    eligibility: Eligibility
    matching: str

    @classmethod
    def of(
        cls,
        cohort: Any,
        outcome: str,
        matching: Any,
        caliper: Mapping[str, float] | None,
        event: Any,
    ) -> "MatchedCohort":
        frame = study_frame(cohort, "cohort", is_cohort=True)
        formula = Formula(f"{outcome} ~ 1", frame.columns)
        if not formula.times:
            raise OptionError(f'Give the outcome as in "Surv(time, died)", not as {outcome!r}.')
        columns = formula.read(frame)
        require_complete(columns, "risk sets need everyone's follow-up")
        response, follow_up = read_follow_up(formula, columns, event, frame.index)
        strata, groups = stratify(frame, matching)
        follow_up, names = replace(follow_up, baseline=groups), strata.names
        if not caliper:
            return cls(frame, formula, response, Eligibility(follow_up), ", ".join(names))
        if not isinstance(caliper, Mapping) or not all(width > 0 for width in caliper.values()):
            raise OptionError(
                'caliper= gives a positive distance for each column, as in {"age": 2}.'
            )
        scaled = {
            name: read_numbers(column_of(frame, name), name) / width
            for name, width in caliper.items()
        }
        require_complete(dict(scaled), "a caliper needs it for everyone")
        eligibility = WithinCalipers(follow_up, np.column_stack(list(scaled.values())))
        names += [f"{name} within {width:g}" for name, width in caliper.items()]
        return cls(frame, formula, response, eligibility, ", ".join(names))


class NestedCaseControlDesign(TwoPhaseDesign):
    """Each case of a cohort, with controls from those still at risk. R: ``multipleNCC``.

    Hazard ratios come from the conditional fit by default. Everything else uses Samuelsen's
    weights. Without the cohort, use `MatchedDesign`.

    Parameters
    ----------
    cohort : DataFrame
    outcome : str
        As in ``"Surv(time, died)"`` or ``"Surv(entry, exit, died)"``.
    sets : DataFrame
        A row for each member of each set, with `set`, the id column and `case`.
    id : str
        The column that identifies a person.
    matching : str or list of str, optional
        The variables that were matched exactly.
    caliper : dict, optional
        The most that a control may differ from its case, by column, as in ``{"age": 2}``.
    event, phase_two, check, small_sample : optional
        As in `TwoPhaseDesign`.

    References
    ----------
    Samuelsen (1997), Biometrika 84:379.

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> cohort = pd.DataFrame({"id": range(5), "time": [1, 2, 3, 4, 5], "died": [1, 0, 0, 0, 0]})
    >>> sets = pd.DataFrame({"set": 1, "id": [0, 2, 3], "case": [1, 0, 0]})
    >>> tp.NestedCaseControlDesign(cohort, "Surv(time, died)", sets=sets, id="id").weights.tolist()
    [1.0, 2.0, 2.0]
    """

    @lists_options
    def __init__(
        self,
        cohort: Any,
        outcome: str,
        *,
        sets: Any,
        id: str,
        matching: str | Sequence[str] | None = None,
        caliper: Mapping[str, float] | None = None,
        event: Any = None,
        phase_two: str | Sequence[str] | None = None,
        check: bool = True,
        small_sample: bool = True,
    ) -> None:
        matched = MatchedCohort.of(cohort, outcome, matching, caliper, event)
        members = _read_sets(study_frame(sets, "sets"), matched, id)
        self._parts = checked(
            nested_parts(matched, *members, id, small_sample), id, check, phase_two
        )

    @property
    def sets(self) -> pd.DataFrame:
        """A row for each member of each set, with `set`, the id and `case`."""
        nested, cohort, name = self._parts.nested, self._parts.cohort, self._parts.id_column
        assert nested and cohort
        ids = cohort.frame.index if name is None else cohort.frame[name].array
        return pd.DataFrame(
            {"set": nested.sets, name or "id": ids[nested.rows], "case": nested.is_case}
        )


def _read_sets(sets: pd.DataFrame, matched: MatchedCohort, name: str) -> tuple[Array, Array]:
    """The controls' rows, and the position among the cases of the one that each was drawn for."""
    ids, eligibility = column_of(sets, name), matched.eligibility
    rows = unique_ids(matched.frame, name, "the cohort").get_indexer(ids)
    labels, count = read_labels(sets, "set", "every row needs its set")
    is_case, cases = read_flag(column_of(sets, "case"), sets)[0], pd.Index(eligibility.cases)
    if (rows < 0).any():
        raise ValueError(
            f"The ids {listing(ids[rows < 0])} of sets are not in the cohort. Correct them."
        )
    if (
        wrong := (np.bincount(labels, is_case) != 1)[labels]
        | pd.Series(labels * len(matched.frame) + rows).duplicated().to_numpy()
    ).any():
        raise ValueError(
            f"The sets {listing(sets['set'][wrong].unique())} need one case, and nobody twice."
        )
    positions = cases.get_indexer(rows[is_case])
    if len(differing := np.setxor1d(rows[is_case], cases)) or count != len(cases):
        raise ValueError(
            f"Each of the cohort's {counted(len(cases), 'case')} must be the case of one set, and "
            f"nobody else. See the ids {listing(matched.frame[name].iloc[differing])}. If cases "
            "were sampled too, use MatchedDesign."
        )
    drawn_for = positions[np.argsort(labels[is_case])][labels[~is_case]]
    if not (allowed := eligibility.allows(drawn_for, rows[~is_case])).all():
        raise ValueError(
            f"The controls {listing(ids[~is_case][~allowed])} were not at risk at their case's "
            "time, or do not match it. Check the time scale in Surv(), matching= and caliper=."
        )
    return rows[~is_case], drawn_for


def nested_parts(
    matched: MatchedCohort,
    controls: Array,
    drawn_for: Array,
    id_column: str | None,
    small_sample: bool,
) -> DesignParts:
    frame, eligibility, formula = matched.frame, matched.eligibility, matched.formula
    cases, follow_up = eligibility.cases, eligibility.follow_up
    chances, factors = inclusion(eligibility, np.bincount(drawn_for, minlength=len(cases)))
    rows, is_case = np.union1d(cases, controls), follow_up.status == EVENT
    strata, cells = cross(
        formula.times[-1:], [Coded(1 * is_case, ("not a case", "case"))], len(frame)
    )
    sampled, ones = chances[rows], np.ones(len(rows))
    draw = RiskSetDraw(
        cells[rows],
        1 / sampled,
        ones,
        eligibility.only(rows),
        sampled,
        factors,
        np.arange(len(rows)),
        chances,
    )
    sets = np.r_[np.arange(len(cases)), drawn_for]
    order = np.argsort(sets, kind="stable")
    members = NestedSets(
        tuple(each.code for each in formula.times),
        np.r_[cases, controls][order],
        sets[order],
        order < len(cases),
    )
    facts = [
        ("Sets", f"{len(cases):,}, for {matched.response.name}"),
        ("Matching", matched.matching or "none"),
    ]
    never, notes = np.mean(chances == 0), []
    if never:
        notes.append(
            f"{never:.1%} of the cohort could never be drawn, and the weights leave it out."
        )
    return DesignParts(
        "nested case-control",
        own_rows(frame, rows),
        strata,
        Scheme(draw, small_sample=small_sample),
        np.bincount(cells),
        tuple(formula.times),
        Cohort(frame, rows, cells),
        has_phase_one=True,
        facts=tuple(facts),
        notes=tuple(notes),
        cautions=tuple(notes) if never > _REAL_SHARE else (),
        id_column=id_column,
        events=((matched.response.status, matched.response.event),),
        nested=members,
        unreachable=_lost_to_matching(matched, chances) if matched.matching else "",
    )


def _lost_to_matching(matched: MatchedCohort, chances: Array) -> str:
    follow_up = matched.eligibility.follow_up
    unmatched = Eligibility(replace(follow_up, baseline=0 * follow_up.baseline)).sets
    share = np.mean((chances == 0) & (unmatched.last > unmatched.first))
    if share <= _REAL_SHARE:
        return ""
    return (
        f"matching on {matched.matching} left {share:.0%} of the cohort with no chance of being "
        "drawn. The conditional fit is not affected. For risks, match more coarsely."
    )
