"""A population proportion, with limits that allow for the rows that a draw may have missed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twophase.arrays import Array
from twophase.design.domain import Domain, OfRows
from twophase.design.strata import separates
from twophase.inference.estimates import Estimate
from twophase.inference.influence import Influence, Linearised
from twophase.inference.proportions import Proportion


class Condition(NamedTuple):
    """Which rows meet it, and whether the way that they were drawn settles that."""

    rows: Array
    is_fixed: bool

    def __invert__(self) -> "Condition":
        return Condition(~self.rows, self.is_fixed)


def linearised_share(hits: Array, among: Array, weights: Array) -> Linearised:
    total = weights @ among
    estimate = float(weights @ (hits & among) / total)
    return Linearised(estimate, Influence(among * (hits - estimate) / total), "logit")


def _unseen_weight(domain: Domain, hits: Condition, among: Condition) -> float:
    """The largest weight that one more row with both conditions could have had."""
    scheme, weights = domain.scheme, domain.weights
    inside = domain.padded(np.ones(len(domain)))[:, 0]
    is_whole_cells = separates(scheme.cells, inside)
    possible = among.rows if among.is_fixed else np.ones(len(domain), dtype=bool)
    if hits.is_fixed and (possible & hits.rows).any():
        possible = possible & hits.rows
        if among.is_fixed and is_whole_cells:  # it is counted in phase one, and not estimated
            weights = weights * scheme.phase_two.probabilities[domain.used]
    largest = weights[possible].max()
    if is_whole_cells:
        return largest
    # The subgroup may have members in cells where none was drawn.
    unrepresented = np.bincount(scheme.cells, inside)[scheme.cells] == 0
    return scheme.weights[unrepresented].max(initial=largest)


def population_share(domain: Domain, hits: Condition, among: Condition) -> Estimate:
    """The share of `hits` in the population that is `among`, of which a row must be sampled."""
    unseen = [_unseen_weight(domain, side, among) for side in (hits, ~hits)]
    return _share(domain, hits.rows, among.rows, unseen)


def joint_share(domain: Domain, hits: Condition, among: Condition) -> Estimate:
    """The share of the whole population that meets both conditions."""
    unseen = [_unseen_weight(domain, hits, among), domain.weights.max()]
    return _share(domain, hits.rows & among.rows, np.ones(len(domain), dtype=bool), unseen)


def _share(domain: Domain, hits: Array, among: Array, unseen: list[float]) -> Estimate:
    weights, share = domain.masses, linearised_share(hits, among, domain.masses)
    if not domain.scheme.small_sample and 0 < share.estimate < 1:
        return domain.estimate(share)
    sides = np.array([hits & among, ~hits & among], dtype=float)
    totals, covariance = sides @ weights, domain.variance(sides.T).total
    gradient = np.array([totals[1], -totals[0]]) / totals.sum() ** 2
    se = float(np.sqrt(max(gradient @ covariance @ gradient, 0)))
    proportion = Proportion(
        totals, covariance, sides @ (weights * domain.weights), np.array(unseen)
    )
    if domain.units is not None:
        proportion = replace(
            proportion,
            df=domain.estimate(share).df if 0 < share.estimate < 1 else max(domain.df, 1),
        )
    return Estimate(
        share.estimate, se, np.nan, own_limits=proportion.limits, source=OfRows(domain, share)
    )
