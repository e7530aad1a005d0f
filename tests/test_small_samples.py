"""The small-sample variance against formulas by hand, and small studies that R's gets wrong."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.genmod import families

import twophase as tp

GAUSSIAN = families.Gaussian()


def everyone(frame, **options):
    return tp.TwoPhaseDesign(frame, None, subset=np.ones(len(frame), dtype=bool), **options)


def chart_review(unflagged_cases=0):
    """100 of 500 flagged and 100 of 9,500 other records were read. 90 of the flagged are cases."""
    y = np.repeat([1, 0, 1, 0], [90, 10, unflagged_cases, 100 - unflagged_cases])
    sample = pd.DataFrame({"flag": np.repeat([1, 0], 100), "y": y})
    return tp.TwoPhaseDesign(sample, "flag", counts={1: 500, 0: 9500})


def test_a_gaussian_fit_to_everyone_has_hc2_errors(cohort):
    result = tp.fit("cost ~ x + g", everyone(cohort[:40]), family=GAUSSIAN)
    expected = smf.ols("cost ~ x + g", cohort[:40]).fit(cov_type="HC2")
    assert_allclose(result.cov_params(), expected.cov_params())


def test_a_small_group_has_its_own_degrees_of_freedom():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"v": rng.normal(size=304), "g": np.repeat(["a", "b"], [4, 300])})
    result = tp.fit("v ~ 0 + g", everyone(frame), family=GAUSSIAN)
    expected = stats.ttest_1samp(frame["v"][:4], 0)
    assert_allclose(result.to_frame().iloc[0][["pvalue", "df"]], [expected.pvalue, 3])
    assert_allclose(result.conf_int().iloc[0], expected.confidence_interval())
    mean = everyone(frame).mean("v", subset="g == 'a'").conf_int().iloc[0]
    assert_allclose(mean, expected.confidence_interval(), rtol=0.01)


def test_two_strata_have_welchs_degrees_of_freedom():
    sample = pd.DataFrame({"v": [1.0, 9, 4, 2, 3, 5, 4], "h": [0, 0, 0, 1, 1, 1, 1]})
    design = tp.TwoPhaseDesign(sample, "h", counts={0: 10**9, 1: 10**9})
    welch = stats.ttest_ind(sample["v"][:3], sample["v"][3:], equal_var=False)
    assert design.total("v").df.item() == pytest.approx(welch.df, rel=1e-6)


@pytest.mark.parametrize("method", ["weighted", "prior", "ml"])
def test_errors_tests_and_intervals_agree(design, method):
    result = tp.fit("y ~ x + g", design, method=method)
    table = result.to_frame()
    assert_allclose(np.diag(result.cov_params()), table["se"] ** 2)
    assert_allclose(table["pvalue"], 2 * stats.t.sf(table["statistic"].abs(), table["df"]))
    margins = stats.t.ppf(0.975, table["df"]) * table["se"]
    assert_allclose(table["upper"] - table["estimate"], margins)
    tests = [result.t_test("x").pvalue, result.wald_test("x").pvalue]
    assert_allclose(tests, table.loc["x", "pvalue"], rtol=1e-6)
    origin = result.get_prediction({"x": [0], "g": ["a"]}).conf_int()
    assert_allclose(special.logit(origin).ravel(), result.conf_int().loc["Intercept"])


def test_the_summary_says_which_variance(design, first_order):
    assert "small-sample" in str(tp.fit("y ~ x", design))
    assert "first-order, as in R's survey" in str(tp.fit("y ~ x", first_order))
    assert "first-order" in str(tp.auc("y", "x", first_order.calibrate("~ age")))


@pytest.mark.parametrize("method", ["weighted", "prior", "ml"])
def test_it_tends_to_the_first_order_variance(method):
    rng = np.random.default_rng(0)
    cohort = pd.DataFrame({"x": rng.normal(size=10**6), "z": rng.integers(4, size=10**6)})
    cohort["y"] = 1 * (rng.random(10**6) < special.expit(0.5 * cohort["x"] - 2))

    def excess(size):
        designs = (
            tp.draw(cohort[: 5 * size], "~ y + z", size, seed=1, small_sample=flag)
            for flag in (True, False)
        )
        ours, first = (tp.fit("y ~ x + z", design, method=method) for design in designs)
        assert_allclose(ours.params, first.params, rtol=0, atol=0)
        return (ours.bse / first.bse - 1).abs().max()

    assert excess(200_000) < 0.003 < excess(200) < 0.2


@given(st.integers(0, 10**6), st.floats(0.01, 100), st.floats(-5, 5))
def test_it_does_not_depend_on_units_or_the_order_of_rows(seed, scale, shift):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"y": np.repeat([0, 1], 40), "z": rng.normal(size=80)})
    frame["x"] = rng.lognormal(0.3 * frame["y"])
    other = frame.assign(x=scale * (frame["x"] + shift)).sample(frac=1, random_state=seed)
    a, b = (tp.fit("y ~ x + z", tp.CaseControlDesign(f, "y", 0.01)) for f in (frame, other))
    columns = ["statistic", "df"]
    assert_allclose(a.to_frame()[columns][1:], b.to_frame()[columns][1:], rtol=1e-4, atol=1e-6)


def test_one_exposed_person_is_no_evidence(small):
    small["x"] = small["x"].mask(small["sampled"], 1 * (small.index == 0))
    design = tp.TwoPhaseDesign(small, "y", subset="sampled")
    result = tp.fit("y ~ x", design, family=families.Poisson())
    assert np.exp(result.params["x"]) == pytest.approx(26.6, abs=0.05)
    assert result.to_frame().loc["x", ["se", "pvalue", "lower"]].isna().all()
    assert "rests on a single row" in str(result)


def test_the_summary_says_when_a_few_rows_decide():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": np.repeat([0, 1], 400)})
    frame["normal"] = rng.normal(0.3 * frame["y"])
    frame["skewed"] = rng.lognormal(frame["y"])
    design = tp.CaseControlDesign(frame, "y", 0.001)
    notes = " ".join(tp.fit("y ~ skewed", design).notes())
    assert "A few rows decide" in notes
    assert "method='ml'" in notes
    assert not tp.fit("y ~ normal", design).notes()


def test_sensitivity_allows_for_cases_that_the_review_missed():
    row = tp.classification("y", "flag", chart_review(), threshold=1).to_frame().loc["sensitivity"]
    assert row["estimate"] == row["upper"] == 1
    assert 0.5 < row["lower"] < 0.75


def test_without_a_design_a_proportion_has_clopper_and_pearsons_limits():
    y, score = np.repeat([1, 0], 20), np.repeat([1, 0], [23, 17])
    limits = tp.classification(y, score, threshold=1).conf_int()
    for name, hits in (("sensitivity", 20), ("specificity", 17)):
        assert_allclose(limits.loc[name], stats.binomtest(hits, 20).proportion_ci())


def test_a_rare_share_stays_above_zero():
    design = chart_review(unflagged_cases=1)
    as_number, as_factor = (design.mean(v, subset="flag == 0").conf_int() for v in ("y", "C(y)"))
    assert_allclose(as_number.iloc[0], as_factor.iloc[1])
    assert_allclose(as_number.iloc[0], stats.binomtest(1, 100).proportion_ci(), rtol=0.1)


@given(st.integers(0, 10**6), st.integers(2, 30), st.floats(0, 3))
def test_proportions_stay_within_bounds_and_never_have_zero_width(seed, size, gap):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"y": np.repeat([0, 1], size)})
    frame["risk"] = special.expit(rng.normal(gap * frame["y"]))
    design = tp.CaseControlDesign(frame, "y", 0.05)
    curve = tp.calibration_curve("y", "risk", design).to_frame()
    points = tp.roc_curve("y", "risk", design).intervals()
    tables = [curve[["lower", "observed", "upper"]]]
    tables += [points[[f"{n}_lower", n, f"{n}_upper"]] for n in ("sensitivity", "specificity")]
    lower, estimate, upper = np.vstack(tables).T
    assert ((lower >= 0) & (lower <= estimate) & (estimate <= upper) & (upper <= 1)).all()
    assert (upper > lower).all()
    assert np.ptp(tp.auc("y", "risk", design).conf_int()) > 0


def test_net_benefit_allows_for_false_alarms_that_the_draw_missed():
    frame = pd.DataFrame({"y": np.repeat([1, 1, 0], [10, 20, 30])})
    frame["risk"] = np.repeat([0.5, 0.001], [10, 50])
    design = tp.CaseControlDesign(frame, "y", 0.01)
    row = tp.net_benefit("y", "risk", design, thresholds=[0.1]).to_frame().iloc[0]
    most_alarms = 1 - tp.classification("y", "risk", design, threshold=0.1).conf_int().iloc[1, 0]
    assert row["net_benefit"] == pytest.approx(0.01 / 3)
    assert row["net_benefit"] - row["lower"] == pytest.approx(0.99 * most_alarms / 9, rel=0.03)


def test_a_risk_difference_takes_its_skew_from_the_risks(design):
    table = tp.fit("y ~ z + x", design).standardize("z").to_frame()
    first, second, difference, _ = (row for _, row in table.iterrows())
    covariance = (first["se"] ** 2 + second["se"] ** 2 - difference["se"] ** 2) / 2
    up, down = second["upper"] - second["estimate"], first["estimate"] - first["lower"]
    margin = np.sqrt(up**2 + down**2 - 2 * covariance / first["se"] / second["se"] * up * down)
    assert difference["upper"] == pytest.approx(difference["estimate"] + margin)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_limits_under_an_inverse_link_hold_the_mean():
    frame = pd.DataFrame({"cost": [1, 1, 2, 40, 3, 4, 5, 6], "g": list("aaaabbbb")})
    result = tp.fit("cost ~ g", everyone(frame), family=families.Gamma())
    lower, upper = result.get_prediction({"g": ["a"]}).conf_int()[0]
    assert 0 < lower < 11
    assert upper == np.inf


def test_a_risk_past_one_is_said_plainly(design):
    result = tp.fit("y ~ x", design, family=families.Poisson())
    with pytest.warns(tp.TwoPhaseWarning, match="risk is above 1"):
        assert np.isnan(result.get_prediction({"x": [20]}).conf_int()).all()
    with pytest.warns(tp.TwoPhaseWarning, match="risk is above 1|is extrapolated"):
        assert "above 1" in str(result.standardize("x", values=[0, 20]))


def test_a_total_for_this_very_population():
    frame = pd.DataFrame({"v": [100, 300, 800, 1, 2, 3], "p": np.repeat([1, 0.1], 3)})
    total = tp.WeightedDesign(frame, probs="p", strata="p", fpc=True).total("v")
    assert total.se.item() == pytest.approx(np.sqrt(30**2 * 0.9 / 3))


def test_maximum_likelihood_refuses_tiny_strata(cohort):
    cohort["s"] = pd.qcut(cohort["age"], 20, labels=False, duplicates="drop")
    design = tp.draw(cohort, "~ y + s", 120, seed=1)
    with pytest.raises(ValueError, match="strata are tiny"):
        tp.fit("y ~ x", design, method="ml")
    with pytest.raises(ValueError, match="strata are tiny"):
        tp.power(cohort, "~ y + s", 120, formula="y ~ x", target="x", methods="ml")
    assert np.isfinite(tp.fit("y ~ x", design, method="prior").bse).all()


def test_check_model_rejects_a_wrong_model():
    rng = np.random.default_rng(0)
    cohort = pd.DataFrame({"x": rng.lognormal(size=40_000)})
    cohort["y"] = 1 * (rng.random(40_000) < special.expit(np.log(cohort["x"]) - 4))
    design = tp.draw(cohort, "y", 800, seed=1)
    assert tp.fit("y ~ x", design, method="prior").check_model().pvalue < 0.001
    assert tp.fit("y ~ np.log(x)", design, method="prior").check_model().pvalue > 0.01
