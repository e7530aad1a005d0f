"""Bell and McCaffrey's (2002) correction, for a fit that absorbs part of each cluster's error."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array, cross_product
from twophase.estimators.linear import whitener
from twophase.inference.influence import Influence

_SLIGHT = 0.05  # a cluster with less leverage in all gets one factor, and not a matrix


def corrected_for_clusters(
    influence: Influence, x: Array, information: Array, units: Array
) -> Influence:
    """Each row adds `information` times x x' to the fit's, and its error is `influence`."""
    whitening = whitener(whole := cross_product(x, information))
    x, values = x @ whitening, influence.values.reshape(len(x), -1) @ whole @ whitening
    traces = np.bincount(units, information * np.einsum("ij,ij->i", x, x))
    largest, is_heavy = traces / x.shape[1], traces > _SLIGHT
    rows, heavy = np.flatnonzero(is_heavy[units]), np.cumsum(is_heavy) - 1
    rows = rows[np.argsort(units[rows], kind="stable")]
    own, part = heavy[units[rows]], x[rows] * np.sqrt(information[rows, None])
    firsts = np.flatnonzero(np.diff(own, prepend=-1))
    matrices = np.stack([np.add.reduceat(part * column[:, None], firsts) for column in part.T], 1)
    leverages, axes = np.linalg.eigh(matrices)
    is_lone = leverages > 1 - 1e-8
    largest[is_heavy] = np.where(is_lone, 0, leverages).max(axis=1)
    # The variance divides by what the largest leverage leaves, which gives the df too.
    factors = np.sqrt((1 - largest[is_heavy, None]) / np.where(is_lone, np.inf, 1 - leverages))
    corrections = axes * factors[:, None] @ axes.transpose(0, 2, 1)
    values[rows] = sum(
        column[:, None] * corrections[own, j] for j, column in enumerate(values[rows].T)
    )
    undetermined = axes.transpose(0, 2, 1)[is_lone] @ whitening.T
    # The design's c/(c - 1) already allows for a cluster's share of the overall level.
    of_level = min(1 / np.count_nonzero(traces), 0.5)
    values = (values @ whitening.T * np.sqrt(1 - of_level)).reshape(influence.values.shape)
    return replace(influence, values=values, leverage=largest[units], undetermined=undetermined)
