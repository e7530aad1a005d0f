"""The flow diagram: from the cohort, through the sample, to each analysis."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from twophase.design.parts import DesignParts
from twophase.display import figures
from twophase.fitting.results import Results

_MOST_ANALYSES = 4


class _Stage(NamedTuple):
    text: str
    people: int
    cases: int | None


def _cases(parts: DesignParts, results: Mapping[str, Results]) -> tuple[int | None, int | None]:
    """In the cohort and in the sample, if it was drawn on an outcome that a model has."""
    for model in (result.model for result in results.values()):
        data, cells = model.data, model.domain.cells
        is_of_people = data.is_binary and len(data) == len(cells)
        if is_of_people and (j := parts.strata.outcome_variable(data.y, cells)) is not None:
            is_case = parts.strata.keys[:, j] == parts.strata.keys[cells[data.y.argmax()], j]
            in_cohort = int(parts.sizes @ is_case) if parts.has_phase_one else None
            return in_cohort, int(parts.scheme.counts @ is_case[parts.scheme.cells])
    return None, None


def _analyses(results: Mapping[str, Results]) -> list[tuple[_Stage, str]]:
    """Models of the same people share a box. Each comes with why it lacks the others."""
    names: dict[tuple[int, int | None, str], list[str]] = {}
    for name, result in results.items():
        model, data = result.model, result.model.data
        cases = (
            int(data.y @ data.counts) if data.is_binary and len(data) == len(model.domain) else None
        )
        reasons = ["outside the subgroup"] if model.subset else []
        reasons += ["with missing values"] if model.domain.lost else []
        names.setdefault((result.nobs, cases, " or ".join(reasons)), []).append(name)
    return [
        (_Stage("Analysed" if len(names) == 1 else ", ".join(own), people, cases), why)
        for (people, cases, why), own in list(names.items())[:_MOST_ANALYSES]
    ]


def flow_diagram(parts: DesignParts, results: Mapping[str, Results], least: int) -> Any:
    """Counts under `least` are not given. Returns the axes."""

    def number(count: int) -> str:
        return f"fewer than {least}" if 0 < count < least else f"{count:,}"

    def box(x: float, y: float, text: str, width: int, colour: str = "#EAF2F8") -> None:
        text = "\n".join(figures.label(line, width) for line in text.split("\n"))
        frame = {"boxstyle": "round,pad=0.6", "facecolor": colour, "edgecolor": figures.GREY}
        ax.text(x, y, text, ha="center", va="center", bbox=frame, fontsize=9)

    def stage(x: float, y: float, each: _Stage, width: int = 40) -> None:
        cases = "" if each.cases is None else f" ({number(each.cases)} cases)"
        box(x, y, f"{each.text}\nn = {number(each.people)}{cases}", width)

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        ax.annotate(
            "", end, start, arrowprops={"arrowstyle": "-|>", "color": figures.GREY}, zorder=0
        )

    (in_cohort, in_sample), analyses = _cases(parts, results), _analyses(results)
    top, bottom = 1.0 if parts.has_phase_one else 0.0, -1.0 if analyses else 0.0
    ax = figures.axes(None, (7, 0.9 + 1.3 * (top - bottom)))
    ax.set(xlim=(-1, 1), ylim=(bottom - 0.35, top + 0.3))
    ax.set_axis_off()
    if parts.has_phase_one:
        everyone = round(parts.sizes.sum())
        stage(0, 1, _Stage("Cohort", everyone, in_cohort))
        arrow((0, 1), (0, 0.2))
        arrow((0, 0.52), (0.34, 0.52))
        box(0.58, 0.52, f"Not sampled\nn = {number(everyone - parts.people)}", 24, "white")
    stage(0, 0, _Stage("Sampled", parts.people, in_sample))
    for x, (each, why) in zip(
        np.linspace(-1, 1, 2 * len(analyses) + 1)[1::2], analyses, strict=True
    ):
        arrow((0, -0.15), (x, -0.76))
        lost, width = f"{number(parts.people - each.people)} {why}", 84 // len(analyses)
        if why and len(analyses) == 1:
            arrow((0, -0.48), (0.28, -0.48))
            box(0.62, -0.48, f"Left out\n{lost}", 28, "white")
        stage(
            x,
            -1,
            each._replace(text=f"{each.text}\nwithout {lost}")
            if why and len(analyses) > 1
            else each,
            width,
        )
    return ax
