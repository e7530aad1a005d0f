"""The population's risk had everyone had one exposure, and what follows from such risks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twophase.arrays import Array
from twophase.checks import choose, lists_options, warn
from twophase.data.columns import Columns
from twophase.design.groups import read_groups
from twophase.display.figures import band_plot, interval_plot
from twophase.display.labels import Labels
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.inference.estimates import Estimate, Estimates, derived, with_limits_of_parts

_KINDS = ("levels", "differences", "ratios")


class Scenario(NamedTuple):
    """Columns that replace the fitted rows' own, and which of those rows to average over."""

    changes: Columns
    among: Array | float = 1.0


class Place(NamedTuple):
    """What a row of standardised estimates is. `group` is empty without ``by=``."""

    kind: str
    group: str
    value: Any


@dataclass(frozen=True, repr=False, eq=False)
class Standardised(Estimates):
    """Risks or means, and then each one's difference from the first and its ratio to it."""

    places: Sequence[Place] = ()
    exposure: str = ""
    is_curve: bool = False
    labels: Labels = field(default_factory=Labels)

    def plot(self, ax: Any = None, *, kind: str = "levels") -> Any:
        """Draw the "levels", "differences" or "ratios", each on its own scale; return the axes.

        For a measurement this is its dose-response curve.
        """
        reference = dict(zip(_KINDS, (None, 0, 1), strict=True))[choose("kind", kind, _KINDS)]
        table, frames = self.to_frame(), {}
        for group in dict.fromkeys(place.group for place in self.places):
            rows = [i for i, p in enumerate(self.places) if (p.kind, p.group) == (kind, group)]
            frames[group] = table.iloc[rows].set_axis([self.places[i].value for i in rows])
        text = f"{self.title if kind == 'levels' else kind.capitalize()} (95% interval)"
        options = {"reference": reference, "log": kind == "ratios", "ax": ax}
        if self.is_curve:
            return band_plot(frames, self.labels.of(self.exposure), text, **options)
        named = {
            g: f.rename(lambda v: self.labels.of_level(self.exposure, v)) for g, f in frames.items()
        }
        return interval_plot(named, text, **options)


class Standardization(ABC):
    """For results that can average their risks over the population."""

    model: Model

    @abstractmethod
    def _averaged(
        self, scenarios: Sequence[Scenario], time: float | None, notes: list[str]
    ) -> list[Estimate]:
        """The mean prediction under each scenario. What a reader should know joins `notes`."""

    @property
    def _noun(self) -> str:
        return "risk" if np.isin(self.model.data.y, (0, 1)).all() else "mean"

    def _groups(self, by: str | None) -> dict[str, Array | float]:
        if by is None:
            return {"": 1.0}
        parts = self.model.parts
        groups = read_groups(parts.data.iloc[self.model.domain.rows], by).trimmed()
        return {
            parts.labels.of_level(by, level): groups.codes == j
            for j, level in enumerate(groups.levels)
        }

    @lists_options
    def standardize(
        self, exposure: str, *, values: Any = None, by: str | None = None, time: float | None = None
    ) -> Standardised:
        """The population's risk if everyone had each exposure, with differences and ratios.

        R: ``svypredmeans``. The estimates are causal only if the formula holds all confounders.

        Parameters
        ----------
        exposure : str
            A column that the formula uses.
        values : list, optional
            The values to set, the reference first; by default, its levels or some percentiles.
        by : str, optional
            A column within whose levels to average.
        time : float
            For a Cox model: the horizon of the risks.

        Returns
        -------
        Estimates
            Its `plot` draws the risks, or with `kind=` their "differences" or "ratios".
        """
        self.model.require_rows()
        chosen, groups, noun = Exposure.of(self.model.data, exposure), self._groups(by), self._noun
        values = chosen.values(values)
        for note in (notes := chosen.beyond_range(values)):
            warn(note)
        scenarios = [
            Scenario(chosen.for_everyone(v), among) for among in groups.values() for v in values
        ]
        risks, rows, places = iter(self._averaged(scenarios, time, notes)), {}, []
        for group in groups:
            levels = [next(risks) for _ in values]
            for kind, value, name, estimate in self._with_contrasts(chosen.name, values, levels):
                rows[name if by is None else (group, name)] = estimate
                places.append(Place(kind, group, value))
        model = self.model
        facts = [
            ("Formula", model.formula),
            ("Method", model.title),
            model.parts.scheme.variance_fact,
        ]
        return Standardised(
            f"Population-standardised {noun}s",
            rows,
            facts,
            [*model.cautions, *dict.fromkeys(notes)],
            places=places,
            exposure=chosen.name,
            is_curve=not chosen.is_factor and len(values) > 3,
            labels=model.labels,
        )

    def _with_contrasts(
        self, exposure: str, values: list[Any], levels: list[Estimate]
    ) -> list[tuple[str, Any, str, Estimate]]:
        noun, first = self._noun, levels[0]
        rows = [
            ("levels", v, f"{noun}, {exposure}={v}", e) for v, e in zip(values, levels, strict=True)
        ]
        for value, level in zip(values[1:], levels[1:], strict=True):
            difference = of_two(level, first, lambda a, b: a - b)
            if noun == "risk" and self.model.domain.scheme.small_sample:
                difference = with_limits_of_parts(difference, level, first)
            against = f"{value} vs {values[0]}"
            rows.append(("differences", value, f"{noun} difference, {against}", difference))
            rows.append(
                (
                    "ratios",
                    value,
                    f"{noun} ratio, {against}",
                    of_two(level, first, np.divide, "log"),
                )
            )
        return rows


def of_two(
    first: Estimate, second: Estimate, function: Callable[[Any, Any], Any], scale: str = "plain"
) -> Estimate:
    def of_pair(pair: pd.Series) -> Any:
        return function(pair[0], pair[1])

    return derived({0: first, 1: second}, of_pair, scale)["derived"]
