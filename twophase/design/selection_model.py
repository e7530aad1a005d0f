"""Selection probabilities estimated by logistic regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import lists_options
from twophase.data.columns import Coded
from twophase.data.frames import own_rows, study_frame
from twophase.design.base import Design
from twophase.design.cautions import checked
from twophase.design.parts import Cohort, DesignParts
from twophase.design.rows import grouped_rows
from twophase.design.schemes.scheme import Scheme
from twophase.design.schemes.selection import ModelledSelection
from twophase.design.strata import stratify
from twophase.design.two_phase import sampled_rows
from twophase.estimators.linear import Basis
from twophase.formula.encoder import Encoder, evaluate
from twophase.formula.formula import Formula, require_complete


class SelectionModelDesign(Design):
    """A cohort whose chances of entering phase two are estimated by logistic regression.

    The variance allows for that estimation.

    Parameters
    ----------
    cohort : DataFrame
    formula : str
        The flag and everything that selection depended on, as in ``"sampled ~ y + age"``.
    frequency : str or array, optional
        How many people each row stands for, as in a published table.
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
    >>> d = tp.SelectionModelDesign(tp.datasets.wilms(), "sampled ~ relapse*local_histology")
    >>> print(round(d.weights.sum()))
    4088
    """

    @lists_options
    def __init__(
        self,
        cohort: Any,
        formula: str,
        *,
        frequency: Any = None,
        id: str | None = None,
        phase_two: str | Sequence[str] | None = None,
        check: bool = True,
        small_sample: bool = True,
    ) -> None:
        frame = study_frame(cohort, "cohort", is_cohort=True)
        filled, counts = grouped_rows(frame, frequency, id=id)
        frame = frame.iloc[filled]
        members = np.ones(len(frame)) if counts is None else counts
        model, flag = Formula.two_sided(formula, frame.columns)
        if model.offsets:
            raise ValueError("A selection model takes no offset.")
        columns = model.read(frame)
        require_complete(columns, "a selection model needs it for the whole cohort")
        value = evaluate(flag, columns)[0]
        values = value.to_pandas() if isinstance(value, Coded) else value
        rows = sampled_rows(pd.Series(values, frame.index, name=flag.code), frame)
        model.weigh(columns, np.ones(len(frame)), members)
        encoder = Encoder(model, columns, len(frame))
        basis = Basis.of(encoder.matrix(columns, len(frame)))
        parts = DesignParts(
            f"selection model {formula}",
            own_rows(frame, rows),
            stratify(frame.iloc[:1], None)[0],
            Scheme(
                ModelledSelection(basis, rows, encoder.coding, members), small_sample=small_sample
            ),
            np.array([int(members.sum())]),
            tuple(model.factors.values()),
            Cohort(frame, rows, np.zeros(len(frame), dtype=np.intp), 1.0, counts),
            has_phase_one=True,
            notes=("The weights are right only if the selection model is.",),
        )
        self._parts = checked(parts, id, check, phase_two)
