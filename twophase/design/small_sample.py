"""The small-sample variance. docs/formulas.md gives its formulas and their reasons."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, group_sums, ratio, renumber, take_rows
from twophase.design.schemes.scheme import Scheme
from twophase.estimators.linear import whitener
from twophase.inference.covariance import Concentration, Concentrations, SmallSampleCovariance
from twophase.inference.influence import Influence, Redrawn

# Rows and cells that hold less of any variance than this cost under one df in a thousand.
_NEGLIGIBLE = 1e-3


class _Assisted(NamedTuple):
    """The variance on average over redrawn outcomes. Its rows are ``parts @ change``."""

    matrix: Array
    parts: tuple[Array, Array]
    change: Array


def small_sample_covariance(
    scheme: Scheme, influence: Influence, most_df: float
) -> SmallSampleCovariance:
    """`influence` has a row for every row of the scheme, and a column for each estimate."""
    room = np.ones(len(scheme.weights)) - influence.leverage
    room[room < 1e-8] = np.inf  # a row that is fitted exactly shows nothing of its variance
    weighted = (influence.values.T * (scheme.weights / np.sqrt(room))).T
    matrix, assisted, exact_rows = scheme.variance_of_sums(weighted).total, None, weighted[:0]
    if influence.redrawn is not None:
        assisted = _assisted(scheme, influence.redrawn, weighted, matrix)
        matrix = matrix + influence.redrawn.share * (assisted.matrix - matrix)
    if influence.spread is not None:
        exact_rows = influence.spread[np.isinf(room)] * scheme.weights[np.isinf(room), None]
    sources = partial(_concentrations, scheme, influence, room, weighted, assisted)
    return SmallSampleCovariance(matrix, most_df, sources, exact_rows)


def _assisted(scheme: Scheme, redrawn: Redrawn, weighted: Array, matrix: Array) -> _Assisted:
    size, width = weighted.shape
    own_cells = np.where(redrawn.observed, redrawn.cells[1], redrawn.cells[0])
    counts = np.bincount(own_cells, minlength=redrawn.cells.max() + 1)
    fractions = ratio(np.bincount(own_cells, scheme.phase_two.probabilities, len(counts)), counts)
    values = (np.moveaxis(redrawn.values, 2, 0) * redrawn.weights).reshape(width, -1).T
    chances = redrawn.chances.ravel()
    parts = _stratified_parts(values, redrawn.cells.ravel(), chances, fractions)
    assisted = cross_product(parts[0], chances) + cross_product(parts[1], chances)
    plain = sum(p.T @ p for p in _stratified_parts(weighted, own_cells, np.ones(size), fractions))
    # Calibration and the like change the redrawn rows' variance as they change the real rows'.
    change = _change(plain + 1e-3 * assisted, matrix + 1e-3 * assisted)
    return _Assisted(change.T @ assisted @ change, parts, change)


def _stratified_parts(
    values: Array, cells: Array, chances: Array, fractions: Array
) -> tuple[Array, Array]:
    """Each row's part of phase two's variance and of phase one's, for uncertain rows."""
    counts, squares = (np.bincount(cells, each, len(fractions)) for each in (chances, chances**2))
    means = ratio(group_sums((values.T * chances).T, cells, len(counts)), counts[:, None])
    factors = (1 - fractions) / np.maximum(1 - ratio(squares, counts**2), 0.25)  # n/(n - 1)
    of_draw = (values - take_rows(means, cells)).T * np.sqrt(factors)[cells]
    return of_draw.T, (values.T * np.sqrt(fractions)[cells]).T


def _change(before: Array, after: Array) -> Array:
    """The matrix R with R' before R = after that stretches along axes which the two share."""
    if np.abs(after - before).max() < 1e-12 * before.diagonal().min():
        return np.eye(len(before))
    whitening = whitener(before)
    stretches, axes = np.linalg.eigh(whitening.T @ after @ whitening)
    axes = whitening @ axes
    return axes * np.sqrt(np.maximum(stretches, 0)) @ axes.T @ before


def _concentrations(
    scheme: Scheme, influence: Influence, room: Array, weighted: Array, assisted: _Assisted | None
) -> Concentrations:
    real, cells = _real_rows(scheme, weighted)
    tails, redrawn = real, influence.redrawn
    if redrawn is not None and assisted is not None:
        share = redrawn.share
        masses = (share * redrawn.chances.ravel()) ** 0.25
        rows = [(assisted.change.T @ part.T * masses).T for part in assisted.parts]
        total = (1 - share) * real.total + share * assisted.matrix
        tails = _heavy_rows([(1 - share) ** 0.25 * real.rows, *rows], total)
        # The redrawn rows' share of the variance does not depend on the cells' estimated spread.
        cells = replace(cells, total=cells.total / (1 - share))
    return Concentrations(cells, _expected_rows(scheme, influence, room), tails, real)


def _shares(rows: Array, whitening: Array) -> Array:
    """The most of any contrast's variance that each row holds."""
    standardised = whitening.T @ rows.T
    return np.einsum("ij,ij->j", standardised, standardised)


def _heavy_rows(parts: list[Array], total: Array) -> Concentration:
    whitening = whitener(total)
    heavy = [rows[_shares(rows, whitening) > _NEGLIGIBLE] for rows in parts]
    return Concentration(np.vstack(heavy), total)


def _real_rows(scheme: Scheme, weighted: Array) -> tuple[Concentration, Concentration]:
    """The variance's concentration in rows, and Satterthwaite's (1946) in cells."""
    cells, fractions = scheme.cells, scheme.phase_two.probabilities
    counts, residuals = np.bincount(cells), scheme.phase_two.residuals(weighted)
    means = ratio(group_sums(residuals, cells, len(counts)), counts[:, None])
    factors = np.sqrt((1 - fractions) * ratio(counts, counts - 1)[cells])
    of_draw = ((residuals - take_rows(means, cells)).T * factors).T
    of_cohort = (weighted.T * np.sqrt(fractions)).T
    total = of_draw.T @ of_draw + of_cohort.T @ of_cohort
    cell_df = np.maximum(counts - 1, 1)
    cell_shares = np.minimum(np.bincount(cells, _shares(of_draw, whitener(total))), 1)
    kept = (cell_shares / cell_df > _NEGLIGIBLE)[cells]
    scaled = of_draw[kept] / cell_df[cells[kept], None] ** 0.25
    by_cell = Concentration(scaled, total, renumber(cells[kept], len(counts))[1])
    return _heavy_rows([of_draw, of_cohort], total), by_cell


def _expected_rows(scheme: Scheme, influence: Influence, room: Array) -> Concentration:
    """Bell and McCaffrey's (2002) concentration, which gives a group of m rows m - 1 df."""
    width = influence.values.shape[1]
    if influence.spread is None:
        return Concentration(np.empty((0, width)), np.eye(width))
    rows = influence.spread.T * scheme.weights
    return _heavy_rows([(rows / room**0.25).T], rows @ rows.T)
