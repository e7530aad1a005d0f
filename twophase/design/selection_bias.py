"""Zadrozny's four kinds of selection, read off a design."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import listing
from twophase.data.columns import read_levels
from twophase.data.frames import column_of
from twophase.design.parts import DesignParts
from twophase.design.schemes.scheme import PhaseTwo
from twophase.design.strata import separates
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


def classify(parts: DesignParts, outcome: str) -> SelectionBias:
    y = read_levels(column_of(parts.data, outcome), outcome)
    parts.require_population("The kind of selection")
    if parts.drawn_on is None:
        raise ValueError(
            "Bare weights do not say what selection depended on. Build the WeightedDesign with "
            "strata=, naming the variables that set the probabilities."
        )
    draw = parts.scheme.phase_two.draw
    names = [variable.name for variable in parts.drawn_on]
    if not parts.strata.variables:
        on_outcome = any(outcome in variable.columns for variable in parts.drawn_on)
        on_features = any(variable.columns != (outcome,) for variable in parts.drawn_on)
    else:
        own = [j for j, v in enumerate(parts.drawn_on) if v.columns == (outcome,)]
        rest = [j for j in range(len(names)) if j not in own]
        by_features, by_outcome = (parts.strata.coarsened(k)[1][draw.cells] for k in (rest, own))
        if not own and separates(draw.cells, y.codes):  # the strata hold it under another name
            by_features, by_outcome = by_outcome, y.codes
        elif not own and not _one_rate(parts, draw, draw.cells):
            raise ValueError(
                "The weights vary within the strata, so selection depended on something else too. "
                "Add it to strata=."
            )
        on_outcome, on_features = (not _one_rate(parts, draw, g) for g in (by_features, by_outcome))
    if not on_features:
        return SelectionBias("label" if on_outcome else "none", outcome, ())
    features = tuple(name for name in names if name != outcome)
    return SelectionBias("complete" if on_outcome else "feature", outcome, features)


def _one_rate(parts: DesignParts, draw: PhaseTwo, groups: Array) -> bool:
    """Whether one sampling rate explains each group of rows, up to rounding of the counts."""
    sampled = np.bincount(draw.cells, draw.counts)[draw.cells]
    slack = (1 - 1e-9) / sampled if parts.has_phase_one else np.full(len(sampled), 1e-9)
    limits = pd.DataFrame({"low": 1 - slack, "high": 1 + slack}).div(draw.weights, axis=0)
    by_group = limits.groupby(groups)
    return bool((by_group["low"].max() <= by_group["high"].min()).all())
