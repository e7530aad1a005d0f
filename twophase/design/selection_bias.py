"""Zadrozny's four kinds of selection, read off a design."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.columns import read_levels
from twophase.data.frames import column_of
from twophase.design.core import Core
from twophase.design.strata import separates
from twophase.design.variance import Scheme
from twophase.display.summary import Summary, Tabular

_LEARNERS = {
    "logistic regression": "local",
    "Bayes classifier": "local",
    "hard-margin SVM": "local",
    "naive Bayes": "global",
    "trees and forests": "global",
    "soft-margin SVM": "global",
}
# Each kind: what it means, and its effect on local and on global learners.
_KINDS = {
    "none": ("selection ignores the outcome and the features", "unaffected", "unaffected"),
    "feature": (
        "selection depends on features, and not otherwise on the outcome",
        "unaffected, if the model is right",
        "biased",
    ),
    "label": (
        "selection depends on the outcome alone",
        "risks biased; a prior correction suffices",
        "risks biased",
    ),
    "complete": ("selection depends on the outcome and on features", "biased", "biased"),
}


@dataclass(frozen=True, repr=False)
class SelectionBias(Tabular):
    """The kind of selection that a design has for one outcome.

    Attributes
    ----------
    kind : {"none", "feature", "label", "complete"}
    features : tuple of str
        The variables besides the outcome that selection depends on.
    """

    kind: str
    outcome: str
    features: tuple[str, ...]

    def summary(self) -> Summary:
        """What the selection does to each kind of learner, if nothing corrects it."""
        meaning, local, other = _KINDS[self.kind]
        frame = pd.DataFrame({"type": _LEARNERS}).rename_axis("learner")
        frame["without correction"] = np.where(frame["type"] == "local", local, other)
        notes = [
            "In large samples a local learner depends only on the risk given the features. "
            "A global one also depends on how the features are distributed (Zadrozny 2004)."
        ]
        if self.kind == "feature":
            notes.append(
                f"This holds only if the predictors include or determine {listing(self.features)}. "
                "Otherwise every learner needs a correction."
            )
        facts = [("Outcome", self.outcome), ("Kind", f"{self.kind}: {meaning}")]
        return Summary("Selection bias", frame, facts, notes)


def classify(core: Core, outcome: str) -> SelectionBias:
    y = read_levels(column_of(core.data, outcome), outcome)
    if core.drawn_on is None:
        raise ValueError(
            "Bare weights do not say what selection depended on. Build the WeightedDesign with "
            "strata=, naming the variables that set the probabilities."
        )
    scheme = core.scheme.uncalibrated
    names = [variable.name for variable in core.drawn_on]
    if not core.strata.variables:
        on_outcome = any(outcome in variable.columns for variable in core.drawn_on)
        on_features = any(variable.columns != (outcome,) for variable in core.drawn_on)
    else:
        own = [j for j, v in enumerate(core.drawn_on) if v.columns == (outcome,)]
        rest = [j for j in range(len(names)) if j not in own]
        by_features, by_outcome = (core.strata.coarsened(k)[1][scheme.cells] for k in (rest, own))
        if not own and separates(scheme.cells, y.codes):  # the strata hold it under another name
            by_features, by_outcome = by_outcome, y.codes
        elif not own and not _one_rate(core, scheme, scheme.cells):
            raise ValueError(
                "The weights vary within the strata, so selection depended on something else too. "
                "Add it to strata=."
            )
        on_outcome, on_features = (
            not _one_rate(core, scheme, g) for g in (by_features, by_outcome)
        )
    kind = ("none", "feature", "label", "complete")[2 * on_outcome + on_features]
    features = tuple(name for name in names if name != outcome) if on_features else ()
    return SelectionBias(kind, outcome, features)


def _one_rate(core: Core, scheme: Scheme, groups: Array) -> bool:
    """Whether one sampling rate explains each group of rows, up to rounding of the counts."""
    sampled = np.bincount(scheme.cells)[scheme.cells]
    slack = (1 - 1e-9) / sampled if core.has_phase_one else np.full(len(sampled), 1e-9)
    limits = pd.DataFrame({"low": 1 - slack, "high": 1 + slack}).div(scheme.weights, axis=0)
    by_group = limits.groupby(groups)
    return bool((by_group["low"].max() <= by_group["high"].min()).all())
