"""A stratified subsample of a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, group_sums, tally
from twophase.checks import OptionError, listing, lists_options, proportion
from twophase.data.binary import encode_event, read_flag
from twophase.data.frames import aligned, own_rows, study_frame
from twophase.design.base import Design
from twophase.design.cautions import checked, with_phase_two
from twophase.design.intervals import people_of
from twophase.design.labelled import for_every_stratum
from twophase.design.measurements import join_measurements, unique_ids
from twophase.design.parts import Cohort, DesignParts
from twophase.design.rows import grouped_rows, read_clusters
from twophase.design.schemes.scheme import CaseControlPhaseOne, Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import Strata, stratify
from twophase.design.survey import of_survey, survey_of, with_units


class TwoPhaseDesign(Design):
    """A sample drawn at random within strata of a cohort.

    R: ``survey::twophase``.

    Parameters
    ----------
    data : DataFrame or WeightedDesign
        The whole cohort or a survey, with `subset`; or only the phase-two rows, with `counts`.
    strata : str or list of str
        The phase-one variables that selection depended on, as in ``"~ y + z"``.
    subset : str or array
        Who is in phase two: a column, an expression or a Boolean array.
    counts : DataFrame, Series or dict
        The size of each stratum in phase one: a frame with the stratum columns and `count`,
        or what ``value_counts()`` or ``crosstab()`` returns. Matched by label.
    outcome : str, optional
        If phase one was itself a case-control sample: its outcome, a stratum variable.
    prevalence : float, optional
        With `outcome`: the population's share of cases.
    event : optional
        With `outcome`: the label of a case, where that is unclear.
    cluster : str, optional
        The cohort's families, clinics or the like. Phase two may draw people or whole clusters.
    frequency : str or array, optional
        How many people each row stands for, as in a published table.
    id : str, optional
        A column of ids, which must not repeat, except over a person's intervals of follow-up.
    phase_two : str or list of str, optional
        Columns that are valid only in the sample. Their other values are never read.
    check : bool
        False keeps a design that the cohort seems to contradict, without a warning or an error.
    small_sample : bool
        False gives R's first-order variances and degrees of freedom, to repeat an analysis.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> d.table["sampled"].tolist()
    [316, 255, 415, 156]
    """

    _latest: Array | None = None  # the last wave's positions in the cohort

    @lists_options
    def __init__(
        self,
        data: Any,
        strata: str | Sequence[str] | None,
        *,
        subset: Any = None,
        counts: Any = None,
        outcome: str | None = None,
        prevalence: float | None = None,
        event: Any = None,
        cluster: str | None = None,
        frequency: Any = None,
        id: str | None = None,
        phase_two: str | Sequence[str] | None = None,
        check: bool = True,
        small_sample: bool = True,
    ) -> None:
        if (subset is None) == (counts is None):
            raise OptionError(
                "Pass one of subset= (the data are the whole cohort, and this flags phase two) "
                "and counts= (the data are phase two, and these are the cohort's stratum sizes)."
            )
        is_case_control = (outcome, prevalence, event) != (None, None, None)
        survey = survey_of(data, counts, cluster, frequency, is_case_control)
        if cluster is not None and (counts is not None or is_case_control):
            raise OptionError("cluster= needs the whole cohort, with subset=, and no outcome=.")
        frame = survey.data if survey else study_frame(data, is_cohort=counts is None)
        if subset is not None and not isinstance(subset, str):
            subset = aligned(subset, frame, "subset")
        frame, subset, intervals = people_of(frame, id, subset)
        filled, people = grouped_rows(frame, frequency, id=id, cluster=cluster)
        if people is not None:
            frame = frame.iloc[filled]
            subset = subset.iloc[filled] if isinstance(subset, pd.Series) else subset
        cells_of, cells = stratify(frame, strata)
        if counts is None:
            parts = _from_cohort(frame, cells_of, cells, sampled_rows(subset, frame), people)
        else:
            parts = _two_phase(frame, cells_of, cells, _read_counts(counts, cells_of), people)
        if is_case_control:
            parts = _outcome_sampled(parts, cells, outcome, prevalence, event)
        if survey:
            parts = of_survey(parts, survey)
            small_sample = small_sample and survey.scheme.small_sample
        elif cluster is not None:
            one, together = stratify(frame, None)
            parts = with_units(parts, one, *read_clusters(frame, cluster, one, together), True)
        parts = replace(parts, scheme=replace(parts.scheme, small_sample=small_sample))
        self._parts = checked(replace(parts, intervals=intervals), id, check, phase_two)

    @property
    def id_column(self) -> str | None:
        """The column that `ids` come from; None for the index."""
        return self._parts.id_column

    @property
    def ids(self) -> pd.Index:
        """The ids of the sampled rows; after `draw`, those of the latest wave, to be measured."""
        cohort = self._parts.cohort
        if cohort is None:
            return unique_ids(self._parts.data, self._parts.id_column, "the sample").copy()
        rows = cohort.rows if self._latest is None else self._latest
        return unique_ids(cohort.frame, self._parts.id_column, "the cohort")[rows]

    def join(self, measured: Any, *, on: str | None = None) -> "TwoPhaseDesign":
        """A new design with phase-two measurements added to the sampled rows.

        Parameters
        ----------
        measured : DataFrame
            One row for each measured person. An id that is repeated or was not sampled is an
            error, and so is a value that contradicts one already there.
        on : str, optional
            The column of `measured` that holds the ids. By default, the `id` column given to
            `draw`, or else the index.

        Returns
        -------
        TwoPhaseDesign

        Examples
        --------
        >>> import twophase as tp
        >>> full = tp.datasets.wilms(complete=True)
        >>> d = tp.draw(full.drop(columns="histology"), "~ relapse", 200, seed=1)
        >>> len(d.join(full.loc[d.ids, ["histology"]]).data["histology"].dropna())
        200
        """
        data, cohort = join_measurements(self._parts, measured, on, self._parts.id_column)
        return self._with(data=data, cohort=cohort)


def drawn_design(
    cohort: pd.DataFrame,
    strata: Strata,
    cells: Array,
    flag: Array,
    latest: Array,
    id_column: str | None,
    phase_two: str | Sequence[str] | None,
    facts: tuple[tuple[str, str], ...],
    small_sample: bool,
) -> TwoPhaseDesign:
    """The design of a sample that `draw` has just taken from a stratified cohort."""
    design = TwoPhaseDesign.__new__(TwoPhaseDesign)
    if id_column is not None:
        unique_ids(cohort, id_column, "the cohort")
    design._latest = latest
    parts = _from_cohort(cohort, strata, cells, np.flatnonzero(flag))
    scheme = replace(parts.scheme, small_sample=small_sample)
    parts = replace(parts, scheme=scheme, facts=facts, id_column=id_column, is_random=True)
    design._parts = with_phase_two(parts, phase_two)
    return design


def _from_cohort(
    frame: pd.DataFrame, strata: Strata, cells: Array, rows: Array, people: Array | None = None
) -> DesignParts:
    sampled = None if people is None else people[rows]
    parts = _two_phase(own_rows(frame, rows), strata, cells[rows], tally(cells, people), sampled)
    return replace(parts, cohort=Cohort(frame, rows, cells, 1.0, people))


def sampled_rows(flag: Any, frame: pd.DataFrame) -> Array:
    chosen, unknown = read_flag(flag, frame)
    if unknown.any():
        name = flag if isinstance(flag, str) else getattr(flag, "name", None) or "subset"
        raise ValueError(
            f"The phase-two flag {name!r} is missing in {unknown.sum():,} rows, such as "
            f"{listing(frame.index[unknown], 3)}. If they were not sampled, set it to False there."
        )
    return np.flatnonzero(chosen)


def _read_counts(counts: Any, strata: Strata) -> Array:
    if not strata.variables:
        raise ValueError("counts= needs strata. For one sampling rate, use WeightedDesign.")
    sizes = for_every_stratum(counts, strata, "counts", "count", True)
    if (wrong := sizes != sizes.round()).any():
        raise ValueError(
            f"counts must be whole numbers of people, but the stratum {strata.labels(wrong)} has "
            f"{listing(sizes[wrong], 4)}. Check for proportions, or for a thousands separator."
        )
    return sizes.astype(np.int64)


def _two_phase(
    data: pd.DataFrame, strata: Strata, cells: Array, sizes: Array, people: Array | None
) -> DesignParts:
    sampled = tally(cells, people, len(strata))
    if (empty := sampled == 0).any():
        raise ValueError(
            f"Nobody was sampled in the stratum {strata.labels(empty)}, with "
            f"{listing(sizes[empty], 4)} in the cohort, so nobody represents it. Merge it with a "
            "similar stratum, or remove its members from the cohort."
        )
    if (over := sampled > sizes).any():
        raise ValueError(
            f"The stratum {strata.labels(over)} has {listing(sampled[over], 4)} sampled rows, but "
            f"a count of {listing(sizes[over], 4)}. counts must hold all of phase one, the sampled "
            "included."
        )
    counts = np.ones(len(cells)) if people is None else people
    draw = StratifiedDraw(strata, cells, (sizes / sampled)[cells], sampled / sizes, counts)
    return DesignParts("two-phase", data, strata, Scheme(draw), sizes, strata.variables, None, True)


def _outcome_sampled(
    parts: DesignParts, all_cells: Array, outcome: str | None, prevalence: Any, event: Any
) -> DesignParts:
    """Reweight a case-control phase one to the population's prevalence."""
    strata, draw = parts.strata, parts.scheme.phase_two
    assert isinstance(draw, StratifiedDraw)
    if outcome not in strata.names or prevalence is None:
        raise OptionError(
            "A case-control phase one needs both prevalence= and outcome=, which must be one of "
            f"the stratum variables {listing(strata.names)}."
        )
    rate = proportion("prevalence", prevalence)
    j = strata.names.index(outcome)
    y, label = encode_event(strata.columns()[j], strata.names[j], event)
    is_case = y.astype(np.intp)
    totals = group_sums(parts.sizes, is_case, 2)
    if not totals.all():
        raise ValueError(f"The outcome {outcome!r} has only one value in phase one.")
    scale = (np.array([1 - rate, rate]) * totals.sum() / totals)[is_case]
    draw = replace(draw, weights=draw.weights * scale[draw.cells])
    return replace(
        parts,
        kind="two-phase with a case-control phase one",
        scheme=Scheme(draw, CaseControlPhaseOne(is_case, totals)),
        cohort=replace(parts.cohort, weights=scale[all_cells]) if parts.cohort else None,
        has_totals=False,
        events=() if event is None else ((strata.names[j], label),),
        facts=(("Prevalence", f"{rate:.6g} ({outcome} = {label}), taken as known"),),
    )
