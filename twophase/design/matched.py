"""Cases with their own matched controls."""

from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import by_outcome
from twophase.checks import lists_options
from twophase.data.binary import encode_event
from twophase.data.columns import Coded
from twophase.data.frames import column_of, study_frame
from twophase.design.base import Design
from twophase.design.cautions import checked
from twophase.design.parts import DesignParts
from twophase.design.rows import read_labels
from twophase.design.schemes.scheme import Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import stratify
from twophase.display.summary import Summary


class MatchedDesign(Design):
    """Individually matched sets, of any numbers of cases and controls.

    It gives odds ratios by conditional logistic regression, and no risks or means.

    Parameters
    ----------
    sample : DataFrame
    outcome : str
        The column that tells cases from controls.
    sets : str
        The column that says which rows were matched to each other.
    event : optional
        The label of a case, where that is unclear.
    id : str, optional
        A column of ids, which must not repeat.
    small_sample : bool
        As in other designs. The conditional fit is the same either way.

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> pairs = pd.DataFrame({"pair": [1, 1, 2, 2, 2], "y": [1, 0, 1, 0, 0]})
    >>> tp.MatchedDesign(pairs, "y", sets="pair").table["sets"].to_dict()
    {'1:1': 1, '1:2': 1}
    """

    @lists_options
    def __init__(
        self,
        sample: Any,
        outcome: str,
        sets: str,
        *,
        event: Any = None,
        id: str | None = None,
        small_sample: bool = True,
    ) -> None:
        frame = study_frame(sample, "sample")
        column_of(frame, outcome)
        classes, cells = stratify(frame, [outcome])
        y, case = encode_event(Coded(cells, classes.levels[0]), outcome, event)
        labels, count = read_labels(frame, sets, "every row needs its set")
        if not by_outcome(labels, y, count).all(axis=1).any():
            raise ValueError(
                f"No set of {sets!r} has both a case and a control. sets= must name the column "
                "that a case shares with its controls, and not each person's id."
            )
        ones = np.ones(len(frame))
        draw = StratifiedDraw(classes, cells, ones, np.zeros(2), ones)
        parts = DesignParts(
            f"case-control, matched in {count:,} sets by {sets}",
            frame,
            classes,
            Scheme(draw, small_sample=small_sample),
            np.full(2, np.nan),
            None,
            events=((outcome, case),),
            outcome=outcome,
            sets=sets,
        )
        self._parts = checked(parts, id)

    @property
    def table(self) -> pd.DataFrame:
        """For each shape of set, as cases:controls, the number of `sets` and of `sampled` rows."""
        parts = self._parts
        assert parts.sets
        labels, count = read_labels(parts.data, parts.sets, "every row needs its set")
        is_case = parts.scheme.cells == parts.strata.levels[0].index(parts.events[0][1])
        shapes, sets = np.unique(
            by_outcome(labels, is_case, count)[:, ::-1], axis=0, return_counts=True
        )
        index = pd.Index(
            [f"{cases}:{controls}" for cases, controls in shapes], name="cases:controls"
        )
        columns = {
            "sets": sets,
            "sampled": sets * shapes.sum(axis=1),
            "informative": shapes.all(axis=1),
        }
        return pd.DataFrame(columns, index)

    def summary(self) -> Summary:
        """The sets by shape."""
        table, parts = self.table, self._parts
        idle = table.loc[~table["informative"], "sets"].sum()
        facts = [
            ("Design", parts.description),
            *parts.facts,
            ("Sets without a case or a control", f"{idle:,}"),
        ]
        return Summary("Matched sets", table, facts, parts.cautions)
