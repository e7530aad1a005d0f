import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import twophase as tp


@pytest.mark.parametrize(
    "right",
    [
        "g*x + age",
        "0 + g:C(z) + x",
        "(x + age + g)**2 - x:age",
        "x + g/age + z - 1",
        "C(g, Treatment('b')) + C(z, Sum)",
        "C(g, levels=['c', 'a', 'b'])",
        "bs(x, df=4):C(z) + cr(age, df=3, constraints='center')",
        "I(x > 0) + standardize(center(age)) + np.log(time)",
        "pd.cut(age, [0, 45, 60, 99])",
    ],
)
def test_matrix_equals_patsys(design, right):
    design = tp.WeightedDesign(design.data, weights=np.ones(len(design.data)))
    model = tp.WeightedGLM(f"y ~ {right}", design)
    expected = patsy.dmatrix(right, design.data)
    assert model.exog_names == expected.design_info.column_names
    assert_allclose(model.data.x, expected, atol=1e-12)
    result = model.fit()
    assert_allclose(result.predict(design.data[:3]), result.predict()[:3])


def test_names_in_the_notebook_do_not_hide_the_formulas_own(design):
    C, log, bs, x = 1.0, "a file", 32, None  # noqa: F841

    def halved(values):
        return values / 2

    result = tp.fit("y ~ C(g) + halved(x) + log(age)", design)
    assert_allclose(result.predict(), tp.fit("y ~ g + x + np.log(age)", design).predict())
    renamed = tp.WeightedDesign(design.data.rename(columns={"g": "C"}), weights=design.weights)
    assert_allclose(tp.fit("y ~ C(C) + x + log(age)", renamed).predict(), result.predict())


def test_a_notebook_array_is_not_taken_for_a_column(design):
    height = np.arange(len(design.data))  # noqa: F841
    with pytest.raises(ValueError, match="no column 'height'"):
        tp.fit("y ~ height", design)


@pytest.mark.parametrize("term", ["center(v)", "I(v > 1)"])
def test_only_the_rows_with_nan_are_lost(cohort, term):
    gaps = cohort.index.isin(cohort.query("sampled").index[:7])
    design = tp.TwoPhaseDesign(cohort.assign(v=cohort["x"].mask(gaps)), "y", subset="sampled")
    with pytest.warns(tp.TwoPhaseWarning, match="7 sampled rows"):
        result = tp.fit(f"y ~ {term}", design)
    assert result.nobs == len(design.data) - 7
    assert result.predict(design.data).isna().sum() == 7


def test_a_spline_keeps_its_edge_value_beyond_the_data(design):
    result = tp.fit("y ~ bs(x, df=4)", design)
    with pytest.warns(tp.TwoPhaseWarning, match="outside the fitted range"):
        far = result.predict({"x": [-50, 50]})
    assert_allclose(far, result.predict({"x": design.data["x"].agg(["min", "max"])}))
    assert "extrapolates" in str(result)


def test_an_unseen_level_is_named(design):
    with pytest.raises(ValueError, match="'g' has the level 'd'"):
        tp.fit("y ~ g", design).predict({"g": ["a", "d"]})
    with pytest.raises(ValueError, match="'z' has the level 2"):
        tp.fit("y ~ C(z)", design).predict({"z": [0, 2]})


@pytest.mark.parametrize("term", ["I(x - x.min())", "x.rank()", "pd.cut(x, 3)"])
def test_a_term_that_depends_on_other_rows_cannot_predict(design, term):
    result = tp.fit(f"y ~ {term}", tp.WeightedDesign(design.data, weights=design.weights * 0 + 1))
    with pytest.raises(ValueError, match="depends on the other rows"):
        result.predict(design.data[:5])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ .", r"y ~ id \+ z \+ age"),
        ("y ~ (x + z)^2", r"\(a \+ b\)\*\*2"),
        ("y ~ I(age^2)", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"Write I\(x\*\*2\)"),
        ("y ~ poly(x, 2)", r"bs\(x, df=4\)"),
        ("y ~ as.factor(z)", r"C\(x\)"),
        ("y ~ x + (1|z)", "Random effects"),
        ("y ~ `my x`", r'Q\("my column"\)'),
        ("y ~ Age", "Did you mean 'age'"),
        ("y ~ np.log(x)", "undefined or infinite"),
        ("y ~ x + y", "also a predictor"),
        ("~ x", "no outcome"),
        ("y ~ C(id)", "different value in nearly every row"),
        ("g ~ x", "must have two values"),
    ],
)
def test_errors_give_the_spelling_that_works(design, formula, message):
    with pytest.raises(ValueError, match=message):
        tp.fit(formula, design)


def test_r_spellings_that_work(design):
    ours = tp.fit("y ~ factor(g) + log(age)", design)
    assert_allclose(ours.params, tp.fit("y ~ C(g) + np.log(age)", design).params)


def test_booleans_add_up_and_small_integers_do_not_overflow(cohort):
    frame = cohort.assign(a=cohort["x"] > 0, b=cohort["z"] == 1, age=cohort["age"].astype("int8"))
    design = tp.TwoPhaseDesign(frame, "y", subset="sampled")
    x = tp.WeightedGLM("y ~ I(a & b) + I(a + b) + I(age**2)", design).data.x
    assert x.max(axis=0).tolist() == [1, 1, 2, 4900]


def test_a_formula_of_a_thousand_terms():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 1000))).add_prefix("x")
    formula = "y ~ " + " + ".join(frame.columns) + " - x7"
    design = tp.WeightedDesign(frame.assign(y=frame.index % 2), weights=np.ones(30))
    assert tp.WeightedGLM(formula, design).exog_names == ["Intercept", *frame.columns.drop("x7")]
