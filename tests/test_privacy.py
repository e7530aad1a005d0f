"""What is shared holds nobody's own values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import members
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import twophase as tp
from twophase.display.suppression import hidden_cells


@pytest.fixture
def with_a_loner(cohort):
    cohort = cohort.astype({"age": float})
    first = cohort.query("sampled").index[0]
    cohort.loc[first, ["g", "age"]] = "only", 61.37
    return cohort


def test_a_group_of_one_is_hidden(with_a_loner, tmp_path):
    design = tp.TwoPhaseDesign(with_a_loner, "~ y + z", subset="sampled")
    table = tp.table_one(design, "~ age + C(z)", by="g").to_frame()
    assert (table["g = only"] == "hidden").all()
    assert ((table == "hidden").sum(axis=1) >= 2).all()
    assert "61.4 (0.0)" in str(tp.table_one(design, "age", by="g", min_count=1))
    tables = tp.table_one(design, "age", by="g"), design.mean("age", subset="g == 'only'")
    page = tp.report(design, *tables, path=tmp_path / "r.html").read_text(encoding="utf-8")
    assert "61.37" not in page
    assert "61.4 (" not in page


def test_a_small_stratum_is_hidden_in_the_report_only(with_a_loner, tmp_path):
    design = tp.TwoPhaseDesign(with_a_loner, "~ y + I(g == 'only')", subset="sampled")
    assert "hidden" not in str(design)
    pages = [
        tp.report(design, path=tmp_path / "r.html", variables="x", min_count=n).read_text("utf-8")
        for n in (5, 0)
    ]
    assert [(page.count(">hidden<"), page.count("<img")) for page in pages] == [
        (8, 1),
        (0, 2),
    ]  # the flow diagram stays


@settings(max_examples=300)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(0, 14)))
def test_no_small_cell_follows_from_a_total(counts):
    hidden, table = hidden_cells(counts, 5), np.column_stack([counts.sum(axis=1), counts])
    assert hidden[(table > 0) & (table < 5)].all()
    for cells, is_hidden in zip(table, hidden, strict=True):
        assert is_hidden.sum() != 1
        assert is_hidden[0] or not 0 < cells[is_hidden].sum() < 5
    for cells, is_hidden in zip(counts.T, hidden.T[1:], strict=True):
        assert is_hidden.sum() != 1
        assert is_hidden.all() or not 0 < cells[is_hidden].sum() < 5


def test_rows_without_a_group_are_shown(cohort):
    cohort.loc[::4, "g"] = np.nan
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled")
    rows = tp.table_one(design, "x", by="g").to_frame().loc["Sampled rows"].drop("SMD").astype(int)
    assert rows["All"] == rows.drop("All").sum()
    assert rows["g missing"] == design.data["g"].isna().sum()


def values_in(result, values):
    pickled = pickle.dumps(result)
    return sum(
        np.float64(v).tobytes() in pickled or np.float32(v).tobytes() in pickled for v in values
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "prior", "bias": "firth"},
        {"method": "ml"},
        {"method": "none"},
        {"method": "smote"},
        {"method": "parametric"},
        {"learner": "forest"},
        {"learner": "forest", "method": "stochastic"},
        {"learner": "naive_bayes"},
        {"learner": LogisticRegression(), "method": "bagging"},
    ],
    ids=str,
)
def test_a_result_without_its_data_predicts_and_prints(cohort, options):
    cohort["x"] += np.random.default_rng(0).normal(0, 0.01, len(cohort))
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled")
    options = options | members(4, options.get("method"), options.get("learner"))
    result = tp.fit("y ~ x + center(age) + g", design, seed=1, **options)
    text, risks = str(result), result.predict(cohort)
    assert values_in(result, cohort["x"]) >= len(cohort)
    result.remove_data()
    assert values_in(result, cohort["x"]) <= 1  # a forest centres on the median
    shared = pickle.loads(pickle.dumps(result))
    assert str(shared) == text
    assert_allclose(shared.predict(cohort), risks)
    for call in (shared.predict, shared.importance, lambda: tp.cross_validate(shared)):
        with pytest.raises(ValueError, match="remove_data"):
            call()
    assert len(design.data) == result.nobs


def test_a_regression_without_its_data_holds_nothing_by_row(design):
    result = tp.fit("y ~ x + g", design)
    contrast, limits = result.t_test("x").to_frame(), result.get_prediction(design.data).conf_int()
    result.remove_data()
    assert len(pickle.dumps(result)) < 8000
    pd.testing.assert_frame_equal(result.t_test("x").to_frame(), contrast)
    assert_allclose(result.get_prediction(design.data).conf_int(), limits, rtol=0.05)
    with pytest.raises(ValueError, match="remove_data"):
        result.standardize("g")


def test_a_learner_that_keeps_rows_says_so(design):
    learner = make_pipeline(StandardScaler(), KNeighborsClassifier())
    with pytest.warns(tp.TwoPhaseWarning, match="still holds"):
        tp.fit("y ~ x", design, learner=learner, seed=1).remove_data()


def test_output_prints_on_windows(design):
    text = str(tp.classification("y", "x", design, threshold=0)) + str(design.check())
    assert text.encode("cp1252")


def test_each_axis_has_one_scale(design):
    table = tp.fit("y ~ g", design).standardize("g")
    for kind, start in [
        ("levels", "risk, "),
        ("differences", "risk diff"),
        ("ratios", "risk ratio"),
    ]:
        drawn = table.plot(kind=kind).lines[0].get_xdata()
        assert list(drawn) == table.estimate[table.estimate.index.str.startswith(start)].tolist()


def test_the_summary_states_the_assumption_about_lost_rows(cohort):
    cohort.loc[::10, "x"] = np.nan
    result = tp.fit("y ~ x", tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled").dropna("x"))
    assert dict(result.facts())["Assumes"].startswith("that rows with gaps are like the rest")
