"""Draw a phase-two sample."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from twophase.checks import OptionError, listing, lists_options, resolve_seed, whole_number
from twophase.design.base import parts_of
from twophase.design.labelled import by_stratum
from twophase.design.two_phase import TwoPhaseDesign, drawn_design
from twophase.parallel import random_stream
from twophase.planning.allocation import allocation
from twophase.planning.frame import SamplingFrame


def read_allocation(n: Any, frame: SamplingFrame) -> Any:
    """The number to add in each stratum, from a total or from numbers by stratum."""
    if isinstance(n, numbers.Real):
        return allocation(frame, whole_number("n", n), "balanced")
    sizes = np.nan_to_num(by_stratum(n, frame.strata, "n", "n", additive=True))
    left = frame.sizes - frame.taken_counts
    if (wrong := (sizes < 0) | (sizes > left) | (sizes != sizes.round())).any():
        raise OptionError(
            f"n asks for {listing(sizes[wrong], 4)} from the stratum {frame.strata.labels(wrong)}, "
            f"which has {listing(left[wrong], 4)} left. Give whole numbers within that, or use "
            "allocate()."
        )
    return sizes.astype(np.int64)


@lists_options
def draw(
    cohort: Any,
    strata: str | Sequence[str],
    n: Any,
    *,
    seed: int | None = None,
    id: str | None = None,
    previous: TwoPhaseDesign | None = None,
    phase_two: str | Sequence[str] | None = None,
    small_sample: bool | None = None,
) -> TwoPhaseDesign:
    """Draw a stratified sample without replacement.

    Parameters
    ----------
    cohort : DataFrame
    strata : str or list of str
    n : int, or Series, dict or DataFrame
        A total, spread as evenly as the strata allow, or a number for each stratum.
    seed : int, optional
        Without one, a fresh seed is drawn. The design's summary records it.
    id : str, optional
        The column that identifies a person; by default, the index does.
    previous : TwoPhaseDesign, optional
        An earlier wave. The result holds both waves, and what was measured in the first.
    phase_two : str or list of str, optional
        Columns whose values are not to be read outside the sample, as in a simulation.
    small_sample : bool, optional
        As in `TwoPhaseDesign`. By default it is that of `previous`, or else True.

    Returns
    -------
    TwoPhaseDesign
        Its `ids` are the rows to measure, and `join` adds their values.

    Examples
    --------
    >>> import twophase as tp
    >>> cohort = tp.datasets.wilms()
    >>> first = tp.draw(cohort, "~ relapse", 100, seed=1)
    >>> both = tp.draw(cohort, "~ relapse", 50, seed=2, previous=first)
    >>> len(both.ids), len(both.data)
    (50, 150)
    """
    frame, seed = SamplingFrame.of(cohort, strata, previous), resolve_seed(seed)
    # Keyed by the earlier waves too, so that reusing a seed does not repeat their random numbers.
    rng, flag = random_stream(seed, len(frame.taken)), np.zeros(len(frame.rows), dtype=bool)
    flag[frame.taken] = True
    pairs = zip(frame.members, read_allocation(n, frame), strict=True)
    new = np.sort(np.concatenate([rng.choice(r[~flag[r]], k, replace=False) for r, k in pairs]))
    flag[new] = True
    earlier = parts_of(previous).facts if previous else ()
    waves = [fact for fact in earlier if fact[0].startswith("Wave")]
    facts = (*earlier, (f"Wave {len(waves) + 1}", f"{len(new):,} drawn with seed {seed}"))
    id_column = previous.id_column if previous and id is None else id
    if small_sample is None:
        small_sample = previous is None or parts_of(previous).scheme.small_sample
    is_random = previous is None or parts_of(previous).is_random
    design = drawn_design(
        frame.rows, frame.strata, frame.cells, flag, new, id_column, phase_two, facts, small_sample
    )
    # An earlier wave that we did not draw may have been drawn otherwise than stated.
    if previous is not None and not is_random:
        earlier_parts = parts_of(previous)
        cautions, is_checked = earlier_parts.cautions, earlier_parts.is_checked
        return design._with(is_random=False, is_checked=is_checked, cautions=cautions)
    return design
