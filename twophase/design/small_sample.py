"""The small-sample variance. docs/formulas.md gives its formulas and their reasons."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array, cross_product, group_sums, ratio, renumber, take_rows
from twophase.design.schemes.scheme import Scheme
from twophase.estimators.linear import whitener
from twophase.inference.covariance import Concentration, SmallSampleCovariance
from twophase.inference.influence import Influence, Redrawn

# Rows and cells that hold less of any variance than this cost under one df in a thousand.
_NEGLIGIBLE = 1e-3


def small_sample_covariance(
    scheme: Scheme, influence: Influence, most_df: float
) -> SmallSampleCovariance:
    """`influence` has a row for every row of the scheme, and a column for each estimate."""
    room = 1 - np.broadcast_to(influence.leverage, len(scheme.weights))
    is_exact = room < 1e-8
    values = (influence.values.T / np.sqrt(np.where(is_exact, np.inf, room))).T
    matrix, weighted = scheme.variance(values).total, (values.T * scheme.weights).T
    rows, cells = _real_rows(scheme, weighted)
    real = _heavy_rows(rows, cells.total)
    tails, share = real, 0.0
    if influence.redrawn is not None:
        share = influence.redrawn.share
        assisted, tails = _assisted(scheme, influence.redrawn, weighted, matrix, real)
        matrix = (1 - share) * matrix + share * assisted
    # The redrawn rows' share of the variance does not depend on the cells' estimated spread.
    cells = replace(cells, total=cells.total / (1 - share))
    expected, exact_rows = _expected_rows(scheme, influence, room, is_exact)
    return SmallSampleCovariance(matrix, most_df, cells, expected, tails, real, exact_rows)


def _shares(rows: Array, total: Array) -> Array:
    """The most of any contrast's variance that each row holds."""
    standardised = whitener(total).T @ rows.T
    return np.einsum("ij,ij->j", standardised, standardised)


def _heavy_rows(rows: Array, total: Array) -> Concentration:
    return Concentration(rows[_shares(rows, total) > _NEGLIGIBLE], total)


def _real_rows(scheme: Scheme, weighted: Array) -> tuple[Array, Concentration]:
    """Each row's part of the variance, and Satterthwaite's (1946) concentration of it in cells."""
    cells, fractions = scheme.cells, scheme.phase_two.probabilities
    counts, residuals = np.bincount(cells), scheme.phase_two.residuals(weighted)
    means = ratio(group_sums(residuals, cells, len(counts)), counts[:, None])
    factors = np.sqrt((1 - fractions) * ratio(counts, counts - 1)[cells])
    of_draw = ((residuals - take_rows(means, cells)).T * factors).T
    of_cohort = (weighted.T * np.sqrt(fractions)).T
    total = of_draw.T @ of_draw + of_cohort.T @ of_cohort
    cell_df = np.maximum(counts - 1, 1)
    cell_shares = np.minimum(np.bincount(cells, _shares(of_draw, total)), 1)
    kept = (cell_shares / cell_df > _NEGLIGIBLE)[cells]
    scaled = of_draw[kept] / cell_df[cells[kept], None] ** 0.25
    by_cell = Concentration(scaled, total, renumber(cells[kept], len(counts))[1])
    return np.vstack([of_draw, of_cohort]), by_cell


def _expected_rows(
    scheme: Scheme, influence: Influence, room: Array, is_exact: Array
) -> tuple[Concentration, Array]:
    """Bell and McCaffrey's (2002) concentration, which gives a group of m rows m - 1 df."""
    width = influence.values.shape[1]
    if influence.spread is None:
        return Concentration(np.empty((0, width)), np.eye(width)), np.empty((0, width))
    rows = (influence.spread.T * scheme.weights).T
    return _heavy_rows(rows[~is_exact] / room[~is_exact, None] ** 0.25, rows.T @ rows), rows[
        is_exact
    ]


def _assisted(
    scheme: Scheme, redrawn: Redrawn, weighted: Array, matrix: Array, real: Concentration
) -> tuple[Array, Concentration]:
    """What the variance would be on average over redrawn outcomes, and the tails of both kinds."""
    size, width = weighted.shape
    own_cells = redrawn.cells[redrawn.observed, np.arange(size)]
    counts = np.bincount(own_cells, minlength=redrawn.cells.max() + 1)
    fractions = ratio(np.bincount(own_cells, scheme.phase_two.probabilities, len(counts)), counts)
    values = (redrawn.values * redrawn.weights[:, :, None]).reshape(-1, width)
    chances = redrawn.chances.ravel()
    rows = _stratified_rows(values, redrawn.cells.ravel(), chances, fractions)
    assisted = cross_product(rows, np.tile(chances, 2))
    plain = _stratified_rows(weighted, own_cells, np.ones(size), fractions)
    # Calibration and the like change the redrawn rows' variance as they change the real rows'.
    rows = rows @ _change(plain.T @ plain + 1e-3 * assisted, matrix + 1e-3 * assisted)
    assisted = cross_product(rows, np.tile(chances, 2))
    share, total = redrawn.share, (1 - redrawn.share) * real.total + redrawn.share * assisted
    masses = (share * np.tile(chances, 2)) ** 0.25
    both = np.vstack([(1 - share) ** 0.25 * real.rows, rows * masses[:, None]])
    return assisted, _heavy_rows(both, total)


def _stratified_rows(values: Array, cells: Array, chances: Array, fractions: Array) -> Array:
    """Each row's part of phase two's variance and then of phase one's, for uncertain rows."""
    counts, squares = (np.bincount(cells, each, len(fractions)) for each in (chances, chances**2))
    means = ratio(group_sums((values.T * chances).T, cells, len(counts)), counts[:, None])
    factors = (1 - fractions) / np.maximum(1 - ratio(squares, counts**2), 0.25)  # n/(n - 1)
    of_draw = (values - means[cells]) * np.sqrt(factors)[cells, None]
    return np.vstack([of_draw, values * np.sqrt(fractions)[cells, None]])


def _change(before: Array, after: Array) -> Array:
    """The matrix R with R' before R = after that stretches along axes which the two share."""
    whitening = whitener(before)
    stretches, axes = np.linalg.eigh(whitening.T @ after @ whitening)
    axes = whitening @ axes
    return axes * np.sqrt(np.maximum(stretches, 0)) @ axes.T @ before
