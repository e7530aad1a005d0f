"""Figures from plain frames. Series differ in shape as well as colour."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twophase.arrays import Array

# Okabe and Ito's palette, which colour-blind readers can tell apart; its yellow is too pale.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
_MARKERS = "osD^vPX*"
_LINES = ("-", "--", "-.", ":")


def style(i: int) -> dict[str, Any]:
    return {
        "color": COLOURS[i % len(COLOURS)],
        "marker": _MARKERS[i % len(_MARKERS)],
        "linestyle": _LINES[i % len(_LINES)],
    }


def label(text: Any, width: int = 48) -> str:
    """User text for matplotlib, which reads $ as mathematics and hides a leading underscore."""
    wrapped = textwrap.fill(str(text), width).replace("$", r"\$")
    return f" {wrapped}" if wrapped.startswith("_") else wrapped


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.4)) -> Any:
    """The given axes, or new ones."""
    return grid(1, 1, size)[0, 0] if ax is None else ax


def grid(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> Any:
    import matplotlib.pyplot as plt

    options = {"figsize": size, "layout": "constrained", "squeeze": False, **shared}
    return plt.subplots(rows, columns, **options)[1]


def finish(ax: Any, xlabel: str, ylabel: str = "", *, legend: bool = False) -> Any:
    ax.set_xlabel(label(xlabel, 70))
    ax.set_ylabel(label(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    if legend:  # beside the axes, where it cannot cover the data
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1.01, 1), fontsize="small")
    return ax


def name_rows(ax: Any, names: Sequence[Any]) -> None:
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def interval_plot(
    frames: Mapping[str, pd.DataFrame],
    xlabel: str,
    *,
    reference: float | None = None,
    log: bool = False,
    ax: Any = None,
) -> Any:
    """A forest plot of frames whose first column is the estimate, with `lower` and `upper`."""
    names = list(dict.fromkeys(name for frame in frames.values() for name in frame.index))
    ax = axes(ax, (7.5, 1.3 + len(names) * (0.2 + 0.13 * len(frames))))
    for i, (series, frame) in enumerate(frames.items()):
        shift = 0.7 * ((i + 0.5) / len(frames) - 0.5)
        rows = np.array([names.index(name) for name in frame.index]) + shift
        look = style(i) | {"linestyle": "none"}
        ax.hlines(rows, frame["lower"], frame["upper"], color=look["color"])
        ax.plot(frame.iloc[:, 0], rows, markersize=5, label=label(series, 28), **look)
    if reference is not None:
        ax.axvline(reference, color=GREY, linestyle="--", linewidth=1, zorder=0)
    if log:
        log_axis(ax, "x")
    name_rows(ax, names)
    return finish(ax, xlabel, legend=len(frames) > 1)


def band_plot(
    frames: Mapping[str, pd.DataFrame],
    xlabel: str,
    ylabel: str,
    *,
    reference: float | None = None,
    log: bool = False,
    ax: Any = None,
) -> Any:
    """Curves with their limits, from frames like those of `interval_plot` on a numeric index."""
    ax = axes(ax)
    for i, (series, unsorted) in enumerate(frames.items()):
        frame, look = unsorted.sort_index(), style(i) | {"marker": ""}
        x = frame.index.to_numpy(float)
        ax.fill_between(
            x, frame["lower"], frame["upper"], color=look["color"], alpha=0.18, linewidth=0
        )
        ax.plot(x, frame.iloc[:, 0], label=label(series, 28), **look)
    if reference is not None:
        ax.axhline(reference, color=GREY, linestyle="--", linewidth=1, zorder=0)
    if log:
        log_axis(ax, "y")
    return finish(ax, xlabel, ylabel, legend=len(frames) > 1)


def log_axis(ax: Any, which: str) -> None:
    """A logarithmic axis labelled with ordinary numbers."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    span = high / low
    steps = (1,) if span > 300 else (1, 2, 5) if span > 6 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def paired_bars(frame: pd.DataFrame, xlabel: str, ax: Any = None) -> Any:
    """Two columns of a frame as horizontal bars, a pair for each row."""
    ax = axes(ax, (8, 1.3 + 0.32 * len(frame)))
    for i, (name, values) in enumerate(frame.items()):
        rows = np.arange(len(frame)) + 0.4 * i - 0.2
        bars = ax.barh(rows, values, 0.38, color=COLOURS[i], label=name, hatch="///" * i)
        ax.bar_label(bars, [f"{v:.1f}" for v in values], padding=2, fontsize="x-small")
    ax.margins(x=0.08)
    name_rows(ax, list(frame.index))
    return finish(ax, xlabel, legend=True)


def quantile_points(values: Array, most: int) -> tuple[Array, Array]:
    """The points of a normal quantile plot."""
    count = min(len(values), most)
    levels = (np.arange(count) + 0.5) / count
    return special.ndtri(levels), np.quantile(values, levels, method="hazen")
