"""Tables and figures in a Word document, set as journals ask for them."""

import io
import itertools
import re
from typing import Any

from twophase.display.layout import Layout

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")  # in XML
_INCHES = 6.7  # of the text's width
_CELL_SIZES = {"Cell": 9, "Narrow cell": 7}  # in points


class WordDocument:
    def __init__(self) -> None:
        import docx
        from docx.enum.style import WD_STYLE_TYPE
        from docx.shared import Inches, Pt, RGBColor

        self.document = docx.Document()
        page, styles = self.document.sections[0], self.document.styles
        page.left_margin = page.right_margin = Inches((8.5 - _INCHES) / 2)
        styles["Normal"].font.name, styles["Normal"].font.size = "Arial", Pt(10)
        for name in ("Title", "Heading 1", "Caption"):
            styles[name].font.color.rgb = RGBColor(0, 0, 0)
        styles["Title"].font.size, styles["Caption"].font.size = Pt(20), Pt(10)
        for name, size in (*_CELL_SIZES.items(), ("Note", 8)):
            style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            style.base_style, style.font.size = styles["Normal"], Pt(size)
            style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
            style.paragraph_format.line_spacing = 1
        properties = self.document.core_properties
        properties.author = properties.comments = ""

    def add_text(self, text: str, style: str = "Normal") -> Any:
        return self.document.add_paragraph(_UNWRITABLE.sub(" ", text), style)

    def add_figure(self, png: bytes, caption: str) -> None:
        from docx.shared import Inches

        picture = self.document.add_picture(io.BytesIO(png))
        scale = min(Inches(_INCHES - 0.7) / picture.width, Inches(7.5) / picture.height, 1)
        picture.width, picture.height = int(scale * picture.width), int(scale * picture.height)
        self.document.paragraphs[-1].paragraph_format.keep_with_next = True
        self.add_text(caption, "Caption")

    def add_table(self, layout: Layout) -> None:
        if layout.title:
            self.add_text(layout.title, "Caption").paragraph_format.keep_with_next = True
        if layout.rows:
            self._add_cells(layout)
        for note in (*(f"{name}: {value}" for name, value in layout.facts), *layout.notes):
            self.add_text(note, "Note")
        self.add_text("", "Note")

    def _add_cells(self, layout: Layout) -> None:
        from docx.enum.text import WD_ALIGN_PARAGRAPH
        from docx.shared import Inches

        spans = [span for _, span in layout.spanners]
        header = [[text for text, _ in layout.spanners]] if spans else []
        header.append(layout.header)
        style, inches = _widths(layout)
        style, widths = self.document.styles[style].style_id, list(map(Inches, inches))
        table, lines = self.document.add_table(0, len(widths)), [*header, *layout.rows]
        table.autofit = False
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        rules = {0: "top", len(header): "top", len(lines) - 1: "bottom"}
        for number, texts in enumerate(lines):
            row, is_header = table.add_row(), number < len(header)
            cells = row.cells
            if spans and not number:
                ends = itertools.accumulate(spans)
                cells = [
                    cells[end - n].merge(cells[end - 1]) for end, n in zip(ends, spans, strict=True)
                ]
            for position, (cell, text) in enumerate(zip(cells, texts, strict=True)):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = style  # by id, as looking a name up is slow
                paragraph.add_run(_UNWRITABLE.sub(" ", text)).bold = is_header or None
                paragraph.paragraph_format.keep_with_next = len(lines) < 40 or None
                if position >= (1 if spans and not number else layout.labels):
                    paragraph.alignment = (
                        WD_ALIGN_PARAGRAPH.CENTER
                        if spans and not number
                        else WD_ALIGN_PARAGRAPH.RIGHT
                    )
                if number in rules:
                    _rule(cell, {rules[number], *(["top"] if number == len(header) else [])})
            if is_header:
                row._tr.get_or_add_trPr().append(_element("w:tblHeader"))

    def as_bytes(self) -> bytes:
        buffer = io.BytesIO()
        self.document.save(buffer)
        return buffer.getvalue()


def _widths(layout: Layout) -> tuple[str, list[float]]:
    """A style, and each column's inches. Names and headings may wrap, but a number should not."""
    words = (max(map(len, ["", *text.split()])) for text in layout.header)
    lengths = [max(own, *map(len, cells)) for own, *cells in zip(words, *layout.rows, strict=True)]
    for style, points in _CELL_SIZES.items():  # noqa: B007
        needed = [0.2 + points / 72 * (0.51 * length + 0.8) for length in lengths]
        names, numbers = needed[: layout.labels], needed[layout.labels :]
        room = _INCHES - sum(numbers)
        if room >= min(sum(names), 1.2):
            break
    shrunk = min(max(room, 1.0) / sum(names), 1)
    widths = [shrunk * width for width in names] + numbers
    return style, [width * min(_INCHES / sum(widths), 1.15) for width in widths]


def _element(tag: str, **attributes: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(tag, {qn(f"w:{name}"): value for name, value in attributes.items()})


def _rule(cell: Any, sides: set[str]) -> None:
    """python-docx has no call for a cell's borders."""
    borders = _element("w:tcBorders")
    borders.extend(
        _element(f"w:{side}", val="single", sz="6") for side in sorted(sides, reverse=True)
    )
    cell._tc.get_or_add_tcPr().append(borders)
