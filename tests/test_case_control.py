"""Case-control samples with no prevalence, and matched sets."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import REFERENCE
from numpy.testing import assert_allclose
from scipy import stats

import twophase as tp

R = json.loads((REFERENCE / "case_control.json").read_text())


def assert_same_fit(result, expected):
    assert_allclose(result.params, expected["params"], rtol=0, atol=1e-7)
    assert_allclose(result.cov_params(), expected["cov"], rtol=0, atol=1e-8)


@pytest.fixture
def sample(cohort):
    return cohort.query("sampled")


@pytest.fixture
def pairs():
    """Only the case is exposed in 6 pairs, and only the control in 2. 2 agree."""
    x, sets = [1, 0] * 6 + [0, 1] * 2 + [1, 1, 0, 0], np.arange(20) // 2
    return pd.DataFrame({"set": sets, "y": [1, 0] * 10, "x": x, "age": sets % 3})


def matched(frame, formula="y ~ x", **options):
    return tp.fit(formula, tp.MatchedDesign(frame, outcome="y", sets="set"), **options)


@pytest.mark.parametrize(("name", "strata"), [("plain", None), ("stratified", "z")])
def test_odds_ratios_equal_glm(sample, name, strata):
    result = tp.fit("y ~ g + x", tp.CaseControlDesign(sample, "y", strata=strata))
    assert_same_fit(result, R[name])
    assert "NOT CORRECTED" not in str(result)
    assert "Intercept" not in str(result)


def test_likelihood_ratios_and_firth(sample, r_values):
    design = tp.CaseControlDesign(sample, "y", strata="z")
    large, small = (smf.logit(f, sample).fit(disp=0).llf for f in ("y ~ z + x + g", "y ~ z + x"))
    result = tp.fit("y ~ x + g", design)
    assert result.lr_test("g").statistic == pytest.approx(2 * (large - small))
    upper = result.conf_int(method="profile").loc["x", 1]
    assert result.lr_test(f"x = {upper}").pvalue == pytest.approx(0.05)
    firth, expected = (
        tp.fit("y ~ g + x*z", tp.CaseControlDesign(sample, "y"), bias="firth"),
        r_values["logistf"],
    )
    assert_allclose(firth.conf_int().T, [expected["lower"][1:], expected["upper"][1:]], atol=1e-6)


def test_a_stratum_of_one_outcome_and_a_matching_variable(sample):
    extra = sample.query("y == 0").head(9).assign(z=2).set_axis(range(2000, 2009))
    with pytest.warns(tp.TwoPhaseWarning, match="'z' does not vary within strata"):
        result = tp.fit(
            "y ~ g + x + z", tp.CaseControlDesign(pd.concat([sample, extra]), "y", strata="z")
        )
    assert_same_fit(result, R["stratified"])


@pytest.mark.parametrize(
    "call",
    [
        lambda d: d.mean("x"),
        lambda d: d.total("x", population=1e6),
        lambda d: d.calibrate("~ x", totals={"x": 0}),
        lambda d: tp.fit("y ~ x", d).predict(),
        lambda d: tp.fit("y ~ x", d, method="weighted"),
        lambda d: tp.fit("y ~ x", d, method="bagging", learner="forest"),
        lambda d: tp.fit("z ~ x", d),
        lambda d: tp.fit("y ~ x", d, learner="naive_bayes").predict(),
        lambda d: tp.cross_validate(tp.fit("y ~ x", d)).risks,
        lambda d: tp.performance("y", "p", d),
        lambda d: tp.calibration_curve("y", "p", d),
        lambda d: tp.net_benefit("y", "p", d),
        lambda d: tp.auc("z", "x", d),
        lambda d: tp.table_one(d, "x"),
    ],
)
def test_what_needs_a_prevalence_asks_for_it(sample, call):
    with pytest.raises(ValueError, match="Pass prevalence="):
        call(tp.CaseControlDesign(sample, "y"))


def test_what_needs_none_is_the_same_for_any_prevalence(sample, tmp_path):
    def answers(design):
        fits = {"logit": tp.fit("y ~ x", design, method="prior")}
        fits["forest"] = tp.fit("y ~ x", design, learner="forest", n_estimators=5, seed=1)
        comparison = tp.compare(fits, folds=3, seed=1)
        tp.report(comparison, path=tmp_path / "r.html")
        return [
            comparison.to_frame()["auc"]["logit"],
            *tp.auc("y", "x", design).conf_int(),
            *tp.classification("y", "x", design, threshold=0).estimate[:2],
            design.mean("x", subset="y == 0").estimate.item(),
        ]

    assert_allclose(
        *(answers(tp.CaseControlDesign(sample, "y", p)) for p in (None, 0.03)), rtol=1e-6
    )


@pytest.mark.parametrize("size", R["conditional"])
def test_conditional_fits_equal_clogit(cohort, size):
    frame = cohort.assign(set=cohort["id"] // int(size), y=cohort["count"] > 0)
    assert_same_fit(
        matched(frame.sample(frac=1, random_state=0), "y ~ g + x"), R["conditional"][size]
    )


def test_ten_pairs(pairs):
    result = matched(pairs.assign(set="pair " + pairs["set"].astype(str)))
    assert_allclose([result.params["x"], result.bse["x"]], [1.0986123, 0.8164966], atol=1e-7)
    assert "8 inform the fit" in str(result)
    assert result.lr_test("x").statistic == pytest.approx(2 * (6 * np.log(1.5) + 2 * np.log(0.5)))
    result.remove_data()
    assert pickle.loads(pickle.dumps(result)).bse["x"] == pytest.approx(0.8164966)


def test_a_matching_variable_is_named_and_can_modify(pairs):
    with pytest.warns(tp.TwoPhaseWarning, match="'age' does not vary within the matched sets"):
        result = matched(pairs, "y ~ x*age")
    assert result.params.index.tolist() == ["x", "x:age"]


def test_a_pair_with_a_gap_is_lost_and_counted(pairs):
    pairs["x"] = pairs["x"].mask(pairs.index == 1)
    with pytest.warns(tp.TwoPhaseWarning, match="Left out 1 sampled row"):
        result = matched(pairs)
    assert result.params["x"] == pytest.approx(np.log(5 / 2))
    assert "1 lack a case or a control" in " ".join(result.notes())
    table = tp.MatchedDesign(pairs, "y", "set").dropna("x").table
    assert table["sets"].to_dict() == {"1:0": 1, "1:1": 9}


def test_one_huge_set_does_not_overflow():
    frame = pd.DataFrame(
        {"y": np.repeat([1, 0], 1000), "x": np.repeat([1, 0, 1, 0], [600, 400, 400, 600])}
    )
    result = matched(frame.assign(set=0))
    assert_allclose([result.params["x"], result.bse["x"]], [0.8105136, 0.0912624], atol=1e-7)


def test_separation_by_term_and_firths_remedy(pairs):
    more = pairs.assign(set=pairs["set"] + 10, x=0, rare=pairs["y"] * (pairs["set"] < 4))
    frame = pd.concat([pairs.assign(rare=0), more], ignore_index=True)
    with pytest.warns(tp.TwoPhaseWarning, match="Separation in 'rare'"):
        result = matched(frame, "y ~ x + rare")
    assert_allclose(result.params, [np.log(3), np.inf])
    assert result.bse["x"] == pytest.approx(0.8164966)
    firth = matched(frame, "y ~ x + rare", bias="firth")
    assert_allclose(np.exp(firth.params), [6.5 / 2.5, 4.5 / 0.5], rtol=1e-5)
    assert np.isfinite(firth.conf_int()).all(axis=None)


def test_what_matched_sets_cannot_give_is_refused(pairs):
    design = tp.MatchedDesign(pairs, "y", "set")
    for call in (
        lambda: tp.fit("y ~ x", design, method="weighted"),
        lambda: tp.auc("y", "x", design),
        lambda: design.mean("x"),
        matched(pairs).predict,
    ):
        with pytest.raises(ValueError, match="matched sets do not give"):
            call()
    with pytest.raises(tp.OptionError, match="frequency"):
        tp.MatchedDesign(pairs, "y", "set", frequency="x")
    with pytest.raises(ValueError, match="differ only by case"):
        tp.MatchedDesign(pairs.assign(set=["a", "A"] * 10), "y", "set")
    with pytest.raises(ValueError, match="not each person's id"):
        tp.MatchedDesign(pairs.reset_index(), "y", "index")


def test_many_tiny_levels_point_to_matched_sets(sample):
    frame = sample.assign(set=sample.groupby("y").cumcount())
    for formula, options in [("y ~ x + C(set)", {"prevalence": 0.1}), ("y ~ x", {"strata": "set"})]:
        with pytest.raises(ValueError, match="use MatchedDesign"):
            tp.fit(formula, tp.CaseControlDesign(frame, "y", **options))


def test_power_equals_the_textbook_approximations():
    options = {"odds_ratio": 2, "exposed": 0.2, "repetitions": 20_000, "seed": 1}
    table = tp.power(cases=[172, 400], controls=[1, 3], **options).to_frame()
    se = np.sqrt((3 + 1.5 + (5 + 1.25) / np.array([1, 1, 3, 3])) / [172, 400, 172, 400])
    assert_allclose(table["power"], stats.norm.cdf(np.log(2) / se - 1.96), atol=0.02)
    discordant = 400 * np.array([1 / 3 * 0.8, 2 / 3 * 0.2])
    pairs, alike = (tp.power(cases=400, matched=True, correlation=c, **options) for c in (0, 0.3))
    assert pairs.table["reported_se"].item() == pytest.approx(
        np.sqrt(sum(1 / discordant)), rel=0.01
    )
    assert alike.table["se"].item() > 1.15 * pairs.table["se"].item()
    many = tp.power(cases=400, controls=4, matched=True, **options)
    assert abs(many.table["bias"].item()) < 0.01
    assert many.table["se"].item() == pytest.approx(many.table["reported_se"].item(), rel=0.03)
    assert many.plot().get_ylabel() == "Power"
