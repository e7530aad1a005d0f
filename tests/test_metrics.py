import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

import twophase as tp

Y = np.array([0, 0, 0, 1, 1, 1])
S1, S2 = np.array([1.0, 2, 3, 2, 4, 5]), np.array([2.0, 1, 4, 3, 1, 5])


def test_six_rows():
    area, test = tp.auc(Y, S1), tp.delong(Y, S1, S2)
    assert_allclose(
        [area.estimate, area.se**2, test.auc_b], [0.833333, 0.037037, 0.611111], atol=1e-6
    )
    assert_allclose([test.statistic, test.pvalue], [0.6761234, 0.4989623], atol=1e-7)
    assert tp.delong(Y, S1, S2, alternative="greater").pvalue == pytest.approx(0.249481, abs=1e-6)
    assert tp.auc(Y, -S1).estimate == pytest.approx(1 / 6)


def test_a_paired_test_uses_the_shared_rows():
    a, b = S1.copy(), S2.copy()
    a[0] = b[-1] = np.nan
    with pytest.warns(tp.TwoPhaseWarning, match="4 shared rows"):
        test = tp.delong(Y, a, b)
    assert test.pvalue == tp.delong(Y[1:5], S1[1:5], S2[1:5]).pvalue
    assert "4 shared rows" in str(test)


def test_many_rows_do_not_overflow():
    area = tp.auc(np.tile(Y, 20_000).astype(np.int8), np.tile(S1, 20_000).astype(np.int8))
    assert area.estimate == pytest.approx(5 / 6)
    assert area.se**2 == pytest.approx(2 / 27 / 59_999)


def test_degenerate_scores():
    with pytest.raises(ValueError, match="1 case"):
        tp.auc([0, 0, 1], [1, 2, 3])
    assert tuple(tp.auc(Y, Y).conf_int()) == (1, 1)
    assert tp.auc(Y, np.zeros(6)).estimate == 0.5
    assert (tp.delong(Y, S1, S1).pvalue, tp.delong(Y, S1, S1).difference) == (1, 0)
    assert tp.auc(Y, [-np.inf, 2, np.inf, 2, np.inf, np.inf]).estimate == pytest.approx(6.5 / 9)
    assert tp.auc(Y, S1).conf_int().upper == 1


def test_labels_and_shapes():
    assert tp.auc(np.where(Y, "yes", "no"), S1).estimate == tp.auc(Y + 1, S1, event=2).estimate
    for arguments, message in [
        ((Y + 1, S1), "event="),
        ((Y, S1[:5]), "5 values for 6"),
        ((Y, np.c_[S1, S2]), "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            tp.auc(*arguments)


@pytest.mark.parametrize(("weights", "expected"), [([9, 9, 9], 5 / 6), ([1, 1, 4], 0.75)])
def test_control_weights(weights, expected):
    design = tp.WeightedDesign(pd.DataFrame({"y": Y}), weights=[*weights, 1, 1, 1])
    assert tp.auc(Y, S1, design).estimate == pytest.approx(expected)


rows = st.lists(st.tuples(st.integers(0, 5), st.floats(0.1, 50)), min_size=2, max_size=15)


@given(rows, rows)
def test_auc_and_variance_equal_the_sum_over_pairs(cases, controls):
    frame = pd.DataFrame(cases + controls, columns=["score", "w"]).assign(
        y=[1] * len(cases) + [0] * len(controls)
    )
    weighted = tp.auc("y", "score", tp.WeightedDesign(frame, weights="w"))
    expected = metrics.roc_auc_score(frame["y"], frame["score"], sample_weight=frame["w"])
    assert weighted.estimate == pytest.approx(expected)
    assert 0 <= weighted.conf_int().lower <= weighted.conf_int().upper <= 1
    pairs = (np.sign(np.subtract.outer([s for s, _ in cases], [s for s, _ in controls])) + 1) / 2
    variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
    assert tp.auc(frame["y"], frame["score"]).se ** 2 == pytest.approx(variance, abs=1e-12)


def test_joint_test(design):
    pair = tp.delong("y", "x", "age", design)
    assert tp.delong_joint("y", ["x", "age"], design).pvalue == pytest.approx(pair.pvalue)
    repeated = tp.delong_joint("y", ["x", "age", "x"], design)
    assert (repeated.df_num, repeated.pvalue) == (1, pytest.approx(pair.pvalue))
    orders = (["x", "age", "proxy"], ["proxy", "x", "age"])
    assert_allclose(*(tp.delong_joint("y", order, design).statistic for order in orders))


def test_scores_for_the_whole_cohort(cohort, design):
    expected = tp.auc("y", "x", design).se
    assert tp.auc(cohort["y"], cohort["x"][::-1], design).se == expected
    assert tp.auc(cohort["y"].to_numpy(), cohort["x"].to_numpy(), design).se == expected


@pytest.fixture
def scored(cohort):
    frame = cohort.assign(risk=special.expit(0.5 * cohort["x"] - 2.2))
    return tp.TwoPhaseDesign(frame, "~ y + z", subset="sampled")


def test_performance_equals_the_designs_means_and_fits(scored):
    counts = scored.table["cohort"]
    scored = tp.TwoPhaseDesign(scored.data, "~ y + z", counts=counts, small_sample=False)
    table, rows = tp.performance("y", "risk", scored).to_frame().iloc[:, :2], scored.data
    brier = metrics.brier_score_loss(rows["y"], rows["risk"], sample_weight=scored.weights)
    assert_allclose(table.loc["Brier score"], [brier, scored.mean("~ I((y - risk)**2)").se.item()])
    logit = "np.log(risk / (1 - risk))"
    fits = {
        "calibration slope": tp.fit(f"y ~ {logit}", scored),
        "calibration intercept": tp.fit("y ~ 1", scored, offset=logit),
    }
    for name, fit in fits.items():
        assert_allclose(table.loc[name], fit.to_frame().iloc[-1, :2])
    means = scored.mean("~ y + risk").estimate
    assert table.loc["observed/expected", "estimate"] == pytest.approx(means["y"] / means["risk"])
    with pytest.raises(ValueError, match="between 0 and 1"):
        tp.performance("y", "x", scored)


def test_classification_and_curves_equal_subgroup_means(scored):
    table = tp.classification("y", "risk", scored, threshold=0.12).to_frame().iloc[:, :2]
    for name, hit, among in [
        ("sensitivity", "risk >= 0.12", "y == 1"),
        ("specificity", "risk < 0.12", "y == 0"),
        ("positive predictive value", "y == 1", "risk >= 0.12"),
        ("negative predictive value", "y == 0", "risk < 0.12"),
    ]:
        assert_allclose(
            table.loc[name], scored.mean(f"~ I({hit})", subset=among).to_frame().iloc[0, :2]
        )
    curve = tp.roc_curve("y", "risk", scored)
    assert curve.intervals([0.12])["specificity_se"].item() == pytest.approx(
        table.loc["specificity", "se"], rel=1e-12
    )
    points = curve.to_frame()
    area = metrics.auc(1 - points["specificity"], points["sensitivity"])
    assert area == pytest.approx(tp.auc("y", "risk", scored).estimate)
    assert len(curve.intervals()) > 10
    benefit = tp.net_benefit("y", "risk", scored, thresholds=[0.2]).to_frame()
    expected = scored.mean("~ I((risk >= 0.2) * (y - (1 - y) / 4))").to_frame()
    assert_allclose(benefit.iloc[0, :2], expected.iloc[0, :2])


def test_calibration_groups_hold_equal_shares_of_the_population(scored):
    table = tp.calibration_curve("y", "risk", scored, bins=4).to_frame()
    rows = scored.data.assign(w=scored.weights).sort_values("risk")
    rows["group"] = np.repeat(range(4), table["rows"])
    assert_allclose(rows.groupby("group")["w"].sum() / 1500, 0.25, atol=0.015)
    expected = sm.WLS(rows["y"], pd.get_dummies(rows["group"], dtype=float), rows["w"]).fit().params
    assert_allclose(table["observed"], expected)
