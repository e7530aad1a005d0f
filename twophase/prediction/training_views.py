"""A correction's training sets, as tables and as a figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twophase.checks import OptionError, listing
from twophase.data.columns import Coded
from twophase.display import figures
from twophase.fitting.data import ModelData
from twophase.fitting.model import Model
from twophase.limits import MAX_TRAINING_ROWS
from twophase.prediction.ensemble import Ensemble
from twophase.prediction.resampling.training import TrainingSet


def _group_labels(data: ModelData) -> list[str]:
    strata = data.strata
    holds_outcome = strata.outcome_variable(data.y, data.cells) is not None
    labels = []
    for rows in data.members:
        parts = [strata.label(data.cells[rows[0]])] if strata.variables else []
        if not holds_outcome:
            parts.append("cases" if data.y[rows[0]] else "controls")
        labels.append(", ".join(parts))
    return labels


def training_table(ensemble: Ensemble) -> pd.DataFrame:
    """For each stratum: its rows, their mean weight, and its rows in the first training set."""
    data = ensemble.correction.data
    groups, first = data.groups, ensemble.training_set(0)
    sampled = np.bincount(groups)
    columns = {
        "sampled": sampled,
        "design weight": np.bincount(groups, data.weights) / sampled,
        "training weight": np.bincount(groups, ensemble.correction.weights) / sampled,
        "rows in set 0": np.bincount(groups[first.rows], first.counts, len(sampled)).round(),
    }
    frame = pd.DataFrame(columns, pd.Index(_group_labels(data), name="stratum"))
    return frame.astype({"rows in set 0": int})


def training_frame(model: Model, training: TrainingSet, expand: bool) -> pd.DataFrame:
    data, rows = model.data, model.domain.rows[training.rows]
    names = [*model.response.expression.columns, *data.encoder.formula.predictors]
    names += sorted(data.strata.column_names)
    frame = model.parts.data[list(dict.fromkeys(names))].iloc[rows].copy()
    for name, column in (training.columns or {}).items():
        real = data.columns[name][training.rows]
        if not isinstance(column, Coded) and not np.array_equal(column, real):  # type: ignore[arg-type]
            frame[name] = np.where(frame[name].isna(), np.nan, column)
    counts = np.ones(len(frame), dtype=int) if training.counts is None else training.counts
    if training.weights is not None:
        frame["training_weight" if "weight" in frame else "weight"] = training.weights
    if not expand:
        frame["training_count" if "count" in frame else "count"] = counts
        return frame
    if training.size > MAX_TRAINING_ROWS:
        raise ValueError(
            f"This training set has {training.size:,.0f} rows, and the limit is "
            f"{MAX_TRAINING_ROWS:,}. Pass expand=False to get each row once, with its count."
        )
    whole = np.diff(np.floor(np.cumsum(counts) + 0.5), prepend=0).astype(np.intp)
    return frame.iloc[np.repeat(np.arange(len(frame)), whole)]


def synthetic_figure(data: ModelData, training: TrainingSet, names: Sequence[str] | None) -> Any:
    """One panel for each feature and each of the eight largest strata."""
    numeric = {
        name: (real, new)
        for name, new in (training.columns or {}).items()
        if not isinstance(real := data.columns[name], Coded)
        and not isinstance(new, Coded)
        and not np.array_equal(new, real[training.rows])
    }
    if names is None:
        names = list(numeric)[:6]
    names = [names] if isinstance(names, str) else names
    if not names or not set(names) <= set(numeric):
        raise OptionError(
            f"The features that are drawn anew are: {listing(numeric, 30) or 'none'}."
        )
    shown = np.sort(np.argsort(-np.bincount(data.groups), kind="stable")[:8])
    size = (1 + 2.2 * max(len(shown), 2), 1 + 1.9 * len(names))
    panels = figures.grid(len(names), len(shown), size, sharex=True, sharey="row")
    labels, groups = _group_labels(data), data.groups[training.rows]
    for name, row in zip(names, panels, strict=True):
        real, new = numeric[name]
        for group, ax in zip(shown, row, strict=True):
            points = figures.quantile_points(real[data.members[group]], 200)
            ax.plot(*points, "o", color=figures.COLOURS[0], markersize=2.5, label="real")
            line = figures.quantile_points(new[groups == group], 200)
            ax.plot(*line, color=figures.COLOURS[1], linewidth=1.2, label="synthetic")
            xlabel = "Normal quantile" if name == names[-1] else ""
            figures.finish(ax, xlabel, name if ax is row[0] else "")
    for group, ax in zip(shown, panels[0], strict=True):
        ax.set_title(figures.label(labels[group], 24), fontsize="small")
    figure = panels[0, 0].figure
    handles = panels[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
    return figure
