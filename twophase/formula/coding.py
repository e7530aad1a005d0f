"""Lay evaluated factors out as matrix columns."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from twophase.arrays import Array
from twophase.data.columns import Coded, Column
from twophase.limits import check_matrix

Term = tuple[str, ...]


@dataclass(frozen=True)
class Coding:
    """The columns of a matrix, as plain data. patsy's DesignInfo cannot be pickled.

    A block is a product of factors, each with its contrast matrix or None if it is numeric.
    """

    names: tuple[str, ...]
    slices: dict[str, slice]
    blocks: tuple[dict[str, Array | None], ...]

    def build(self, values: Mapping[str, Column], size: int) -> Array:
        """The matrix, column-major, as every later step works down columns."""
        matrix = np.empty((size, len(self.names)), order="F")
        targets = iter(matrix.T)
        for block in self.blocks:
            parts = [_vectors(values[code], contrast) for code, contrast in block.items()]
            # As in patsy, the first factor's columns vary fastest.
            for vectors in itertools.product(*reversed(parts)):
                target = next(targets)
                target[:] = vectors[0] if vectors else 1.0
                for vector in vectors[1:]:
                    target *= vector
        return matrix

    def without_zeros(self, values: Mapping[str, Column]) -> tuple["Coding", Array]:
        """Without the columns that a constant factor makes 0, and the positions of the others."""
        blocks, positions, start = [], [], 0
        for block in self.blocks:
            kept, own, stride = dict(block), np.zeros(1, dtype=np.intp), 1
            for code, contrast in block.items():
                value = values[code]
                width = _width(value) if contrast is None else contrast.shape[1]
                used = np.arange(width)
                if contrast is not None and isinstance(value, Coded) and not np.ptp(value.codes):
                    used = np.flatnonzero(contrast[value.codes[0]])
                    kept[code] = contrast[:, used]
                own, stride = np.add.outer(stride * used, own).ravel(), stride * width
            blocks.append(kept)
            positions += (start + own).tolist()
            start += stride
        names = tuple(self.names[j] for j in positions)
        return Coding(names, {}, tuple(blocks)), np.array(positions, dtype=np.intp)

    def only(self, kept: Array) -> "Coding":
        """The names and terms of some columns. It builds no matrix."""
        before = np.r_[0, np.cumsum(kept)].tolist()
        slices = {
            t: slice(before[c.start], before[c.stop])
            for t, c in self.slices.items()
            if kept[c].any()
        }
        return Coding(tuple(np.array(self.names)[kept].tolist()), slices, ())

    def terms_of(self, flagged: Array) -> list[str]:
        """The terms that own any flagged column."""
        return [term for term, columns in self.slices.items() if flagged[columns].any()]


def _vectors(value: Column, contrast: Array | None) -> Sequence[Array]:
    if isinstance(value, Coded):
        assert contrast is not None
        return [np.take(column, value.codes) for column in contrast.T]
    return [value] if value.ndim == 1 else list(value.T)


def _width(value: Column) -> int:
    return len(value.levels) if isinstance(value, Coded) else math.prod(value.shape[1:])


def check_size(
    terms: Sequence[Term], values: Mapping[str, Column], size: int, is_for_learner: bool = False
) -> None:
    """Refuse a matrix past the limits, before anything of its size is made."""
    least = {c: _width(v) - 1 if isinstance(v, Coded) else _width(v) for c, v in values.items()}
    widths = {":".join(term): math.prod(max(least[c], 1) for c in term) for term in terms}
    check_matrix(
        size, sum(widths.values()), max(widths, key=widths.__getitem__, default=""), is_for_learner
    )


def contrast_coding(
    terms: Sequence[Term], values: Mapping[str, Column], contrasts: Mapping[str, Any]
) -> Coding:
    """The full-rank coding for regression, with the names and order that statsmodels gives."""
    if terms[:1] == [()] and all(getattr(value, "ndim", 0) == 1 for value in values.values()):
        names = [":".join(term) or "Intercept" for term in terms]  # plain numbers need no coding
        slices = {name: slice(j, j + 1) for j, name in enumerate(names)}
        return Coding(tuple(names), slices, tuple(dict.fromkeys(term) for term in terms))
    # patsy needs only each factor's kind, so it is shown no rows.
    kinds = {
        code: patsy.builtins.C([], contrasts[code], levels=value.levels)
        if isinstance(value, Coded)
        else np.empty((0, _width(value)))
        for code, value in values.items()
    }
    termlist = [patsy.Term([patsy.LookupFactor(code) for code in term]) for term in terms]
    no_names = patsy.EvalEnvironment([])
    try:
        info = patsy.design_matrix_builders([termlist], lambda: iter([kinds]), no_names)[0]
    except patsy.PatsyError as error:
        raise ValueError(f"A contrast in the formula does not fit its factor: {error}") from None
    blocks = tuple(
        {f.name(): getattr(part.contrast_matrices.get(f), "matrix", None) for f in part.factors}
        for parts in info.term_codings.values()
        for part in parts
    )
    return Coding(tuple(info.column_names), dict(info.term_name_slices), blocks)


def indicator_coding(
    terms: Sequence[Term], values: Mapping[str, Column], *, every_level: bool = False
) -> Coding:
    """No intercept and no reference level. Two levels need one column, unless `every_level`."""
    names: list[str] = []
    slices, blocks = {}, []
    for term in filter(None, terms):
        block: dict[str, Array | None] = {}
        labels = []
        for code in term:
            value = values[code]
            if isinstance(value, Coded):
                first = 1 if len(value.levels) == 2 and (value.is_boolean or not every_level) else 0
                block[code] = np.eye(len(value.levels))[:, first:]
                shown = value.levels[first:]
                labels.append([code if level is True else f"{code}={level}" for level in shown])
            else:
                block[code] = None
                width = _width(value)
                labels.append([f"{code}.{j}" for j in range(width)] if width > 1 else [code])
        start = len(names)
        names += [":".join(reversed(parts)) for parts in itertools.product(*reversed(labels))]
        slices[":".join(term)] = slice(start, len(names))
        blocks.append(block)
    return Coding(tuple(names), slices, tuple(blocks))
