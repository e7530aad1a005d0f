"""A stratified subsample of a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import Array, group_sums
from twophase.checks import OptionError, listing, lists_options, proportion
from twophase.data.binary import encode_event, read_flag
from twophase.data.frames import own_rows, study_frame
from twophase.design.base import Design
from twophase.design.cautions import checked, with_phase_two
from twophase.design.labelled import for_every_stratum
from twophase.design.measurements import join_measurements, unique_ids
from twophase.design.parts import Cohort, DesignParts
from twophase.design.schemes.scheme import CaseControlPhaseOne, Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import Strata, stratify


class TwoPhaseDesign(Design):
    """A sample drawn at random within strata of a cohort.

    R: ``survey::twophase``. Individually matched and nested case-control samples are not of
    this kind, and are not supported.

    Parameters
    ----------
    data : DataFrame
        The whole cohort, with `subset`; or only the phase-two rows, with `counts`.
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
    id : str, optional
        A column of ids, which must not repeat.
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
        frame = study_frame(data, is_cohort=counts is None)
        cells_of, cells = stratify(frame, strata)
        if counts is None:
            parts = _from_cohort(frame, cells_of, cells, sampled_rows(subset, frame))
        else:
            parts = _two_phase(frame, cells_of, cells, _read_counts(counts, cells_of), None)
        if (outcome, prevalence, event) != (None, None, None):
            parts = _outcome_sampled(parts, cells, outcome, prevalence, event)
        parts = replace(parts, scheme=replace(parts.scheme, small_sample=small_sample))
        self._parts = checked(parts, id, check, phase_two)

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


def _from_cohort(frame: pd.DataFrame, strata: Strata, cells: Array, rows: Array) -> DesignParts:
    sizes = np.bincount(cells)
    return _two_phase(own_rows(frame, rows), strata, cells[rows], sizes, Cohort(frame, rows, cells))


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
    data: pd.DataFrame, strata: Strata, cells: Array, sizes: Array, cohort: Cohort | None
) -> DesignParts:
    sampled = np.bincount(cells, minlength=len(strata))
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
    scheme = Scheme(StratifiedDraw(strata, cells, (sizes / sampled)[cells], sampled / sizes))
    return DesignParts("two-phase", data, strata, scheme, sizes, strata.variables, cohort, True)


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
