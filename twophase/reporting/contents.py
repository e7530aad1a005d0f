"""What a report was given: each design and model once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from twophase.design.base import Design, parts_of
from twophase.display.summary import Summary, Tabular
from twophase.fitting.results import Results
from twophase.regression.prediction import Prediction
from twophase.reporting.coefficients import CoefficientComparison
from twophase.reporting.crude import SeparateFits
from twophase.validation.comparison import Comparison
from twophase.validation.cross_validation import CrossValidation


@dataclass
class Contents:
    """Whether it was passed, or is part of something passed.

    Attributes
    ----------
    entries : dict
        Results, and those of `fit_each`, by name.
    others : list
        Tables and figures, each with its name or None.
    """

    designs: list[Design] = field(default_factory=list)
    entries: dict[str, Any] = field(default_factory=dict)
    others: list[tuple[str | None, Any]] = field(default_factory=list)

    @property
    def results(self) -> dict[str, Results]:
        """Without the separate fits."""
        return {name: each for name, each in self.entries.items() if isinstance(each, Results)}

    def add(self, item: Any, name: Any = None) -> None:
        if isinstance(item, Results | SeparateFits):
            self._add_entry(item, name or None)
        elif isinstance(item, Mapping):
            for key, value in item.items():
                self.add(value, key)
        elif isinstance(item, Design):
            # One that differs only by its labels has the same scheme.
            if not any(parts_of(item).scheme is parts_of(d).scheme for d in self.designs):
                self.designs.append(item)
        elif isinstance(item, Tabular | Summary) and not isinstance(item, Prediction):
            if isinstance(item, Comparison | CoefficientComparison):
                self.add(item.results)
            if isinstance(item, CrossValidation):
                self.add(item.model.design)
            self.others.append((name, item))
        elif hasattr(getattr(item, "figure", None), "savefig"):
            self.others.append((name, item))
        else:
            raise TypeError(
                f"A report cannot hold a {type(item).__name__}. It takes designs, results, tables "
                "of this package and figures, but nothing with a row for each participant."
            )

    def _add_entry(self, entry: Any, name: Any) -> None:
        self.add((entry if isinstance(entry, Results) else next(iter(entry.values()))).model.design)
        for old, known in list(self.entries.items()):
            if known is entry:
                if name is None or not old.startswith("Model "):
                    return
                del self.entries[old]
        label = f"Model {len(self.entries) + 1}" if name is None else str(name)
        while label in self.entries:
            label += "'"
        self.entries[label] = entry

    @property
    def warnings(self) -> list[str]:
        found = [text for design in self.designs for text in parts_of(design).cautions]
        named: dict[str, list[str]] = {}
        for name, entry in self.entries.items():
            for result in [entry] if isinstance(entry, Results) else entry.values():
                texts = [*result.warnings, *result.model.domain.notes]
                if result.model.ignores_weights:
                    texts.append(
                        "Not corrected for the design, so it does not describe the population."
                    )
                for text in texts:
                    named.setdefault(text, []).append(name)
        found += [
            f"{', '.join(dict.fromkeys(own))}: {t}" for t, own in named.items() if t not in found
        ]
        return found + [text for _, item in self.others for text in getattr(item, "warnings", ())]
