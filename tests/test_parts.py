"""Small parts of the variance, each against a value worked by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import twophase as tp
from twophase.design import redrawing
from twophase.design.cluster_leverage import corrected_for_clusters
from twophase.inference.covariance import StoredCovariance
from twophase.inference.influence import Influence, Linearised, Redrawn, averaged
from twophase.inference.proportions import Proportion


def linearised(estimate, values, effects):
    return Linearised(estimate, Influence(np.array(values)), "plain", np.array(effects))


def test_differences_and_means_of_estimates():
    a, b = linearised(1, [1.0, 2], [3.0, 4]), linearised(3, [5.0, 8], [1.0, 0])
    assert_allclose((a - b).fold_effects, [2, 4])
    mean = averaged([a, b])
    assert_allclose([mean.estimate, *mean.influence.values], [2, 3, 5])
    assert mean.fold_effects @ mean.fold_effects == pytest.approx((25 + 1) / 2)
    redrawn = Redrawn(*[np.ones((2, 2))] * 4, np.zeros(2), 0.5)
    total = replace(a.influence, redrawn=redrawn) + b.influence
    assert_allclose(total.redrawn.values, [[6, 9], [6, 9]])


def test_few_clusters_widen_a_proportion_as_t_does():
    many = Proportion.binomial(30_000, 70_000)
    ratio = np.ptp(replace(many, df=4).limits(0.05)) / np.ptp(many.limits(0.05))
    assert ratio == pytest.approx(stats.t.ppf(0.975, 4) / 1.96, rel=0.005)


def test_a_stored_covariance_takes_the_fewest_degrees_of_freedom():
    stored = StoredCovariance(np.eye(3), 90, np.eye(3), np.array([5.0, 10, 40]))
    assert_allclose(stored.df(np.array([[0, 1e-3, 1e-3], [0, 0, 1e-12]])), [10, 40])
    assert stored.joint_df(np.eye(3)[1:]) == pytest.approx((9, 0.9))


def test_king_and_zengs_variance_is_scaled(design):
    plain, corrected = (tp.fit("y ~ x", design, method="none", bias=b) for b in (None, "king-zeng"))
    assert_allclose(corrected.bse, plain.bse * 239 / 241)


def test_unequal_weights_cost_degrees_of_freedom():
    weights = np.array([1.0, 1, 2, 2, 3, 5, 1, 1])
    frame = pd.DataFrame({"v": [1.0, 2, 1, 3, 2, 2, 0, 4], "w": weights})
    result = tp.fit("v ~ 1", tp.WeightedDesign(frame, weights="w"), family="gaussian")
    expected = (weights @ weights) ** 2 / np.sum(weights**4 / (1 - weights / weights.sum()))
    assert result.df.item() == pytest.approx(expected)


def test_a_poisson_fit_expects_its_variance_where_the_mean_is_high():
    frame = pd.DataFrame({"n": [0, 2, 1, 3, 30, 2], "t": [1.0, 1, 1, 2, 20, 3], "w": 2})
    design, shares = tp.WeightedDesign(frame, weights="w"), frame["t"] / 28
    result = tp.fit("n ~ 1", design, family="poisson", exposure="t")
    assert result.df.item() == pytest.approx(max(1 / np.sum(shares**2 / (1 - shares)), 1), rel=1e-6)
    frame["t"] = [1.0, 1, 1, 2, 4, 3]
    result, shares = (
        tp.fit("n ~ 1", tp.WeightedDesign(frame, weights="w"), family="poisson", exposure="t"),
        frame["t"] / 12,
    )
    assert result.df.item() == pytest.approx(1 / np.sum(shares**2 / (1 - shares)), rel=1e-6)


def test_the_other_outcome_takes_its_groups_weight_or_else_everyones():
    weights, groups, y = (
        np.array([10.0, 20, 2, 60, 30]),
        np.array([0, 0, 0, 1, 1]),
        np.array([0, 0, 1, 0, 0]),
    )
    found = redrawing.weights_by_outcome(weights, np.ones(5), groups, y, True)
    assert_allclose(found, [[10, 20, 15, 60, 30], [2, 2, 2, 2, 2]])
    groups, y = np.r_[groups, 0], np.r_[y, 1]
    found = redrawing.weights_by_outcome(np.r_[weights, 4], np.ones(6), groups, y, True)
    assert_allclose(found[1, 3:5], 3)


def test_a_redrawn_row_moves_to_its_strata_other_cell(design):
    result = tp.fit("y ~ x", design, subset="y == 1 or z == 0")
    domain, y = result.model.domain, result.model.data.y.astype(int)
    _, (as_control, as_case) = redrawing.outcome_groups(domain, y)
    z = design.data["z"].to_numpy()[domain.rows]
    assert_allclose(as_case, 2 + z)
    assert (as_control[z == 0] == 0).all()
    assert (as_control[z == 1] >= 4).all()  # none of the real cells, which other rows hold


def test_chances_of_being_a_case_follow_their_groups_count():
    y, means = np.repeat([1, 0], [30, 10]), np.full(40, 0.2)
    found = redrawing._case_chances(means, np.ones((2, 40)), np.ones(40), np.zeros(40, int), y)
    shift = optimize.brentq(lambda s: 30 - 40 * special.expit(special.logit(0.2) + s) - s, -9, 9)
    assert_allclose(found, special.expit(special.logit(0.2) + shift), atol=0.005)


def test_a_slight_cluster_leverage_is_its_mean_over_the_coefficients():
    x, units = np.column_stack([np.ones(200), np.tile([-1, 1], 100)]), np.arange(200) // 2
    influence = corrected_for_clusters(Influence(x), x, np.full(200, 3.0), units)
    assert_allclose(influence.leverage, 0.01)


def test_logistic_clusters_of_equal_size_and_risk_have_their_number_less_one():
    frame = pd.DataFrame({"g": np.arange(60) // 10, "y": np.arange(60) % 7 < 2, "w": 4})
    result = tp.fit("y ~ 1", tp.WeightedDesign(frame, weights="w", cluster="g"))
    influence = result.estimator.influence(result.solution, result.model.domain)
    assert_allclose([*influence.leverage[:2], 1 / result.df.item()], [1 / 6, 1 / 6, 1 / 5])


def test_a_subgroups_losses_vary_with_the_gap_between_its_rows_and_the_others():
    frame = pd.DataFrame({"v": [1.0, 4, 2, np.nan, 5, 7], "inside": [True] * 4 + [False] * 2})
    design = tp.TwoPhaseDesign(
        pd.concat([frame] * 2, ignore_index=True), None, subset=np.arange(12) < 6
    )
    with pytest.warns(tp.TwoPhaseWarning, match="Left out"):
        scheme = tp.fit("v ~ 1", design, family="gaussian", subset="inside").model.domain.scheme
    assert scheme.variance(np.ones((5, 1))).phase_two.item() == pytest.approx(0, abs=1e-12)
