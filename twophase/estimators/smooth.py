"""Penalised logistic regression, with each block's penalty chosen by its marginal likelihood."""

from typing import NamedTuple

import numpy as np

from twophase.arrays import Array, cross_product, group_sums
from twophase.estimators.families import LOGISTIC
from twophase.estimators.linear import invert, row_variances

_ROUNDS = 25


class SmoothFit(NamedTuple):
    params: Array
    left_out: Array  # each row's linear predictor, had the row been left out


def fit_smooth(
    x: Array,
    y: Array,
    weights: Array,
    offset: Array,
    groups: Array,
    blocks: Array,
    variances: Array,
) -> SmoothFit:
    """Alternate Newton steps with MacKay's (1992) update of each block's prior variance.

    `blocks` gives each column's block, and `variances` each block's prior guess, which counts as
    one more coefficient. Leave-one-out predictions take one Newton step from the fit.
    """
    params, current = np.zeros(x.shape[1]), variances.copy()
    eta = offset.copy()
    for done in range(_ROUNDS):
        _, residual, curvature = LOGISTIC.moments(y, eta)
        penalty = 1 / current[blocks]
        bread = invert(cross_product(x, weights * curvature) + np.diag(penalty))
        step = bread @ ((weights * residual) @ x - penalty * params)
        change = x @ step
        largest = np.abs(change).max()
        if largest < 5e-3 and done > 2:
            break
        fraction = min(1.0, 3 / largest) if largest else 1.0
        params, eta = params + fraction * step, eta + fraction * change
        determined = np.bincount(blocks, 1 - penalty * bread.diagonal(), len(variances))
        current = (np.bincount(blocks, params**2, len(variances)) + variances) / (determined + 1)
    # The design fixes each group's share of cases, so leaving a row out must not change it.
    size, information = int(groups.max()) + 1, weights * curvature
    sums = group_sums((x.T * information).T, groups, size)
    means = sums / np.bincount(groups, information)[:, None]
    spread = weights * row_variances(x - means[groups], bread)
    return SmoothFit(params, eta - spread * residual / np.maximum(1 - spread * curvature, 0.05))
