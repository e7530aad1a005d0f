"""A GLM's influence, with its rows under both outcomes where that helps a small sample.

The controls that matter most look like cases, and a draw often misses them. The sampled cases
show where they are.
"""

from dataclasses import replace

import numpy as np

from twophase.arrays import Array, by_outcome, cross_product, ratio
from twophase.design.cluster_leverage import corrected_for_clusters
from twophase.design.domain import Domain
from twophase.design.strata import separates
from twophase.estimators.families import LOGISTIC
from twophase.estimators.glm import GLMFit
from twophase.estimators.linear import invert, row_variances
from twophase.inference.influence import Influence, Redrawn


def glm_influence(fit: GLMFit, domain: Domain) -> Influence:
    if not domain.scheme.small_sample:
        return Influence(fit.influence(domain.masses))
    directions, (_, score, information) = (fit.bread @ fit.x.T).T, fit.moments
    leverage = fit.weights / domain.counts * information * np.einsum("ij,ij->i", directions, fit.x)
    # The fit's weights may not be the design's, which is what influence values are summed with.
    relative = fit.weights / domain.masses
    values, spread = (directions.T * (relative * score)).T, None
    if fit.family.is_logistic:  # a binary residual is bounded, and shrinks less than a normal one
        leverage = np.minimum(leverage, 0.5)
    if not fit.family.is_logistic or domain.units is not None:
        spread = (directions.T * (relative * np.sqrt(information))).T
    return with_redrawn_rows(Influence(values, leverage, spread), fit, domain)


def with_redrawn_rows(influence: Influence, fit: GLMFit, domain: Domain) -> Influence:
    """From the GLM that is the estimator, or that stands in for it. Also corrects for clusters."""
    leverage, is_binary = np.asarray(influence.leverage), np.all((fit.y == 0) | (fit.y == 1))
    if (
        is_binary
        and np.ptp(fit.y)
        and (share := _assisted_share(influence.values, domain, leverage))
    ):
        influence = replace(influence, redrawn=_redrawn(fit, domain, leverage, share))
    if domain.units is None:
        return influence
    return corrected_for_clusters(
        influence, fit.x, fit.weights * fit.moments.information, domain.units
    )


def _assisted_share(values: Array, domain: Domain, leverage: Array) -> float:
    """Up to a half. It fades as more rows share the variance, since the model may be wrong."""
    factors, counts = domain.weights**2 / np.maximum(1 - leverage, 1e-8), domain.counts
    shares = factors * row_variances(values, invert(cross_product(values, factors * counts)))
    width = counts @ shares
    df = ratio(2 * width * (width + 2), 3 * counts @ shares**2)
    return float(50 / (100 + df)) if 0 < df < 1000 else 0.0


def outcome_groups(domain: Domain, y: Array) -> tuple[Array, Array]:
    """The groups within which a row could have had the other outcome, and its cell for each."""
    if not separates(domain.cells, y):
        return domain.cells, np.array([domain.cells, domain.cells])
    strata, groups = domain.strata, np.zeros(len(y), dtype=np.intp)
    if (outcome := strata.outcome_variable(y, domain.cells)) is not None:
        others = [j for j in range(len(strata.variables)) if j != outcome]
        groups = strata.coarsened(others)[1][domain.cells]
    # Numbered after the real cells, which rows outside a subgroup keep.
    cell_of = np.arange(2 * groups.max() + 2) + len(strata)
    cell_of[2 * groups + y] = domain.cells
    return groups, cell_of[[2 * groups, 2 * groups + 1]]


def weights_by_outcome(
    weights: Array, people: Array, groups: Array, y: Array, is_drawn_on_y: bool
) -> Array:
    """A row's own weight for its outcome, and for the other the mean of its group's rows."""
    size = int(groups.max()) + 1
    sums, counts = (by_outcome(groups, y, size, people * each) for each in (weights, 1))
    overall = sums.sum(axis=0) / counts.sum(axis=0)
    unseen = overall if is_drawn_on_y else ratio(sums.sum(axis=1), counts.sum(axis=1))[:, None]
    by_group = np.where(counts > 0, ratio(sums, counts), unseen)
    return np.where([y == 0, y == 1], weights, by_group[groups].T)


def _case_chances(means: Array, weights: Array, people: Array, groups: Array, y: Array) -> Array:
    """The chance that a sampled row is a case, with a ridge intercept for each group."""
    means = np.clip(means, 1e-12, 1 - 1e-12)
    log_odds, shifts = (
        np.log(means / (1 - means) * weights[0] / weights[1]),
        np.zeros(groups.max() + 1),
    )
    for _ in range(4):
        _, residual, information = LOGISTIC.moments(y, log_odds + shifts[groups])
        score, curvature = (np.bincount(groups, people * each) for each in (residual, information))
        step = (score - shifts) / (curvature + 1)
        shifts += step.clip(-1.5, 1.5)
        if np.abs(step).max() < 0.2:  # the next would be about its square
            break
    return LOGISTIC.mean(log_odds + shifts[groups])


def _redrawn(fit: GLMFit, domain: Domain, leverage: Array, share: float) -> Redrawn:
    y, (means, _, information) = fit.y.astype(np.intp), fit.moments
    drawn_as = y if domain.drawn_as is None else domain.drawn_as
    groups, cells = outcome_groups(domain, drawn_as)
    is_drawn_on_y = separates(domain.cells, drawn_as)
    people = domain.counts
    design_weights = fit_weights = weights_by_outcome(
        domain.weights, people, groups, drawn_as, is_drawn_on_y
    )
    if not np.array_equal(fit.weights, domain.masses):
        own = np.maximum(fit.weights / people, 1e-100)
        fit_weights = weights_by_outcome(own, people, groups, drawn_as, is_drawn_on_y)
    chance = _case_chances(means, fit_weights, people, groups, y)
    if fit.family.link_name not in ("Logit", "CLogLog"):
        # Such a fit can reach a risk of 1, which is never certain.
        chance = (chance + leverage / 2) / (1 + leverage)
    chances = np.array([1 - chance, chance])
    expected = cross_product(fit.x, (chances * fit_weights).sum(axis=0) * people * information)
    scores = fit.family.moments(np.array([[0.0], [1.0]]), fit.eta).score
    factors = scores * fit_weights / design_weights
    values = np.moveaxis(factors * (invert(expected, fit.directions) @ fit.x.T)[:, None], 0, 2)
    return Redrawn(chances, design_weights, cells, values, drawn_as, share)
