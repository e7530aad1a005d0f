"""The small-sample variance. docs/formulas.md gives its formulas and their reasons."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, group_means, ratio, renumber, take_rows
from twophase.design.schemes.clusters import clusters_of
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
    exact_rows = np.vstack([exact_rows, influence.undetermined])
    sources = partial(_concentrations, scheme, influence, room, weighted, assisted)
    return SmallSampleCovariance(matrix, most_df, sources, exact_rows)


def _assisted(scheme: Scheme, redrawn: Redrawn, weighted: Array, matrix: Array) -> _Assisted:
    width, people = weighted.shape[1], scheme.counts
    own_cells = np.where(redrawn.observed, redrawn.cells[1], redrawn.cells[0])
    chances, size = scheme.phase_two.probabilities[:, None], redrawn.cells.max() + 1
    fractions = group_means(chances, own_cells, size, people)[:, 0]
    values = (np.moveaxis(redrawn.values, 2, 0) * redrawn.weights).reshape(width, -1).T
    expected = (redrawn.chances * people).ravel()
    parts = _stratified_parts(
        values, redrawn.cells.ravel(), expected, redrawn.chances.ravel(), fractions
    )
    assisted = cross_product(parts[0], expected) + cross_product(parts[1], expected)
    real_parts = _stratified_parts(weighted, own_cells, people, 1.0, fractions)
    plain = cross_product(real_parts[0], people) + cross_product(real_parts[1], people)
    # Calibration and the like change the redrawn rows' variance as they change the real rows'.
    change = _change(plain + 1e-3 * assisted, matrix + 1e-3 * assisted)
    return _Assisted(change.T @ assisted @ change, parts, change)


def _stratified_parts(
    values: Array, cells: Array, expected: Array, chances: Array | float, fractions: Array
) -> tuple[Array, Array]:
    """Each row's part of phase two's variance and of phase one's.

    A row is `expected` to stand for so many people, each of whom is there with its chance.
    """
    counts, squares = (np.bincount(cells, expected * k, len(fractions)) for k in (1, chances))
    means = group_means(values, cells, len(counts), expected)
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
        unseen = _heavy_rows(rows, total, np.tile(scheme.counts, 2))
        tails = Concentration(np.vstack([(1 - share) ** 0.25 * real.rows, unseen.rows]), total)
        # The redrawn rows' share of the variance does not depend on the cells' estimated spread.
        cells = replace(cells, total=cells.total / (1 - share))
    return Concentrations(cells, _expected_rows(scheme, influence, room), tails, real)


def _shares(rows: Array, whitening: Array) -> Array:
    """The most of any contrast's variance that each row holds."""
    standardised = whitening.T @ rows.T
    return np.einsum("ij,ij->j", standardised, standardised)


def _heavy_rows(parts: list[Array], total: Array, counts: Array) -> Concentration:
    """A row that stands for several people gets the sum of their fourth powers."""
    whitening, heavy = whitener(total), []
    for rows in parts:
        is_heavy = _shares(rows, whitening) > _NEGLIGIBLE
        heavy.append(rows[is_heavy] * counts[is_heavy, None] ** 0.25)
    return Concentration(np.vstack(heavy), total)


def _real_rows(scheme: Scheme, weighted: Array) -> tuple[Concentration, Concentration]:
    """The variance's concentration in rows, and Satterthwaite's (1946) in cells."""
    cells, fractions = scheme.cells, scheme.phase_two.probabilities
    people, residuals = scheme.counts, scheme.phase_two.residuals(weighted)
    counts = np.bincount(cells, people)
    means = group_means(residuals, cells, len(counts), people)
    factors = np.sqrt((1 - fractions) * ratio(counts, counts - 1)[cells])
    of_draw = ((residuals - take_rows(means, cells)).T * factors).T
    of_cohort = (weighted.T * np.sqrt(fractions)).T
    if clusters := clusters_of(scheme):
        of_units = clusters.deviations(weighted, scheme.phase_two)
        total = of_units.T @ of_units
        real = _heavy_rows([of_units], total, np.ones(len(of_units)))
        of_draw *= len(clusters.member_units) > len(cells)  # 0 where there is no second phase
    else:
        total = cross_product(of_draw, people) + cross_product(of_cohort, people)
        real = _heavy_rows([of_draw, of_cohort], total, people)
    cell_df = np.maximum(counts - 1, 1)
    cell_shares = np.minimum(np.bincount(cells, people * _shares(of_draw, whitener(total))), 1)
    kept = (cell_shares / cell_df > _NEGLIGIBLE)[cells]
    scaled = of_draw[kept] * (people[kept] ** 0.5 / cell_df[cells[kept]] ** 0.25)[:, None]
    return real, Concentration(scaled, total, renumber(cells[kept], len(counts))[1])


def _expected_rows(scheme: Scheme, influence: Influence, room: Array) -> Concentration:
    """Bell and McCaffrey's (2002) concentration, which gives a group of m rows m - 1 df."""
    width = influence.values.shape[1]
    if clusters := clusters_of(scheme):
        spread = influence.values if influence.spread is None else influence.spread
        rows, sizes = spread * scheme.weights[:, None], clusters.stratum_sizes
        room = room * (np.maximum(1 - 1 / sizes, 0.5) / (1 - 1 / len(sizes)))[clusters.units]
        return Concentration(rows / room[:, None] ** 0.25, rows.T @ rows, clusters.units)
    if influence.spread is None:
        return Concentration(np.empty((0, width)), np.eye(width))
    rows = influence.spread.T * scheme.weights
    return _heavy_rows([(rows / room**0.25).T], cross_product(rows.T, scheme.counts), scheme.counts)
