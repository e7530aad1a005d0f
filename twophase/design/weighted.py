"""A sample with known selection probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twophase.arrays import group_sums
from twophase.checks import OptionError, choose, listing, lists_options, warn
from twophase.data.columns import read_numbers
from twophase.data.frames import aligned, study_frame
from twophase.design.base import Design
from twophase.design.cautions import checked
from twophase.design.intervals import people_of
from twophase.design.parts import DesignParts
from twophase.design.rows import grouped_rows, read_clusters
from twophase.design.schemes.clusters import SampledUnits
from twophase.design.schemes.scheme import FixedPopulation, PhaseOne, Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import separates, stratify


class WeightedDesign(Design):
    """Rows with known selection probabilities or sampling weights.

    R: ``survey::svydesign(~cluster, probs=, strata=, fpc=, nest=TRUE)``.

    Parameters
    ----------
    sample : DataFrame
    probs, weights : str or array
        One of them: each row's probability of selection, or its inverse.
    strata : str or list of str, optional
        Groups from which fixed numbers were drawn, and whose sizes are known.
    cluster : str, optional
        The primary sampling units. Their labels count within their stratum.
    frequency : str or array, optional
        How many people each row stands for, as in a published table.
    fpc : bool
        Estimate for this very population, from which each stratum's rows were drawn without
        replacement at one rate. By default the population is taken as unlimited.
    id : str, optional
        A column of ids, which must not repeat, except over a person's intervals of follow-up.
    small_sample : bool
        False gives R's first-order variances and degrees of freedom, to repeat an analysis.

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> sample = pd.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.1, 1.0, 1.0]})
    >>> tp.WeightedDesign(sample, probs="p").weights.tolist()
    [10.0, 10.0, 1.0, 1.0]
    """

    @lists_options
    def __init__(
        self,
        sample: Any,
        probs: Any = None,
        *,
        weights: Any = None,
        strata: str | Sequence[str] | None = None,
        cluster: str | None = None,
        frequency: Any = None,
        fpc: bool = False,
        id: str | None = None,
        small_sample: bool = True,
    ) -> None:
        if (probs is None) == (weights is None):
            raise OptionError("Pass one of probs= (selection probabilities) and weights=.")
        frame = study_frame(sample, "sample")
        what, given = ("weights", weights) if probs is None else ("probs", probs)
        name = given if isinstance(given, str) else what
        frame, values, intervals = people_of(frame, id, aligned(given, frame, what))
        filled, counts = grouped_rows(frame, frequency, id=id, cluster=cluster)
        numbers = read_numbers(values, name)[filled]
        frame, counts = (
            (frame, np.ones(len(frame))) if counts is None else (frame.iloc[filled], counts)
        )
        if (wrong := ~((numbers > 0) & (numbers <= (np.inf if probs is None else 1)))).any():
            expected = "positive" if probs is None else "above 0 and at most 1 (write 5% as 0.05)"
            raise ValueError(
                f"{what} must be {expected}, but {name!r} has {listing(numbers[wrong], 3)} in the "
                f"rows {listing(frame.index[wrong], 3)}. Correct them, and drop unsampled rows."
            )
        inverse = numbers.copy() if probs is None else 1 / numbers
        cells_of, cells = stratify(frame, strata)
        sizes = group_sums(inverse * counts, cells, len(cells_of))
        sampled = np.bincount(cells, counts)
        # A stratum of one row that was certain to be drawn is fully sampled.
        fractions = np.where((sizes == 1) & (sampled == 1), 1.0, 0.0)
        phase_one = PhaseOne()
        if choose("fpc", fpc, (False, True)):
            if inverse.min() < 1 or not separates(cells, inverse):
                raise ValueError(
                    f"fpc=True needs one sampling rate in each stratum, but {name!r} varies within "
                    "a stratum or gives a weight below 1. Name the strata, or leave fpc out."
                )
            fractions, phase_one = sampled / sizes, FixedPopulation()
        if cluster is not None:
            if fpc:
                raise OptionError("fpc=True is for independent rows. With cluster=, leave it out.")
            units, stratum_of = read_clusters(frame, cluster, cells_of, cells)
            phase_one = SampledUnits(units, cells_of, stratum_of, units, cells)
        note = "cohort is the sum of the weights, unless one below 1 shows them to be relative."
        cautions = []
        if (
            probs is None
            and inverse.min() < inverse.max() <= 1
            and not np.isclose(inverse.sum(), 1)
        ):
            cautions.append(
                f"No weight in {name!r} is above 1, so these are most likely probabilities. If so, "
                "pass them as probs=; as weights they count the oversampled rows even more."
            )
            warn(cautions[0])
        parts = DesignParts(
            "known weights",
            frame,
            cells_of,
            Scheme(
                StratifiedDraw(cells_of, cells, inverse, fractions, counts), phase_one, small_sample
            ),
            sizes if inverse.min() >= 1 else sizes * np.nan,
            cells_of.variables or None,
            has_totals=bool(inverse.min() >= 1),
            notes=(note,),
            cautions=tuple(cautions),
            intervals=intervals,
        )
        self._parts = checked(parts, id)
