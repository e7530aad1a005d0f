"""Effects, quantiles, cross tables and the delta method, against R or by hand."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import twophase as tp

R = json.loads((REFERENCE / "effects.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.fixture
def sample(cohort):
    return cohort.query("sampled").assign(old=lambda f: 1 * (f["age"] > 50))


@pytest.fixture
def known(sample):
    return tp.WeightedDesign(sample, probs="p", strata="~ y + z", small_sample=False)


def agrees(table, expected, rtol=1e-6):
    assert_allclose([table.estimate, table.se], np.reshape([*expected.values()], (2, -1)), rtol)


def test_estimates_by_group_and_their_ratio_equal_surveys(known, first_order):
    means = known.mean("~ cost", by="g")
    agrees(means, R["means"])
    agrees(means.derive(lambda m: m["b", "cost"] / m["a", "cost"]), R["ratio_of_means"])
    agrees(first_order.total("~ cost", by="g"), R["totals"])


def test_quantiles_and_the_test_of_association_equal_surveys(known):
    table = known.quantile("~ cost", [0.25, 0.5, 0.9]).to_frame()
    assert_allclose(table[["estimate", "lower", "upper", "se"]], R["quantiles"], 1e-7)
    test = known.crosstab("~ g + old").test
    assert_allclose(
        [test.statistic, test.df_num, test.df_denom, test.pvalue], R["association"], 1e-7
    )


def test_a_curve_within_levels_equals_svycontrast(first_order):
    result = tp.fit("y ~ x*g + I(x**2)", first_order)
    effect = result.effect("x", by="g", reference=-0.5, values=[1])
    for level, expected in R["curve"].items():
        row = effect.to_frame().loc[level, 1]
        assert_allclose(
            [np.log(row["estimate"]), row["se"] / row["estimate"]], [*expected.values()], 1e-6
        )
    assert effect.tests.loc[("a", "non-linearity"), "pvalue"] == pytest.approx(R["bend"], 1e-6)
    assert effect.tests.loc[("", "interaction"), "statistic"] == pytest.approx(R["modified"], 1e-6)
    assert effect.curve.loc[("a", -0.5)].tolist()[:4] == [1, 0, 1, 1]
    agrees(result.derive(lambda b: np.exp(b["g[T.b]"]) / (1 + b["x"] ** 2)), R["derived"])


def test_pooling_equals_mitools_and_the_lasso_equals_glmnet(sample):
    filled = (
        sample.assign(x=sample["x"].mask(sample["id"] % 4 == 0, np.sin(k * sample["id"])))
        for k in (1, 2, 3, 4)
    )
    designs = (tp.WeightedDesign(each, probs="p", small_sample=False) for each in filled)
    pooled = tp.pool(tp.fit("cost ~ x", each, family="gaussian") for each in designs)
    assert_allclose(pooled.params, R["pooled"]["params"], 1e-7)
    assert_allclose(pooled.cov_params(), R["pooled"]["cov"], 1e-7)
    design = tp.CaseControlDesign(sample, "y", R["lasso"]["prevalence"])
    lasso = tp.fit("y ~ x + age + cost + proxy", design, learner="lasso", penalty=0.02)
    assert_allclose(lasso.params, R["lasso"]["params"], atol=2e-3, rtol=2e-3)


def test_the_reri_of_odds_ratios_equals_svycontrast(sample):
    joint = tp.fit("y ~ z*old + x", tp.CaseControlDesign(sample, "y")).interaction("z", "old")
    assert_allclose(joint.to_frame().loc["RERI"].iloc[0, :2], [*R["reri"].values()], 1e-6)
    assert "from odds ratios" in str(joint)
    both = joint.to_frame().loc["odds ratio", 1, 1]
    apart = (
        joint.derive(lambda e: e["odds ratio", 0, 1] + e["odds ratio", 1, 0], scale="log")
        .to_frame()
        .iloc[0]
    )
    found = joint.to_frame().loc["RERI"].iloc[0]
    correlation = (both["se"] ** 2 + apart["se"] ** 2 - found["se"] ** 2) / (
        2 * both["se"] * apart["se"]
    )
    a, b = both["upper"] - both["estimate"], apart["estimate"] - apart["lower"]
    assert found["upper"] == pytest.approx(
        found["estimate"] + np.sqrt(a**2 + b**2 - 2 * correlation * a * b)
    )


def table_of(counts):
    """From the cases and the others in each cell of a and b."""
    rows = [
        (a, b, y, n) for (a, b), pair in counts.items() for y, n in zip((1, 0), pair, strict=True)
    ]
    return pd.DataFrame(rows, columns=["a", "b", "y", "n"]).assign(w=1)


def test_joint_risks_and_the_attributable_fraction_by_hand():
    table = table_of(
        {(0, 0): (100, 900), (0, 1): (200, 800), (1, 0): (300, 700), (1, 1): (600, 400)}
    )
    result = tp.fit(
        "y ~ a*b", tp.WeightedDesign(table, weights="w", frequency="n", small_sample=False)
    )
    joint, risks = result.interaction("a", "b"), np.array([0.1, 0.2, 0.3, 0.6])
    assert_allclose(joint.estimate["risk"], risks)
    assert_allclose(joint.estimate.iloc[4:], [1, 2, 3, 6, 2, 0.2, 1])
    variances = risks * (1 - risks) / 1000
    assert joint.se["excess risk due to interaction"].item() == pytest.approx(
        variances.sum() ** 0.5, 1e-3
    )
    assert joint.se["RERI"].item() == pytest.approx((variances @ [100, 100, 100, 100]) ** 0.5, 1e-3)
    assert result.attributable_fraction("a").estimate.iloc[0] == pytest.approx(1 - 0.15 / 0.3)
    assert result.standardize("a", by="b").estimate["b: 1", "risk ratio, 1 vs 0"] == pytest.approx(
        3
    )


def test_the_attributable_fraction_of_a_case_control_table_has_walters_variance():
    table = table_of({(0, 0): (400, 800), (1, 0): (600, 200)})
    result = tp.fit("y ~ a", tp.CaseControlDesign(table, "y", frequency="n"))
    found = result.attributable_fraction("a").to_frame().iloc[0]
    error = np.sqrt(0.6 / 400 + 0.2 / 800)  # of log(1 - PAF), which is log(0.4 / 0.8)
    assert_allclose(
        found[:4], [0.5, 0.5 * error, *(1 - 0.5 * np.exp([1.96 * error, -1.96 * error]))], 1e-3
    )


def test_the_attributable_fraction_of_pairs_has_the_jackknifes_variance():
    kinds = {(1, 0): 300, (0, 1): 100, (1, 1): 250, (0, 0): 350}

    def fraction(counts):
        exposed = np.repeat(list(counts), list(counts.values()), axis=0).ravel()
        pairs = pd.DataFrame(
            {
                "x": exposed,
                "y": 1 - np.arange(len(exposed)) % 2,
                "set": np.arange(len(exposed)) // 2,
            }
        )
        return tp.fit("y ~ x", tp.MatchedDesign(pairs, "y", sets="set")).attributable_fraction("x")

    whole = fraction(kinds)
    without = [fraction(kinds | {kind: n - 1}).estimate.item() for kind, n in kinds.items()]
    assert whole.estimate.item() == pytest.approx(0.55 * 2 / 3)
    assert whole.se.item() == pytest.approx(
        np.sqrt(1000 * np.cov(without, fweights=list(kinds.values()))), 0.01
    )


@given(
    st.sampled_from(["g", "C(g, Sum)", "C(g, Treatment('c'))", "0 + g"]),
    st.sampled_from(["weighted", "ml", "none"]),
)
def test_an_effect_does_not_depend_on_the_coding(coding, method):
    design = tp.TwoPhaseDesign(pd.read_csv(REFERENCE / "cohort.csv"), "~ y + z", subset="sampled")
    plain = tp.fit("y ~ g + x", design, method=method).to_frame(exp=True).iloc[1:3]
    effect = (
        tp.fit(f"y ~ {coding} + x", design, method=method).effect("g", reference="a").to_frame()
    )
    columns = ["lower", "upper", "pvalue"]
    assert_allclose(effect[columns].iloc[1:], plain[columns], 1e-5)


def test_a_line_is_per_unit_and_groups_have_a_trend(design):
    result = tp.fit("y ~ x*z", design)
    assert_allclose(
        np.log(result.effect("x", by="z").estimate), result.params[["x", "x:z"]].cumsum()
    )
    grouped = tp.fit("y ~ pd.qcut(x, 4, labels=False) + z", design)
    quartiles = tp.fit("y ~ pd.qcut(x, 4) + z", design).effect("pd.qcut(x, 4)")
    assert quartiles.tests.index.tolist() == ["any effect", "trend", "non-linearity"]
    assert quartiles.tests["df_num"].tolist() == [3, 1, 2]
    assert quartiles.tests.loc["trend", "statistic"] == pytest.approx(
        grouped.tvalues.iloc[1] ** 2, rel=0.15
    )
    assert "non-linearity" not in tp.fit("y ~ np.log(age)", design).effect("age").tests.index


def test_a_spline_is_drawn_as_ratios_against_its_median(design):
    result = tp.fit("y ~ bs(x, df=4) + g", design)
    effect, labels = result.effect("x"), [t.get_text() for t in result.plot().get_yticklabels()]
    at = pd.DataFrame({"x": [effect.reference, *effect.estimate.index], "g": "b"})
    log_odds = special.logit(result.predict(at))
    assert_allclose(np.log(effect.estimate), log_odds[1:] - log_odds[0], atol=1e-9)
    assert [text.split(":")[0] for text in labels] == ["x"] * 5 + ["g"] * 3
    assert effect.plot().get_yscale() == "log"


def test_cox_and_pooled_fits_have_the_effects(followed):
    rows = followed.assign(w=1, e=1 * (followed["x"] > 0))
    design, formula = tp.WeightedDesign(rows, weights="w"), "Surv(time, status > 0) ~ e*z"
    cox, time = tp.fit(formula, design), followed["time"].median()
    ratios = np.exp(cox.params.to_numpy() @ [[1, 1, 0], [1, 0, 1], [1, 0, 0]])
    assert cox.interaction("e", "z").estimate["RERI"].item() == pytest.approx(
        ratios @ [1, -1, -1] + 1
    )
    with pytest.raises(tp.OptionError, match="Pass time="):
        cox.attributable_fraction("e")
    gappy = tp.WeightedDesign(rows.assign(e=rows["e"].mask(rows.index % 50 == 0)), weights="w")
    pooled = tp.fit(formula, gappy, missing="impute", n_imputations=3, seed=1)
    for call in (
        lambda r: r.effect("e", by="z"),
        lambda r: r.interaction("e", "z"),
        lambda r: r.interaction("e", "z", time=time),
        lambda r: r.attributable_fraction("e", time=time),
        lambda r: r.standardize("e", time=time).derive(lambda s: 1 / s.iloc[0]),
    ):
        ours, theirs = call(pooled), call(cox)
        assert (abs(ours.estimate - theirs.estimate) <= 0.6 * theirs.se).all()
        assert_allclose(ours.se, theirs.se, rtol=0.2)
        assert str(ours)


def test_a_learners_standardised_risks(design):
    ridge = tp.fit("y ~ x + z", design, learner="ridge", penalty=1e-6, seed=1).standardize("x")
    prior = tp.fit("y ~ x + z", design, method="prior").standardize("x")
    assert_allclose(ridge.estimate, prior.estimate, 1e-3)
    assert np.median(ridge.se / prior.se) == pytest.approx(1, abs=0.35)
    forest = tp.fit("y ~ x + z", design, learner="forest", n_estimators=10, seed=1)
    curve = forest.standardize("x", values=[-1, 0, 1, 2])
    by_hand = forest.predict(design.data.assign(x=2)) @ design.weights / design.weights.sum()
    assert curve.estimate["risk, x=2"] == pytest.approx(by_hand)
    assert_allclose(curve.plot().lines[0].get_ydata(), curve.estimate[:4])


def test_a_learners_risk_carries_the_prevalences_error(cohort):
    design = tp.WeightedDesign(cohort, weights=np.ones(len(cohort)))
    risks = tp.fit("y ~ time", design, learner="ridge", penalty=1e3).standardize(
        "time", values=[2, 3]
    )
    assert risks.se.iloc[0] == pytest.approx(design.mean("y").se.item(), rel=0.02)


def test_deriving_across_variables_that_lost_different_rows():
    differences, errors = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        a = rng.normal(size=200) + np.repeat([0, 3], 100)
        frame = pd.DataFrame(
            {"a": a, "b": np.where(rng.random(200) < 0.2, np.nan, a + 0.2 * rng.normal(size=200))}
        )
        design = tp.WeightedDesign(
            frame.assign(s=frame.index // 100), weights=np.repeat([1, 3], 100), strata="s"
        )
        difference = design.mean("~ a + b").derive(lambda m: m["a"] - m["b"])
        differences.append(difference.estimate.item())
        errors.append(difference.se.item())
    assert np.mean(errors) == pytest.approx(np.std(differences), rel=0.12)


def test_metrics_in_subgroups_and_log_loss(design):
    from sklearn.metrics import log_loss, roc_auc_score

    rows = design.data.assign(risk=lambda f: special.expit(f["x"] - 2), w=design.weights)
    table = tp.performance("y", rows["risk"], design, by="g")
    for level, own in rows.groupby("g"):
        expected = [
            f(own["y"], own["risk"], sample_weight=own["w"]) for f in (roc_auc_score, log_loss)
        ]
        assert_allclose(table.estimate[level][["AUC", "log loss"]], expected)
    assert tp.auc("y", "x", design, subset="g == 'a'").se == pytest.approx(table.se["a", "AUC"])
    gap = table.derive(lambda m: m["a", "AUC"] - m["b", "AUC"])
    assert gap.se.item() == pytest.approx(
        np.hypot(table.se["a", "AUC"], table.se["b", "AUC"]), 0.02
    )


def test_a_pickled_table_keeps_no_rows(design):
    for table in (design.mean("~ x"), design.quantile("~ x")):
        stored = pickle.dumps(table)
        assert len(stored) < 2000
        assert pickle.loads(stored).to_frame().equals(table.to_frame())
        with pytest.raises(ValueError, match="after pickling"):
            pickle.loads(stored).derive(lambda m: 2 * m)


def test_a_quantile_beyond_the_sample_has_no_upper_limit():
    design = tp.WeightedDesign(pd.DataFrame({"x": np.arange(1.0, 21)}), weights=np.ones(20))
    table = design.quantile("x", [0.5, 0.95]).to_frame()
    assert table["estimate"].tolist() == [10, 19]
    assert table.iloc[0, 2:4].tolist() == [6, 15]  # the sign test's
    assert table["upper"].iloc[1] == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.effect("x"), "depends on 'g'. Name it in by="),
        (lambda r: r.effect("xx"), "Did you mean 'x'"),
        (lambda r: r.effect("g", by="x", reference="d"), "level 'd'"),
        (lambda r: r.effect("x", by="g", values=["high"]), "is a number"),
        (lambda r: r.interaction("x", "g"), "Say which values"),
        (lambda r: r.attributable_fraction("x"), "reference="),
        (lambda r: r.standardize("g", time=3), "for a Cox model"),
        (lambda r: r.model.design.quantile("x", 50), "Write 5% as 0.05"),
        (lambda r: r.model.design.mean("x", by="cost"), "nearly every row"),
        (lambda r: r.model.design.crosstab("~ g"), "two variables"),
    ],
)
def test_mistakes(design, call, message):
    with pytest.raises(ValueError, match=message):
        call(tp.fit("y ~ x*g", design))


def test_joint_effects_without_their_term_say_so(design):
    with pytest.warns(tp.TwoPhaseWarning, match="no g:z term"):
        tp.fit("y ~ g + z", design).interaction("g", "z")
