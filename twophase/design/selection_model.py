"""Selection probabilities estimated by logistic regression."""

from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import lists_options
from twophase.data.columns import Coded
from twophase.data.frames import study_frame
from twophase.design.base import Design
from twophase.design.parts import Cohort, DesignParts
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
    def __init__(self, cohort: Any, formula: str, *, small_sample: bool = True) -> None:
        frame = study_frame(cohort, "cohort")
        model, flag = Formula.two_sided(formula, frame.columns)
        if model.offsets:
            raise ValueError("A selection model takes no offset.")
        columns = model.read(frame)
        require_complete(columns, "a selection model needs it for the whole cohort")
        value = evaluate(flag, columns)[0]
        values = value.to_pandas() if isinstance(value, Coded) else value
        rows = sampled_rows(pd.Series(values, frame.index, name=flag.code), frame)
        encoder = Encoder(model, columns, len(frame))
        basis = Basis.of(encoder.matrix(columns, len(frame)))
        self._parts = DesignParts(
            f"selection model {formula}",
            frame.take(rows),
            stratify(frame.iloc[:1], None)[0],
            Scheme(ModelledSelection(basis, rows, encoder.coding), small_sample=small_sample),
            np.array([len(frame)]),
            tuple(model.factors.values()),
            Cohort(frame, rows),
            has_phase_one=True,
            notes=("The weights are right only if the selection model is.",),
        )
