"""Each term of the design's variance, against enumeration, a jackknife or a hand value."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import twophase as tp

pytestmark = pytest.mark.filterwarnings("ignore:Left out:twophase.TwoPhaseWarning")


def total_and_subsampling_variance(design, **options):
    row = design.total("v", **options).to_frame().iloc[0]
    return row["estimate"], row["se_phase_two"] ** 2


def assert_unbiased(draws, truth):
    estimates, variances = np.transpose(draws)
    assert estimates.mean() == pytest.approx(truth)
    assert variances.mean() == pytest.approx(estimates.var())


def test_phase_two_is_the_variance_over_all_stratified_draws():
    frame = pd.DataFrame({"v": [1.0, 4, 2, 8, 5, 7, 20, 3, 11], "h": [0] * 5 + [1] * 4})
    draws = [
        total_and_subsampling_variance(
            tp.TwoPhaseDesign(frame, "h", subset=frame.index.isin(a + b))
        )
        for a, b in product(combinations(range(5), 3), combinations(range(5, 9), 2))
    ]
    assert_unbiased(draws, frame["v"].sum())


def test_phase_one_by_hand():
    sample = pd.DataFrame({"v": [1.0, 3, 10, 20], "h": [0, 0, 1, 1]})
    table = tp.TwoPhaseDesign(sample, "h", counts={0: 10, 1: 4}).total("v").to_frame()
    phase_one = 5 * (1 + 9) + 2 * (100 + 400)
    phase_two = 10**2 * 0.8 * 2 / 2 + 4**2 * 0.5 * 50 / 2
    assert_allclose(table[["se", "se_phase_two"]] ** 2, [[phase_one + phase_two, phase_two]])


def test_a_case_control_phase_one_varies_only_within_each_outcome():
    frame = pd.DataFrame({"y": [0, 0, 0, 1, 1], "v": [1.0, 2, 6, 10, 20]})
    design = tp.TwoPhaseDesign(frame, "y", subset="v > 0", outcome="y", prevalence=0.1)
    assert design.mean("v").se.item() ** 2 == pytest.approx(0.9**2 * 14 / 9 + 0.1**2 * 50 / 4)


def test_known_weights_equal_the_stratified_jackknife():
    frame = pd.DataFrame(
        {"v": [1.0, 4, 2, 8, 5, 7, 3], "w": [2, 9, 3, 1, 4, 4, 6], "h": [0, 0, 0, 1, 1, 1, 1]}
    )
    jackknife = 0
    for _, stratum in frame.groupby("h"):
        n, parts = len(stratum), stratum["v"] * stratum["w"]
        replicates = (parts.sum() - parts) * n / (n - 1)
        jackknife += (n - 1) * replicates.var(ddof=0)
    se = tp.WeightedDesign(frame, weights="w", strata="h").total("v").se.item()
    assert se**2 == pytest.approx(jackknife)


def test_a_row_that_was_certain_to_be_drawn_counts_as_phase_one():
    frame = pd.DataFrame({"v": [1.0, 3, 7], "w": [5, 5, 1], "h": [0, 0, 1]})
    se = tp.WeightedDesign(frame, weights="w", strata="h").total("v").se.item()
    assert se**2 == pytest.approx(2 * 50 + 7**2)


def test_shares_from_the_cases_have_a_binomial_variance():
    """The share of z = 1 is a function of the share of cases there, and of nothing else."""
    sample = pd.DataFrame({"y": np.repeat([1, 1, 0, 0], [30, 10, 7, 9])})
    sample["z"] = np.repeat([0, 1, 0, 1], [30, 10, 7, 9])
    table = tp.CaseControlDesign(sample, "y", {0: 0.02, 1: 0.1}, strata="z").mean("z")
    share = (10 / 0.1) / (10 / 0.1 + 30 / 0.02)
    assert table.estimate.item() == pytest.approx(share)
    assert table.se.item() == pytest.approx(share * (1 - share) * np.sqrt(1 / 30 + 1 / 10))
    # Only the cases' split between the strata is random, so their own total is not.
    design = tp.CaseControlDesign(sample, "y", {0: 0.02, 1: 0.1}, strata="z")
    assert design.total("y", population=5000).se.item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("sampled", "excess"), [(7, 0), (5, 0.017)])
def test_losses_in_a_subgroup_over_all_draws_and_all_lost_rows(sampled, excess):
    """The response term is exact. The draw's uses the respondents' mean, so is a little high."""
    frame = pd.DataFrame({"v": [1.0, 4, 2, 8, 15, 7, 3], "inside": [True] * 5 + [False] * 2})
    draws, chances = [], []
    for drawn in combinations(range(7), sampled):
        exposed_to_loss = [row for row in drawn if row < 5]
        for lost in exposed_to_loss:
            gappy = frame.assign(v=frame["v"].mask(frame.index == lost))
            design = tp.TwoPhaseDesign(gappy, None, subset=frame.index.isin(drawn))
            draws.append(total_and_subsampling_variance(design, subset="inside"))
            chances.append(60 // len(exposed_to_loss))
    estimates, variances = np.repeat(draws, chances, axis=0).T
    assert estimates.mean() == pytest.approx(30)
    assert variances.mean() / estimates.var() - 1 == pytest.approx(excess, abs=1e-3)


def test_a_lone_survivor_in_a_subgroup_is_not_centred():
    frame = pd.DataFrame({"v": [3.0, np.nan, 5, 5], "inside": [True, True, False, False]})
    design = tp.TwoPhaseDesign(frame, None, subset=np.ones(4, dtype=bool))
    assert_allclose(total_and_subsampling_variance(design, subset="inside"), [6, 6**2 / 2])


@pytest.mark.parametrize("with_losses", [False, True])
def test_a_selection_model_equals_the_infinitesimal_jackknife(cohort, with_losses):
    frame = cohort[:150].assign(sampled=lambda f: f["sampled"] | (f["id"] % 3 == 0))
    frame = frame.assign(inside=frame["age"] > 40, v=frame["x"] + 2)
    if with_losses:
        frame["v"] = frame["v"].mask((frame["id"] % 5 == 0) | (frame["proxy"] > 1.5))
    predictors = sm.add_constant(frame["proxy"])
    eligible = frame["sampled"] & frame["inside"]
    used = eligible & frame["v"].notna()

    def chances(flag, among, counts):
        model = sm.GLM(
            flag[among], predictors[among], sm.families.Binomial(), None, None, counts[among]
        )
        return model.fit(tol=1e-13).predict(predictors)

    def total(counts):
        chance = chances(frame["sampled"], frame["id"] > -1, counts)
        if with_losses:
            chance *= chances(used, eligible, counts)
        return (counts * frame["v"] / chance)[used].sum()

    ones = np.ones(len(frame))
    estimate = total(ones)
    derivatives = np.array([total(ones + 1e-6 * step) - estimate for step in np.eye(150)]) / 1e-6
    table = tp.SelectionModelDesign(frame, "sampled ~ proxy").total("v", subset="inside")
    assert table.estimate.item() == pytest.approx(estimate)
    assert table.se.item() ** 2 == pytest.approx(derivatives @ derivatives, rel=1e-3)


def test_calibration_leaves_the_variance_of_the_residuals():
    frame = pd.DataFrame(
        {"v": [1.0, 3, 10, 14, 18] + [0] * 7, "g": [0, 0, 1, 1, 1] + [0] * 6 + [1]}
    )
    design = tp.TwoPhaseDesign(frame, None, subset="v > 0", small_sample=False)
    design = design.calibrate("~ g", method="linear")
    weighted_residuals = np.array([-1 * 4, 1 * 4, -4 * 4 / 3, 0, 4 * 4 / 3])
    expected = (1 - 5 / 12) * 5 / 4 * np.sum(weighted_residuals**2)
    assert_allclose(total_and_subsampling_variance(design), [8 * 2 + 4 * 14, expected])


def test_without_a_design_the_variance_is_the_jackknife_within_each_class():
    y, score = np.repeat([0, 1], [5, 4]), np.array([1, 2, 3, 6, 4, 2, 4, 5, 9])
    without = np.array([tp.auc(np.delete(y, i), np.delete(score, i)).estimate for i in range(9)])
    jackknife = 4 * without[:5].var() + 3 * without[5:].var()
    assert tp.auc(y, score).se ** 2 == pytest.approx(jackknife)


def test_limits_are_symmetric_on_their_own_scale(first_order):
    design = first_order
    area = tp.auc("y", "x", design)
    margin = stats.t.ppf(0.95, area.df) * area.se / (area.estimate * (1 - area.estimate))
    assert_allclose(
        special.logit(area.conf_int(0.1)) - special.logit(area.estimate), [-margin, margin]
    )
    table = tp.fit("y ~ x + z", design).standardize("z")
    risk, _, difference, ratio = (row for _, row in table.to_frame().iterrows())
    cutoff = stats.t.ppf(0.975, len(design.data) - 4 + 1 - 3)
    for row, scale, slope in (
        (risk, special.logit, 1 / (risk["estimate"] * (1 - risk["estimate"]))),
        (difference, np.asarray, 1),
        (ratio, np.log, 1 / ratio["estimate"]),
    ):
        margins = scale(row[["lower", "upper"]]) - scale(row["estimate"])
        assert_allclose(margins, np.array([-1, 1]) * cutoff * row["se"] * slope)


@pytest.mark.parametrize("options", [{"method": "ml"}, {"method": "prior", "bias": "firth"}])
def test_the_likelihood_ratio_has_the_designs_variance(design, options):
    """Fixed numbers of cases and controls remove most of the intercept's implied variance."""
    sample = tp.TwoPhaseDesign(design.data, "y", subset="id > 0", outcome="y", prevalence=0.02)
    result = tp.fit("y ~ x", sample, **options)
    estimate, se = result.params["Intercept"], result.bse["Intercept"]
    assert result.lr_test(f"Intercept = {estimate + se}").statistic == pytest.approx(1, rel=0.02)
    limits = result.conf_int(method="profile").loc["Intercept"]
    assert_allclose((limits - estimate) / se, [-1.96, 1.96], rtol=0.02)
