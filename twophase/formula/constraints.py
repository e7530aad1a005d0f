"""Hypotheses about coefficients, as a matrix and a right side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import patsy

from twophase.arrays import Array
from twophase.checks import listing
from twophase.formula.coding import Coding


def _coefficients_of(text: str, coding: Coding) -> Sequence[str]:
    """Those of a term, whose factors may come in any order; other text stays as it is."""

    def factors(term: str) -> list[str]:
        return sorted(term.replace(" ", "").split(":"))

    terms = (columns for term, columns in coding.slices.items() if factors(term) == factors(text))
    columns = next(terms, None)
    return [text] if columns is None else coding.names[columns]


def read_constraints(hypothesis: Any, coding: Coding) -> tuple[Array, Array, list[str]]:
    """From names of terms, text such as "a = b, c = 0", a matrix, or a pair (matrix, values)."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        hypothesis = [each for text in texts for each in _coefficients_of(text, coding)]
    try:
        constraint = patsy.DesignInfo(list(coding.names)).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(
            f"The hypothesis could not be read: {error}\n"
            f"The coefficients are {listing(coding.names, 30)}."
        ) from None
    matrix, values = constraint.coefs, constraint.constants[:, 0]
    labels = [f"{_spelt(row, coding)} = {values[i] + 0:g}" for i, row in enumerate(matrix)]
    return matrix, values, labels


def _spelt(row: Array, coding: Coding) -> str:
    parts = []
    for j in np.flatnonzero(row):
        multiple = "" if abs(row[j]) == 1 else f"{abs(row[j]):g}*"
        parts.append(f"{'-' if row[j] < 0 else '+'} {multiple}{coding.names[j]}")
    return " ".join(parts).removeprefix("+ ")
