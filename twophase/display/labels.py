"""What columns and their levels are called in tables and figures."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from twophase.checks import OptionError, suggestion
from twophase.display.summary import Tabular


@dataclass(frozen=True)
class Labels:
    """Texts by column, or by a pair of a column and a level."""

    texts: Mapping[Any, str] = field(default_factory=dict)

    def updated(self, labels: Mapping[Any, Any] | None) -> "Labels":
        if labels is None:
            return self
        if not isinstance(labels, Mapping) or not all(isinstance(t, str) for t in labels.values()):
            raise OptionError(
                'labels must be a dict of texts, as in {"sex": "Sex", ("sex", 1): "Female"}.'
            )
        return Labels({**self.texts, **labels})

    def refuse_misspelt(self, columns: Collection[str]) -> None:
        """Other names may be expressions, or columns of another frame."""
        for key in self.texts:
            name = key[0] if isinstance(key, tuple) else key
            if name not in columns and str(name).casefold() in map(str.casefold, columns):
                raise OptionError(
                    f"labels has {name!r}, which is no column.{suggestion(name, columns)}"
                )

    def of(self, name: Any) -> str:
        return self.texts.get(name, str(name))

    def level(self, name: Any, level: Any) -> str:
        return self.texts.get(
            (name, level), f"{level:,.10g}" if isinstance(level, float) else str(level)
        )

    def of_level(self, name: Any, level: Any) -> str:
        return f"{self.of(name)}: {self.level(name, level)}"


@dataclass(frozen=True, repr=False, eq=False)
class Labelled(Tabular):
    """A table that looks its texts up when it is shown."""

    labels: Labels
