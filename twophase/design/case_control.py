"""Cases and controls, with the population's prevalence."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array, by_outcome, group_sums
from twophase.checks import OptionError, lists_options, proportion
from twophase.data.binary import encode_event
from twophase.data.columns import Coded
from twophase.data.frames import column_of, study_frame
from twophase.design.base import Design
from twophase.design.cautions import checked
from twophase.design.labelled import for_every_stratum
from twophase.design.parts import DesignParts
from twophase.design.rows import grouped_rows
from twophase.design.schemes.adjustments import SharesFromCases
from twophase.design.schemes.scheme import PhaseTwo, Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import Strata, cross, stratify


class CaseControlDesign(Design):
    """Random samples of cases and of controls.

    For individually matched sets, use `MatchedDesign`.

    Parameters
    ----------
    sample : DataFrame
    outcome : str
        The column that tells cases from controls.
    prevalence : float, or dict, Series or DataFrame, optional
        The population's share of cases, taken as known. With `strata`, one for each stratum.
        Without it there are odds ratios and AUCs, but no risks or means.
    strata : str or list of str, optional
        The variables on which controls were frequency-matched.
    population : float, or dict, Series or DataFrame, optional
        The size of the population, or of each stratum. Totals need it. Without stratum sizes,
        cases are taken to be sampled at one rate in all strata, as frequency matching implies.
    event : optional
        The label of a case, where that is unclear.
    frequency : str or array, optional
        How many people each row stands for, as in a published table.
    id : str, optional
        A column of ids, which must not repeat.
    small_sample : bool
        False gives R's first-order variances and degrees of freedom, to repeat an analysis.

    Examples
    --------
    >>> import twophase as tp
    >>> sample = tp.datasets.leprosy().query("sampled")
    >>> d = tp.CaseControlDesign(sample, "leprosy", prevalence=0.0032)
    >>> d.table["weight"].round(4).tolist()
    [1.9936, 0.0064]
    """

    @lists_options
    def __init__(
        self,
        sample: Any,
        outcome: str,
        prevalence: Any = None,
        *,
        strata: str | Sequence[str] | None = None,
        population: Any = None,
        event: Any = None,
        frequency: Any = None,
        id: str | None = None,
        small_sample: bool = True,
    ) -> None:
        frame = study_frame(sample, "sample")
        column_of(frame, outcome)
        filled, people = grouped_rows(frame, frequency, id=id)
        frame = frame.iloc[filled]
        people = np.ones(len(frame)) if people is None else people
        classes, class_of = stratify(frame, [outcome])
        labels = Coded(class_of, classes.levels[0])
        y, case = encode_event(labels, outcome, event)
        is_case = y.astype(np.intp)
        matching, stratum_of = stratify(frame, strata)
        if outcome in matching.names:
            others = [j for j, name in enumerate(matching.names) if name != outcome]
            matching, coarse = matching.coarsened(others)
            stratum_of = coarse[stratum_of]
        counts = by_outcome(stratum_of, is_case, len(matching), people)
        columns = [labels, *(column[stratum_of] for column in matching.columns())]
        cells_of, cells = cross([*classes.variables, *matching.variables], columns, len(frame))
        kind = "frequency-matched case-control" if matching.variables else "case-control"
        events, unknown = (
            () if event is None else ((outcome, case),),
            np.full(len(cells_of), np.nan),
        )
        if prevalence is None:
            if population is not None or not counts.sum(axis=0).all():
                raise ValueError(
                    f"Without prevalence=, drop population=, and give both values of {outcome!r}."
                )
            as_sampled = StratifiedDraw(
                cells_of, cells, np.ones(len(frame)), np.zeros(len(cells_of)), people
            )
            scheme = Scheme(as_sampled, small_sample=small_sample)
            parts = DesignParts(kind, frame, cells_of, scheme, unknown, cells_of.variables)
            note = "With no prevalence, there are odds ratios and AUCs, but no risks or means."
            self._parts = checked(replace(parts, outcome=outcome, events=events, notes=(note,)), id)
            return
        if (lacking := (counts == 0).any(axis=1)).any():
            raise ValueError(
                f"The stratum {matching.labels(lacking)} lacks cases or controls of {outcome!r}, "
                "and both are needed. Merge it with a similar stratum."
            )
        rates = _prevalences(prevalence, matching)
        is_sized = np.ndim(population) > 0 or isinstance(population, dict)
        if is_sized:
            sizes = for_every_stratum(population, matching, "population", "population", True)
        else:
            sizes = counts[:, 1] / rates
            sizes *= (people.sum() if population is None else population) / sizes.sum()
        members = sizes[:, None] * np.column_stack([1 - rates, rates])
        if population is not None and (over := ~(members + 0.5 >= counts).all(axis=1)).any():
            raise ValueError(
                f"In the stratum {matching.labels(over)}, more cases or controls were sampled than "
                "population= and prevalence= allow. Check both."
            )
        weights = (members / counts)[stratum_of, is_case]
        draw: PhaseTwo = StratifiedDraw(cells_of, cells, weights, np.zeros(len(cells_of)), people)
        notes = ["The prevalence is taken as known, without error."]
        if len(matching) > 1 and not is_sized:
            draw = SharesFromCases(draw, stratum_of, is_case)
            notes.append(
                "The strata's shares of the population come from the cases, sampled at one rate."
            )
        parts = DesignParts(
            kind,
            frame,
            cells_of,
            Scheme(draw, small_sample=small_sample),
            unknown if population is None else group_sums(weights * people, cells, len(cells_of)),
            cells_of.variables,
            has_totals=population is not None,
            facts=(("Prevalence", f"{sizes @ rates / sizes.sum():.6g} ({outcome} = {case})"),),
            notes=tuple(notes),
            events=events,
        )
        self._parts = checked(parts, id)


def _prevalences(prevalence: Any, matching: Strata) -> Array:
    if not matching.variables:
        return np.array([proportion("prevalence", prevalence)])
    if isinstance(prevalence, numbers.Real):
        raise OptionError(
            "A frequency-matched study needs the prevalence in each stratum, as matching hides "
            "how it varies. Pass a dict, a Series or a frame with a `prevalence` column."
        )
    rates = for_every_stratum(prevalence, matching, "prevalence", "prevalence", False)
    for h, rate in enumerate(rates.tolist()):
        proportion(f"The prevalence in the stratum ({matching.label(h)})", rate)
    return rates
