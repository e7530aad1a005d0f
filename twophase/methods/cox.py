"""The methods for a time to event."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from twophase.arrays import by_outcome, renumber
from twophase.checks import OptionError, choose, unknown_option
from twophase.design.base import Design, parts_of
from twophase.design.multiple_imputation import refuse_unused
from twophase.formula.formula import Formula
from twophase.methods.direct import RakedGLM
from twophase.regression.pooled import fit_imputations
from twophase.regression.procedure import Regression
from twophase.regression.raking import rake
from twophase.regression.ratios import Conditional, absorb_groups
from twophase.survival.estimator import AT_LEAST_ONE, Cox, UnweightedCox
from twophase.survival.model import SurvivalModel
from twophase.survival.raking import cox_scorer
from twophase.survival.results import CoxRegression, CoxResults, NestedResults

_SHARED = (
    "subset",
    "event",
    "missing",
    "auxiliary",
    "n_imputations",
    "offset",
    "seed",
    "n_jobs",
    "progress",
)
_METHODS = {
    "weighted": (
        "inverse-probability weighting",
        "Binder 1992",
        "only that the design is as stated, and censoring is independent given the predictors",
    ),
    "raking": (
        RakedGLM.title,
        RakedGLM.source,
        "only that the design is as stated, and censoring is independent given the predictors",
    ),
    "conditional": (
        "the conditional likelihood of the sets",
        "Thomas 1977",
        "proportional hazards",
    ),
    "none": ("no correction (uncorrected baseline)", "", "a simple random sample"),
}


class CoxModel(SurvivalModel):
    """Cox regression for a ``Surv()`` outcome. R: ``svycoxph``, or ``clogit`` for nested sets.

    Parameters
    ----------
    formula : str
        Such as ``"Surv(time, died) ~ x + strata(site)"``, or with ``Surv(entry, exit, died)``.
    design : Design
    method : {"weighted", "raking", "conditional", "none"}, optional
        "conditional" by default for the outcome that nested controls were drawn for.
    ties : {"efron", "breslow"}
    **options
        `subset`, `event`, `missing`, `auxiliary`, `n_imputations` and `offset`, as in `fit`; `bias`
        for "conditional".

    Examples
    --------
    >>> import pandas as pd, twophase as tp
    >>> rows = pd.DataFrame({"t": [1, 2, 2, 2, 3, 4, 5, 6], "d": [1, 1, 1, 0, 1, 0, 1, 0]})
    >>> d = tp.WeightedDesign(rows.assign(x=[1, 1, 0, 1, 0, 1, 0, 0]), weights=[1] * 8)
    >>> print(round(tp.CoxModel("Surv(t, d) ~ x", d).fit().params["x"], 4))
    0.4263
    """

    def __init__(
        self, formula: str, design: Design, *, method: str | None = None, **options: Any
    ) -> None:
        parts = parts_of(design)
        if parts.sets:
            raise ValueError(
                f'Matched sets already hold the times. Fit "{parts.outcome} ~ x", whose odds '
                "ratios are then hazard ratios."
            )
        times = tuple(each.code for each in Formula(formula, parts.data.columns).times)
        is_nested = parts.nested is not None and parts.nested.outcome == times
        if is_nested and options.get("event") is not None:
            is_nested = options["event"] == parts.events[0][1]
        self.method = choose(
            "method", method or ("conditional" if is_nested else "weighted"), _METHODS
        )
        given = {name: value for name, value in options.items() if value is not None}
        own = "bias" if self.method == "conditional" else "ties"
        valid = (*_SHARED, own)
        if unknown := [name for name in given if name not in valid]:
            raise unknown_option(unknown, valid, f"a Cox model by method={self.method!r}")
        self._setting, self._auxiliary = given.pop(own, None), given.get("auxiliary")
        unused = None if self.method == "raking" else self._auxiliary
        refuse_unused(
            given.get("missing"), auxiliary=unused, n_imputations=given.get("n_imputations")
        )
        vars(self).update(
            zip(("title", "source", "assumption"), _METHODS[self.method], strict=True)
        )
        vars(self)["is_corrected"] = self.method != "none"
        if self.method in ("weighted", "raking"):
            parts.require_population("A weighted Cox model")
        elif self.method == "conditional" and not is_nested:
            raise OptionError(
                "method='conditional' needs a nested design, and the Surv() that it was drawn for."
            )
        super().__init__(formula, design, AT_LEAST_ONE, by_person=True, **given)
        self._arguments = {}
        self._prepare()

    def _prepare(self) -> None:
        if self.method == "conditional":
            self.procedure = self._conditional(self._setting)
        else:
            estimator = (Cox if self.is_corrected else UnweightedCox)(self._setting or "efron")
            if self.method == "raking":
                rake(self, partial(cox_scorer, self, estimator), self._auxiliary)
            self.procedure = CoxRegression(estimator, self)

    def _conditional(self, bias: str | None) -> Regression:
        """A person has a row in every set that holds them."""
        nested, cohort, data = self.parts.nested, self.parts.cohort, self.data
        assert nested and cohort
        rows = pd.Index(cohort.rows[self.domain.rows]).get_indexer(nested.rows)
        kept = rows >= 0
        rows, y, width = rows[kept], 1.0 * nested.is_case[kept], len(self.baselines)
        sets = renumber(
            nested.sets[kept] * width + self.follow_up.baseline[rows],
            (nested.sets.max() + 1) * width,
        )[1]
        matrix, ones = vars(data.take(rows)), np.ones(len(rows))
        self.data = replace(
            data, **matrix, y=y, weights=ones, counts=ones, cells=data.cells[rows], follow_up=None
        )
        informative = by_outcome(sets, y, int(sets.max()) + 1).min(axis=1) > 0
        self.basis = absorb_groups(self, sets, informative[sets], "the sets")
        estimator = Conditional(sets, bias)
        estimator.notes = (
            f"{informative.sum():,} sets have a case and a control in the rows used.",
        )
        regression = Regression(estimator, NestedResults)
        regression.description = CoxRegression.description
        return regression

    def fit(self) -> CoxResults:
        """Fit the model to the whole sample."""
        return fit_imputations(self)
