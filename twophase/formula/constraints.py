"""Hypotheses about coefficients, as a matrix and a right side."""

from typing import Any

import numpy as np
import patsy

from twophase.arrays import Array
from twophase.checks import listing
from twophase.formula.coding import Coding


def read_constraints(hypothesis: Any, coding: Coding) -> tuple[Array, Array, list[str]]:
    """From a term's name, text such as "a = b, c = 0", a matrix, or a pair (matrix, values)."""
    if isinstance(hypothesis, str) and hypothesis in coding.slices:
        hypothesis = np.eye(len(coding.names))[coding.slices[hypothesis]]
    try:
        constraint = patsy.DesignInfo(list(coding.names)).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(
            f"The hypothesis could not be read: {error}\n"
            f"The coefficients are {listing(coding.names, 30)}."
        ) from None
    matrix, values = constraint.coefs, constraint.constants[:, 0]
    labels = [f"{_spelt(row, coding)} = {values[i]:g}" for i, row in enumerate(matrix)]
    return matrix, values, labels


def _spelt(row: Array, coding: Coding) -> str:
    parts = []
    for j in np.flatnonzero(row):
        multiple = "" if abs(row[j]) == 1 else f"{abs(row[j]):g}*"
        parts.append(f"{'-' if row[j] < 0 else '+'} {multiple}{coding.names[j]}")
    return " ".join(parts).removeprefix("+ ")
