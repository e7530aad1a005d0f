"""One table behind text, HTML, LaTeX, CSV and Word."""

import csv
import io
import itertools
import numbers
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twophase.display.layout import Layout
from twophase.display.suppression import HIDDEN, hidden_rows, suppression_note
from twophase.display.word import WordDocument
from twophase.files import write_atomically

FilePath = str | os.PathLike[str]


def format_number(value: Any, column: str = "", fixed: bool = False) -> str:
    """A value as tables show it. What does not exist is blank."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    number = float(value)
    if isinstance(value, numbers.Integral):
        return f"{int(number):,}"
    if column in ("df", "df_denom"):
        return f"{number:,.0f}" if number >= 100 or number.is_integer() else f"{number:.1f}"
    if column.startswith(("P>", "pvalue")):
        return "<0.0001" if number < 0.0001 else f"{number:.4f}"
    fixed &= column not in ("se", "std err", "weight", "probability")
    if number == 0 or 0.001 <= abs(number) < 1000 or (fixed and abs(number) < 1):
        return f"{number:.{5 if column in ('coef', 'std err') else 4}f}"
    return f"{number:,.1f}" if 1000 <= abs(number) < 1e10 else f"{number:.3e}"


def _written(text: str, path: FilePath | None) -> Any:
    if path is None:
        return text
    if hasattr(path, "write"):
        path.write(text)
    else:
        write_atomically(Path(path), text)
    return None


class Exports(ABC):
    """As in pandas, each returns its text, or writes it to a path or an open file."""

    @abstractmethod
    def summary(self) -> "Summary":
        """The table with its title, facts and notes."""

    def to_html(self, path: FilePath | None = None) -> Any:
        """The summary as an HTML fragment."""
        return _written(self.summary().as_html(), path)

    def to_latex(self, path: FilePath | None = None) -> Any:
        """The summary as LaTeX."""
        return _written(self.summary().as_latex(), path)

    def to_csv(self, path: FilePath | None = None) -> Any:
        """The table as CSV."""
        return _written(self.summary().as_csv(), path)

    def to_docx(self, path: FilePath) -> None:
        """Write the summary as a Word document, whose table can be edited."""
        document = WordDocument()
        document.add_table(self.summary().layout())
        write_atomically(Path(path), document.as_bytes())


@dataclass(frozen=True, repr=False)
class Summary(Exports):
    """A titled table, with facts above it and notes below.

    Examples
    --------
    >>> import pandas as pd
    >>> "a\\\\_b" in Summary("Title", pd.DataFrame({"n": [1]}, index=["a_b"])).as_latex()
    True
    """

    title: str
    frame: pd.DataFrame
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    counts: Any = None  # of the sampled people that each row describes

    def without_small_cells(self, least: int) -> "Summary":
        """With the rows hidden that describe fewer than `least` people, or would give them away."""
        if self.counts is None or not (hidden := hidden_rows(np.asarray(self.counts), least)).any():
            return self
        frame = self.frame.astype(object)
        frame.iloc[hidden] = HIDDEN
        return replace(self, frame=frame, notes=[*self.notes, suppression_note(least)])

    def layout(self) -> Layout:
        """With its cells as text. A name that repeats down a leading column stands once."""
        index, headings = self.frame.index, self.frame.columns
        header = ["" if name is None else str(name) for name in index.names]
        header += [str(name) for name in headings.get_level_values(-1)]
        columns = [[str(v) for v in index.get_level_values(i)] for i in range(index.nlevels)]
        if index.nlevels > 1:
            columns[0] = [
                v if v != before else ""
                for v, before in zip(columns[0], [None, *columns[0]], strict=False)
            ]
        # A limit near 0 needs no more digits than its estimate, which leads the row.
        leading = self.frame.select_dtypes("float").iloc[:, :1].abs().sum(axis=1) >= 0.001
        columns += [
            [format_number(v, name, f) for v, f in zip(values.tolist(), leading, strict=True)]
            for name, (_, values) in zip(header[index.nlevels :], self.frame.items(), strict=True)
        ]
        spanners = []
        if headings.nlevels > 1:
            runs = itertools.groupby(map(str, headings.get_level_values(0)))
            spanners = [("", index.nlevels), *((text, len(list(run))) for text, run in runs)]
        rows = [list(row) for row in zip(*columns, strict=True)]
        return Layout(self.title, self.facts, spanners, header, rows, index.nlevels, self.notes)

    def summary(self) -> "Summary":
        return self

    def as_text(self) -> str:
        return self.layout().as_text()

    def as_html(self) -> str:
        return self.layout().as_html()

    def as_latex(self) -> str:
        return self.layout().as_latex()

    def as_csv(self) -> str:
        """The table at full precision. Text that a spreadsheet would run gets a leading '."""
        index = self.frame.index
        headings = (
            ": ".join(filter(None, map(str, h))) if isinstance(h, tuple) else h
            for h in self.frame.columns
        )
        rows = [[*(name or "" for name in index.names), *headings]]
        for label, *values in self.frame.itertuples():
            rows.append([*(label if index.nlevels > 1 else [label]), *values])
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return output.getvalue()

    def to_frame(self) -> pd.DataFrame:
        return self.frame.copy()

    __repr__ = as_text
    _repr_html_ = as_html


def _inert(value: Any) -> Any:
    if pd.isna(value):
        return ""
    if isinstance(value, numbers.Number):
        return value
    return f"'{value}" if str(value).lstrip().startswith(("=", "+", "-", "@")) else value


class Tabular(Exports):
    """Anything that prints as a table."""

    def to_frame(self) -> pd.DataFrame:
        """The numbers, as a data frame."""
        return self.summary().to_frame()

    def __repr__(self) -> str:
        return self._preview().as_text()

    def _repr_html_(self) -> str:
        return self._preview().as_html()

    def _preview(self) -> Summary:
        summary = self.summary()
        if len(summary.frame) <= 250:
            return summary
        note = f"These are the first 30 of {len(summary.frame):,} rows; to_frame() has them all."
        return replace(summary, frame=summary.frame.iloc[:30], notes=[note, *summary.notes])


@dataclass(frozen=True, repr=False, eq=False)
class Table(Tabular):
    """A result that is only a table."""

    content: Summary

    @property
    def table(self) -> pd.DataFrame:
        return self.to_frame()

    def summary(self) -> Summary:
        """The table with its notes."""
        return self.content

    def summary_frame(self) -> pd.DataFrame:
        """statsmodels' name for `to_frame`."""
        return self.to_frame()
