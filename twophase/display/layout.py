"""A table whose cells are already text, as plain text, HTML or LaTeX."""

import html
import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

_WIDTH = 88
_GREEK = ("alpha", "beta", "gamma", "delta", "epsilon", "kappa", "lambda")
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
        "×": r"$\times$",
        "−": "$-$",
        "μ": r"$\mu$",
        **{letter: f"${{\\{name}}}$" for letter, name in zip("αβγδεκλ", _GREEK, strict=True)},
    }
)


@dataclass(frozen=True)
class Layout:
    """The first `labels` columns name the rows.

    Attributes
    ----------
    spanners : list
        Headings above the header, each with how many columns it spans; empty if there are none.
    """

    title: str
    facts: Sequence[tuple[str, str]]
    spanners: list[tuple[str, int]]
    header: list[str]
    rows: list[list[str]]
    labels: int
    notes: Sequence[str]

    @property
    def widths(self) -> list[int]:
        """Of the columns, in characters."""
        return [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]

    def as_text(self) -> str:
        widths = self.widths
        ends = list(itertools.accumulate(span for _, span in self.spanners))
        for (text, span), end in zip(self.spanners, ends, strict=True):
            widths[end - span] += max(len(text) - sum(widths[end - span : end]) - 2 * (span - 1), 0)
        width = max(_WIDTH, sum(widths) + 2 * len(widths) - 2)
        gap = " " * min(5, (width - sum(widths)) // max(len(widths) - 1, 1))

        def line(cells: list[str]) -> str:
            pairs = enumerate(zip(cells, widths, strict=True))
            return gap.join(c.ljust(w) if i < self.labels else c.rjust(w) for i, (c, w) in pairs)

        lines = [self.title.center(width), "=" * width]
        indent = max((len(name) for name, _ in self.facts), default=0) + 3
        for name, value in self.facts:
            lines += _wrap(value, width, f"{name}:".ljust(indent))
        if self.facts and self.rows:
            lines.append("=" * width)
        if self.rows and self.spanners:
            spans = zip(self.spanners, ends, strict=True)
            lines.append(
                gap.join(
                    t.center(sum(widths[e - n : e]) + len(gap) * (n - 1)) for (t, n), e in spans
                )
            )
        if self.rows:
            lines += [line(self.header), "-" * width, *map(line, self.rows)]
        lines.append("=" * width)
        for note in self.notes:
            lines += _wrap(note, width, "- ")
        return "\n".join(text.rstrip() for text in lines)

    def as_html(self) -> str:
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
        if self.rows:
            parts.append("<table><thead>")
            if self.spanners:
                cells = (
                    f'<th colspan="{n}" style="text-align:center">{html.escape(t)}</th>'
                    for t, n in self.spanners
                )
                parts.append(f"<tr>{''.join(cells)}</tr>")
            parts += [line(self.header, len(self.header), self.labels), "</thead><tbody>"]
            parts += [
                *(line(row, self.labels, self.labels) for row in self.rows),
                "</tbody></table>",
            ]
        if self.notes:
            parts += ["<ul>", *(f"<li>{html.escape(note)}</li>" for note in self.notes), "</ul>"]
        return "\n".join([*parts, "</div>"])

    def as_latex(self) -> str:
        """Plain tabulars, which need no LaTeX package. A wide one is set smaller."""

        def line(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

        parts = [
            r"\begin{center}",
            rf"\textbf{{{self.title.translate(_LATEX)}}}\par\nopagebreak\medskip",
        ]
        if self.facts:
            parts += [r"\begin{tabular}{lp{0.65\linewidth}}", *map(line, self.facts)]
            parts.append(r"\end{tabular}\par\nopagebreak\medskip")
        if self.rows:
            if (width := sum(self.widths) + 2 * len(self.header)) > 72:
                size = (
                    r"\footnotesize" if width < 86 else r"\scriptsize" if width < 96 else r"\tiny"
                )
                parts.append(size + r"\setlength{\tabcolsep}{3pt}")
            sides = "l" * self.labels + "r" * (len(self.header) - self.labels)
            parts += [rf"\begin{{tabular}}{{{sides}}}", r"\hline"]
            if self.spanners:
                cells = (
                    rf"\multicolumn{{{n}}}{{c}}{{{t.translate(_LATEX)}}}" for t, n in self.spanners
                )
                parts.append(" & ".join(cells) + r" \\")
            parts += [
                line(self.header),
                r"\hline",
                *map(line, self.rows),
                r"\hline",
                r"\end{tabular}",
            ]
        parts.append(r"\end{center}")
        parts += [
            rf"{{\footnotesize\noindent {note.translate(_LATEX)}\par}}" for note in self.notes
        ]
        return "\n".join(parts)


def _wrap(text: str, width: int, lead: str) -> list[str]:
    indents = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
    return textwrap.wrap(text, width, break_on_hyphens=False, **indents)  # type: ignore[arg-type]
