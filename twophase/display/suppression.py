"""Which cells of a table to hide, so that no small group of people can be made out."""

import numpy as np

from twophase.arrays import Array

HIDDEN = "hidden"


def _is_small(counts: Array, least: int) -> Array:
    return (counts > 0) & (counts < least)


def _covering(chosen: Array, counts: Array, least: int) -> Array:
    """The chosen rows and the next smallest, until there are two and no column's sum is small."""
    chosen = chosen.copy()
    for row in np.argsort(counts.sum(axis=1) + np.where(counts.any(axis=1), 0, np.inf)):
        if chosen.sum() > 1 and not _is_small(counts[chosen].sum(axis=0), least).any():
            break
        chosen[row] = True
    return chosen


def hidden_rows(counts: Array, least: int) -> Array:
    """Of a list of counts whose total is known."""
    is_small = _is_small(counts, least)
    return _covering(is_small, counts[:, None], least) if is_small.any() else is_small


def hidden_cells(counts: Array, least: int) -> Array:
    """Of a table with its rows' totals in a first column, which `counts` lacks.

    They form a rectangle, so that none follows from the totals of its row and its column.
    """
    is_small, hidden = _is_small(counts, least), np.zeros((len(counts), counts.shape[1] + 1), bool)
    if not is_small.any():
        return hidden
    rows, columns = is_small.sum(axis=1) > 0, is_small.sum(axis=0) > 0
    columns = _covering(columns, counts[rows].T, least)
    rows = _covering(rows, counts[:, columns], least)
    gives_away = columns.sum() < 2 or _is_small(counts[rows][:, columns].sum(axis=1), least).any()
    return np.outer(rows, np.r_[gives_away, columns])


def suppression_note(least: int) -> str:
    return (
        f"Cells of fewer than {least} sampled people are hidden, with enough others that they "
        "cannot be had by subtraction. min_count= changes that."
    )
