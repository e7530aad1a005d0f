"""One table behind text, HTML, LaTeX and CSV."""

import csv
import html
import io
import numbers
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twophase.display.suppression import HIDDEN, hidden_rows, suppression_note

_WIDTH = 88
_LATEX = str.maketrans(
    {
        **{c: "\\" + c for c in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # a row that starts with [ or * would be read as part of the \\ before it
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)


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


@dataclass(frozen=True, repr=False)
class Summary:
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

    def _cells(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, the index first."""
        header = ["" if name is None else str(name) for name in self.frame.index.names]
        header += [str(name) for name in self.frame.columns]
        index = self.frame.index
        columns = [[str(v) for v in index.get_level_values(i)] for i in range(index.nlevels)]
        # A limit near 0 needs no more digits than its estimate, which leads the row.
        leading = self.frame.select_dtypes("float").iloc[:, :1].abs().sum(axis=1) >= 0.001
        columns += [
            [format_number(v, str(name), f) for v, f in zip(values.tolist(), leading, strict=True)]
            for name, values in self.frame.items()
        ]
        return header, [list(row) for row in zip(*columns, strict=True)]

    def as_text(self) -> str:
        header, rows = self._cells()
        labels = self.frame.index.nlevels
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        width = max(_WIDTH, sum(widths) + 2 * len(widths) - 2)
        gap = " " * min(5, (width - sum(widths)) // max(len(widths) - 1, 1))

        def line(cells: list[str]) -> str:
            pairs = enumerate(zip(cells, widths, strict=True))
            return gap.join(c.ljust(w) if i < labels else c.rjust(w) for i, (c, w) in pairs)

        lines = [self.title.center(width), "=" * width]
        indent = max((len(name) for name, _ in self.facts), default=0) + 3
        for name, value in self.facts:
            lines += _wrap(value, width, f"{name}:".ljust(indent))
        if self.facts and rows:
            lines.append("=" * width)
        if rows:
            lines += [line(header), "-" * width, *map(line, rows)]
        lines.append("=" * width)
        for note in self.notes:
            lines += _wrap(note, width, "- ")
        return "\n".join(text.rstrip() for text in lines)

    def as_html(self) -> str:
        header, rows = self._cells()
        labels = self.frame.index.nlevels

        def line(cells: Sequence[str], headings: int, left: int) -> str:
            parts = []
            for i, cell in enumerate(cells):
                tag, side = "th" if i < headings else "td", "left" if i < left else "right"
                parts.append(f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>')
            return f"<tr>{''.join(parts)}</tr>"

        # tex2jax_ignore keeps a notebook from reading $ in a label as mathematics.
        parts = ['<div class="twophase tex2jax_ignore mathjax_ignore">']
        if self.title:
            parts.append(f'<p class="title"><strong>{html.escape(self.title)}</strong></p>')
        if self.facts:
            parts += ['<table class="facts">', *(line(f, 1, 2) for f in self.facts), "</table>"]
        if rows:
            parts += ["<table><thead>", line(header, len(header), labels), "</thead><tbody>"]
            parts += [*(line(row, labels, labels) for row in rows), "</tbody></table>"]
        if self.notes:
            parts += ["<ul>", *(f"<li>{html.escape(note)}</li>" for note in self.notes), "</ul>"]
        return "\n".join([*parts, "</div>"])

    def as_latex(self) -> str:
        """Plain tabulars, which need no LaTeX package."""
        header, rows = self._cells()
        labels = self.frame.index.nlevels

        def line(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

        parts = [r"\begin{center}", rf"\textbf{{{self.title.translate(_LATEX)}}}\par\medskip"]
        if self.facts:
            parts += [r"\begin{tabular}{lp{0.65\linewidth}}", *map(line, self.facts)]
            parts.append(r"\end{tabular}\par\medskip")
        if rows:
            sides = "l" * labels + "r" * (len(header) - labels)
            parts += [rf"\begin{{tabular}}{{{sides}}}", r"\hline", line(header), r"\hline"]
            parts += [*map(line, rows), r"\hline", r"\end{tabular}"]
        parts.append(r"\end{center}")
        parts += [rf"{{\footnotesize {note.translate(_LATEX)}\par}}" for note in self.notes]
        return "\n".join(parts)

    def as_csv(self) -> str:
        """The table at full precision. Text that a spreadsheet would run gets a leading '."""
        index = self.frame.index
        rows = [[*(name or "" for name in index.names), *self.frame.columns]]
        for label, *values in self.frame.itertuples():
            rows.append([*(label if index.nlevels > 1 else [label]), *values])
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return output.getvalue()

    def to_frame(self) -> pd.DataFrame:
        return self.frame.copy()

    __repr__ = as_text
    _repr_html_ = to_html = as_html
    to_latex = as_latex
    to_csv = as_csv


def _wrap(text: str, width: int, lead: str) -> list[str]:
    indents = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
    return textwrap.wrap(text, width, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def _inert(value: Any) -> Any:
    if pd.isna(value):
        return ""
    if isinstance(value, numbers.Number):
        return value
    return f"'{value}" if str(value).lstrip().startswith(("=", "+", "-", "@")) else value


class Tabular(ABC):
    """Anything that prints as a table."""

    @abstractmethod
    def summary(self) -> Summary:
        """The table with its title, facts and notes."""

    def to_frame(self) -> pd.DataFrame:
        """The numbers, as a data frame."""
        return self.summary().to_frame()

    def to_html(self) -> str:
        """The summary as an HTML fragment."""
        return self.summary().as_html()

    def to_latex(self) -> str:
        """The summary as LaTeX."""
        return self.summary().as_latex()

    def to_csv(self) -> str:
        """The table as CSV text."""
        return self.summary().as_csv()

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
