"""Formulas and columns mean what their owner means, and are about the population."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families

import twophase as tp


@pytest.fixture
def expanded():
    """A design with whole weights, and the population that it stands for."""
    rng = np.random.default_rng(0)
    sample = pd.DataFrame({"y": np.repeat([0, 1], 101), "w": np.repeat([20, 1], 101)})
    sample["x"], sample["g"] = rng.normal(1.5 * sample["y"]), rng.integers(2, size=202)
    return tp.WeightedDesign(sample, weights="w"), sample.loc[sample.index.repeat(sample["w"])]


def quantile(x, q):
    return np.quantile(x, q, method="inverted_cdf")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("center(x)", lambda x, p: x - p["x"].mean()),
        ("standardize(x)", lambda x, p: (x - p["x"].mean()) / p["x"].std(ddof=0)),
        (
            "scale(exp(x))",
            lambda x, p: (np.exp(x) - np.exp(p["x"]).mean()) / np.exp(p["x"]).std(ddof=0),
        ),
        ("I(x - x.mean())", lambda x, p: x - p["x"].mean()),
        ("I(x / np.std(x))", lambda x, p: x / p["x"].std(ddof=0)),
        ("I(x / x.std())", lambda x, p: x / p["x"].std(ddof=0) * np.sqrt(201 / 202)),
        ("I(x - x[g == 0].mean())", lambda x, p: x - p.query("g == 0")["x"].mean()),
        ("I(x > x.median())", lambda x, p: x > quantile(p["x"], 0.5)),
        ("I(x > Q('x').quantile(0.9))", lambda x, p: x > quantile(p["x"], 0.9)),
        ("I(x > np.percentile(x, 75))", lambda x, p: x > quantile(p["x"], 0.75)),
        (
            "pd.qcut(x, 4, labels=False)",
            lambda x, p: np.searchsorted(quantile(p["x"], [0.25, 0.5, 0.75]), x),
        ),
    ],
)
def test_summaries_are_the_populations_and_hold_for_new_rows(expanded, term, expected):
    design, population = expanded
    result = pickle.loads(pickle.dumps(tp.fit(f"y ~ {term}", design)))
    assert_allclose(result.model.data.x[:, 1], expected(design.data["x"], population))
    new = pd.DataFrame({"x": [-9, 0.3, 9], "g": 1})
    assert_allclose(result.model.read_new(new)[0].x[:, 1], expected(new["x"], population))


def test_quantile_groups_hold_equal_shares_everywhere(expanded):
    design = expanded[0]
    assert_allclose(design.mean("~ pd.qcut(x, 4)").estimate, 0.25, atol=0.01)
    shares = tp.table_one(design, "~ pd.qcut(x, 4)").to_frame()["All"][2:].str.extract(r"\((.*)%")
    assert_allclose(shares.astype(float), 25, atol=1)
    top = tp.fit("I(x > x.quantile(0.8)) ~ 1", design).predict()
    assert_allclose(top, 0.2, atol=0.01)


@pytest.mark.parametrize("term", ["x.rank()", "I(x / x.max())", "x.groupby(g).transform('mean')"])
def test_what_cannot_use_the_weights_is_refused(expanded, term):
    with pytest.raises(ValueError, match=r"enriched sample.*standardize\(x\)"):
        tp.fit(f"y ~ {term}", expanded[0])
    with pytest.raises(ValueError, match="enriched sample"):
        expanded[0].mean(f"~ {term}")


def test_a_mean_across_columns_is_left_alone(expanded):
    model, rows = tp.WeightedGLM("y ~ np.mean([x, g], axis=0)", expanded[0]), expanded[0].data
    assert_allclose(model.data.x[:, 1], (rows["x"] + rows["g"]) / 2)


def test_text_from_a_sas_file(cohort):
    text = cohort["g"].mask(cohort.index % 9 == 0, "")
    fits = []
    for g in (text, pd.Series([each.encode() for each in text])):
        design = tp.TwoPhaseDesign(cohort.assign(g=g), "~ y + z", subset="sampled")
        with pytest.warns(tp.TwoPhaseWarning, match="Left out"):
            fits.append(tp.fit("y ~ g + x:I(g == 'b')", design).params)
    pd.testing.assert_series_equal(*fits)


def test_one_level_in_two_unicode_forms(design):
    rows = design.data.assign(g=np.where(design.data["x"] > 0, "caf\u00e9", "cafe\u0301"))
    with pytest.raises(ValueError, match="Unicode form"):
        tp.fit("y ~ g", tp.WeightedDesign(rows, probs="p"))


def test_unused_polars_columns_are_ignored(cohort, design):
    frame = pl.from_pandas(cohort).with_columns(
        both=pl.struct("x", "age"),
        pair=pl.concat_list("x", "age").list.to_array(2),
        big=pl.col("id").cast(getattr(pl, "Int128", pl.Int64)),  # the oldest polars lacks it
    )
    result = tp.fit("y ~ x", tp.TwoPhaseDesign(frame, "~ y + z", subset="sampled"))
    assert_allclose(result.params, tp.fit("y ~ x", design).params)


def test_terms_in_any_order_or_several_at_once(design):
    result = tp.fit("y ~ g*x", design)
    assert result.wald_test("x : g").statistic == result.wald_test("g:x").statistic
    assert result.wald_test(["x", "x:g"]).statistic == result.wald_test(np.eye(6)[3:]).statistic


def test_an_uncentred_spline_names_the_remedy(design):
    with pytest.raises(ValueError, match='constraints="center"'):
        tp.fit("y ~ cr(x, df=4)", design)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_other_spellings_of_a_family(design):
    expected = tp.fit("y ~ x", design, family=families.Poisson()).to_frame(exp=True)
    old_link = getattr(families.links, "log", families.links.Log)
    for family in ("poisson", "quasipoisson", families.Poisson(old_link())):
        pd.testing.assert_frame_equal(
            tp.fit("y ~ x", design, family=family).to_frame(True), expected
        )


def test_an_exposure_needs_a_log_link(design):
    with pytest.raises(tp.OptionError, match="log link"):
        tp.fit("count ~ x", design, family="gaussian", exposure="time")


def test_net_benefit_at_zero_is_the_prevalence(design):
    curve = tp.net_benefit("y", "p", design, thresholds=[0]).to_frame().iloc[0]
    expected = design.mean("y").to_frame().iloc[0]
    assert_allclose(curve[:2], expected[:2])


@pytest.mark.parametrize("right", ["C(g, Sum)*x + z", "x:g + g:C(z)", "0 + C(z):g + bs(x, df=4):g"])
def test_standardize_equals_predicting_under_any_coding(design, right):
    result = tp.fit(f"y ~ {right}", design)
    risks = [result.predict(design.data.assign(g=g)) @ design.weights / 1500 for g in "abc"]
    assert_allclose(result.standardize("g").estimate[:3], risks)


def test_an_offset_from_the_other_rows_is_refused(design):
    with pytest.raises(ValueError, match="enriched sample"):
        tp.fit("y ~ x + offset(age / age.max())", design)


def test_a_code_for_unknown_in_a_predictor_is_named(cohort):
    cohort.loc[::20, "age"] = 999
    with pytest.warns(tp.TwoPhaseWarning, match="'age' is 999"):
        assert "999" in str(
            tp.fit("y ~ age", tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled"))
        )
