"""ROC, calibration and decision curves of one or several models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from twophase.display.figures import GREY, axes, finish, label, style

_SIZE = (6.8, 4.4)
_REFERENCE = {"color": GREY, "linewidth": 1, "zorder": 0}


def _line(i: int, name: str) -> dict[str, Any]:
    return style(i) | {"marker": None, "label": label(name, 24)}


def roc_plot(frames: Mapping[str, pd.DataFrame], ax: Any = None) -> Any:
    ax = axes(ax, _SIZE)
    for i, (name, frame) in enumerate(frames.items()):
        points = frame.iloc[np.linspace(0, len(frame) - 1, min(len(frame), 2000)).astype(int)]
        ax.plot(1 - points["specificity"], points["sensitivity"], **_line(i, name))
    ax.plot([0, 1], [0, 1], label="chance", **_REFERENCE)
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    return finish(ax, "1 - specificity", "Sensitivity", legend=True)


def calibration_plot(frames: Mapping[str, pd.DataFrame], ax: Any = None) -> Any:
    ax = axes(ax, _SIZE)
    for i, (name, frame) in enumerate(frames.items()):
        look = style(i) | {"label": label(name, 24), "markersize": 4, "linewidth": 1}
        ax.plot(frame["predicted"], frame["observed"], **look)
        bars = frame["predicted"], frame["lower"], frame["upper"]
        ax.vlines(*bars, color=look["color"], alpha=0.4, linewidth=1)
    top = 1.04 * max(f[["predicted", "upper", "observed"]].max().max() for f in frames.values())
    ax.plot([0, top], [0, top], label="perfect", **_REFERENCE)
    ax.set(xlim=(0, top), ylim=(0, top))
    return finish(ax, "Predicted risk", "Observed risk (95% interval)", legend=True)


def decision_plot(frames: Mapping[str, pd.DataFrame], ax: Any = None) -> Any:
    ax = axes(ax, _SIZE)
    for i, (name, frame) in enumerate(frames.items()):
        ax.plot(frame.index, frame["net_benefit"], **_line(i, name))
    if len(frames) == 1:
        ax.fill_between(frame.index, frame["lower"], frame["upper"], alpha=0.2, linewidth=0)
    ax.plot(frame.index, frame["treat_all"], label="treat all", **_REFERENCE)
    ax.axhline(0, label="treat none", linestyle=":", **_REFERENCE)
    top = max(0.01, *(f[["upper", "treat_all"]].max().max() for f in frames.values()))
    ax.set_ylim(-0.25 * top, 1.05 * top)
    return finish(ax, "Risk threshold", "Net benefit", legend=True)


PLOTS = {"roc": roc_plot, "calibration": calibration_plot, "decision": decision_plot}
TITLES = {
    "roc": "ROC curve",
    "calibration": "Calibration curve, with 95% limits",
    "decision": "Decision curve",
}
