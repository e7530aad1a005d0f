"""Bell and McCaffrey's (2002) correction, for a fit that absorbs part of each cluster's error."""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array, cross_product
from twophase.estimators.linear import whitener
from twophase.inference.influence import Influence

_SLIGHT = 0.02  # a cluster with less leverage in all gets one factor, and not a matrix


def corrected_for_clusters(
    influence: Influence, x: Array, information: Array, units: Array
) -> Influence:
    """Each row adds `information` times x x' to the fit's, and its error is `influence`."""
    whitening = whitener(whole := cross_product(x, information))
    x, values = x @ whitening, influence.values.reshape(len(x), -1) @ whole @ whitening
    traces = np.bincount(units, information * np.einsum("ij,ij->i", x, x))
    largest, undetermined = traces / x.shape[1], [np.empty((0, len(whole)))]
    for unit in np.flatnonzero(traces > _SLIGHT):
        rows = units == unit
        leverages, axes = np.linalg.eigh(cross_product(x[rows], information[rows]))
        is_lone = leverages > 1 - 1e-8
        largest[unit] = leverages[~is_lone].max(initial=0)
        # The variance divides by what the largest leverage leaves, which gives the df too.
        factors = np.sqrt((1 - largest[unit]) / np.where(is_lone, np.inf, 1 - leverages))
        values[rows] = values[rows] @ axes * factors @ axes.T
        undetermined.append(axes[:, is_lone].T @ whitening.T)
    # The design's c/(c - 1) already allows for a cluster's share of the overall level.
    of_level = min(1 / np.count_nonzero(traces), 0.5)
    values = (values @ whitening.T * np.sqrt(1 - of_level)).reshape(influence.values.shape)
    return replace(
        influence, values=values, leverage=largest[units], undetermined=np.vstack(undetermined)
    )
