"""A regression's terms as the rows of a paper's table."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from twophase.arrays import Array
from twophase.data.columns import Coded
from twophase.display.labels import Labels
from twophase.fitting.exposure import Exposure
from twophase.fitting.model import Model
from twophase.regression.contrasts import rows_at

_PERCENTILES = (0.1, 0.25, 0.5, 0.75, 0.9)


class Part(NamedTuple):
    """A column or an expression, at a level if it has one."""

    name: str
    level: Any = None


class Row(NamedTuple):
    """`contrast` is of the shown coefficients, and 0 for a reference.

    `counts` has the cases and the others at a factor's level, or in all.
    """

    parts: tuple[Part, ...]
    contrast: Array
    counts: tuple[int, int] | None = None
    is_on_curve: bool = False

    def text(self, labels: Labels) -> str:
        texts = (
            labels.of(n) if level is None else labels.of_level(n, level) for n, level in self.parts
        )
        return " × ".join(texts) or "Intercept"


def _curves(model: Model) -> dict[str, list[str]]:
    """The columns that have several numeric coefficients to themselves, with their terms."""
    encoder = model.data.encoder
    found: dict[str, list[str]] = {}
    for text, expression in encoder.formula.factors.items():
        if (
            text in encoder.coding.slices
            and text not in encoder.levels
            and len(expression.columns) == 1
        ):
            found.setdefault(expression.columns[0], []).append(text)
    widths = {t: s.stop - s.start for t, s in encoder.coding.slices.items()}
    return {name: terms for name, terms in found.items() if sum(widths[t] for t in terms) > 1}


def _curve_rows(model: Model, name: str, terms: list[str], values: dict[str, Any]) -> Iterator[Row]:
    exposure, coding = Exposure(model.data, name), model.data.encoder.coding
    if name not in values:
        values[name] = (
            exposure.reference,
            sorted({*exposure.quantiles(_PERCENTILES), exposure.reference}),
        )
    reference, points = values[name]
    rows, is_own = (
        rows_at(model, {name: (exposure, [reference, *points])}),
        np.zeros(len(coding.names)),
    )
    for term in terms:
        is_own[coding.slices[term]] = 1
    for point, row in zip(points, rows[1:], strict=True):
        yield Row((Part(name, float(point)),), (row - rows[0]) * is_own, None, True)


def _counts(model: Model, rows: Array | float) -> tuple[int, int] | None:
    data = model.data
    if data.owners is not None:  # a person may have intervals at several levels
        return None
    is_case = data.y == 1 if np.isin(data.y, (0, 1)).all() else np.zeros(len(data), dtype=bool)
    return int(data.counts @ (is_case * rows)), int(data.counts @ (~is_case * rows))


def _column_parts(model: Model, text: str, contrast: Array | None, width: int) -> list[Part]:
    """What each of a factor's columns is. One that is no indicator keeps its number."""
    encoder = model.data.encoder
    name = encoder.formula.factors[text].name
    if contrast is None:
        return [Part(name)] if width == 1 else [Part(name, f"[{j}]") for j in range(width)]
    return [
        Part(
            name,
            encoder.levels[text][column.argmax()]
            if np.abs(column).sum() == column.max() == 1
            else f"[{j}]",
        )
        for j, column in enumerate(contrast.T)
    ]


def _block_rows(
    model: Model, block: dict[str, Array | None], start: int, factors: dict[str, Any]
) -> Iterator[Row]:
    encoder = model.data.encoder
    itself, (text, contrast) = (
        np.eye(len(encoder.coding.names))[start:],
        next(iter(block.items()), ("", None)),
    )
    if len(block) == 1 and contrast is not None and contrast.shape[1] < len(contrast):
        name, reference = (
            encoder.formula.factors[text].name,
            contrast[contrast.any(axis=1).argmin()],
        )
        for position, level in enumerate(encoder.levels[text]):
            difference = (contrast[position] - reference) @ itself[: contrast.shape[1]]
            yield Row(
                (Part(name, level),), difference, _counts(model, factors[text].codes == position)
            )
        return
    if len(block) == 1 and contrast is None and np.isin(factors[text], (0, 1)).all():
        name = encoder.formula.factors[text].name  # an indicator is a factor of two levels
        for level in (0, 1):
            yield Row(
                (Part(name, level),), level * itself[0], _counts(model, factors[text] == level)
            )
        return
    each = [_column_parts(model, t, c, _width(factors[t], c)) for t, c in block.items()]
    # As in patsy, the first factor's columns vary fastest.
    for parts, row in zip(itertools.product(*reversed(each)), itself, strict=False):
        yield Row(parts[::-1], row, _counts(model, 1.0) if len(block) == 1 else None)


def _width(value: Any, contrast: Array | None) -> int:
    if isinstance(value, Coded):
        assert contrast is not None
        return contrast.shape[1]
    return 1 if value.ndim == 1 else value.shape[1]


def readable_rows(model: Model, values: dict[str, Any]) -> tuple[list[Row], list[str]]:
    """In the formula's order, and the terms that have no row.

    A curve is shown at some percentiles. `values` keeps those, for the next model to share.
    """
    encoder, data = model.data.encoder, model.data
    coding, factors, curves = (
        encoder.coding,
        encoder.factor_values(data.columns, len(data)),
        _curves(model),
    )
    curved = {text: name for name, terms in curves.items() for text in terms}
    of_term: dict[str, list[Row]] = {}
    left_out, start = [], 0
    for block in coding.blocks:
        term = next(
            t for t, columns in coding.slices.items() if columns.start <= start < columns.stop
        )
        if len(block) > 1 and not curved.keys().isdisjoint(block):
            # The others' own coefficients hold where the curve's columns are 0, which is nowhere.
            left_out += [*(text for text in block if text not in curved), term]
        elif term not in curved:
            of_term.setdefault(term, []).extend(_block_rows(model, block, start, factors))
        elif term == curves[curved[term]][0]:
            of_term[term] = list(_curve_rows(model, curved[term], curves[curved[term]], values))
        start += int(np.prod([_width(factors[text], contrast) for text, contrast in block.items()]))
    order = [":".join(term) or "Intercept" for term in sorted(encoder.formula.terms, key=len)]
    is_shown, rows = np.isin(coding.names, model.coding.names), []
    shown = [term for term in of_term if term not in left_out]
    for term in sorted(shown, key=lambda name: order.index(name) if name in order else len(order)):
        # A term that matching took up has no rows, and nor has its reference.
        own = [row for row in of_term[term] if not row.contrast[~is_shown].any()]
        rows += own if any(row.contrast.any() for row in own) else []
    return [row._replace(contrast=row.contrast[is_shown]) for row in rows], [
        term for term in dict.fromkeys(left_out) if term in coding.slices
    ]
