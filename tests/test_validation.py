from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from conftest import members
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier

import twophase as tp
from twophase.fit import METHODS


@pytest.mark.parametrize("method", ["weighted", "prior", "ml", "none"])
def test_held_out_risks_equal_refitting_with_the_fold_unflagged(cohort, design, method):
    validated = tp.cross_validate(tp.fit("y ~ x + g", design, method=method), 4, seed=1)
    held = validated.folds.index[validated.folds == 2]
    cohort.loc[held, "sampled"] = False
    refit = tp.fit(
        "y ~ x + g", tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled"), method=method
    )
    assert_allclose(validated.risks[held], refit.predict(cohort.loc[held]))
    sizes = pd.crosstab([design.data["y"], design.data["z"]], validated.folds)
    assert (sizes.max(axis=1) - sizes.min(axis=1)).max() <= 1


@pytest.mark.parametrize("method", [method for method in METHODS if method != "raking"])
def test_no_correction_leaks_into_the_held_out_rows(method):
    y = np.random.default_rng(0).permutation(np.repeat([0, 1], 200))
    sample = pd.DataFrame({"y": y, "x": np.arange(400), "w": np.where(y, 1, 25)})
    learner = "glm" if method in ("weighted", "ml") else DecisionTreeClassifier()
    design = tp.WeightedDesign(sample, weights="w", strata="y")
    result = tp.fit(
        "y ~ x", design, method=method, learner=learner, seed=1, **members(2, method, learner)
    )
    assert tp.cross_validate(result, 4, seed=1).auc.estimate == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("method", ["weighted", "prior", "ml", "blend"])
def test_folds_survive_rare_levels_splines_and_strata_of_one(cohort, method):
    rare = cohort.query("sampled").groupby("y").head(1).index
    cohort.loc[rare, ["g", "z"]] = "d", 2
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled")
    result = tp.fit("y ~ g + bs(x, df=4)", design, method=method, **members(10, method))
    assert tp.cross_validate(result, 5, seed=1).risks.between(0, 1).all()


def pairs_within_folds(design, risks, folds, among=None):
    """The weighted share of a fold's case-control pairs that are in the right order."""
    rows = pd.DataFrame({"y": design.data["y"], "w": design.weights, "r": risks, "fold": folds})
    pairs = rows.query("y == 1").merge(rows.query("y == 0"), on="fold")
    weights = pairs["w_x"] * pairs["w_y"]
    counted = True if among is None else pairs["fold"] == among
    return (weights * counted) @ (np.sign(pairs["r_x"] - pairs["r_y"]) + 1) / 2 / weights.sum()


def test_the_covariance_between_folds_equals_refitting_by_hand(cohort, design):
    validated = tp.cross_validate(tp.fit("y ~ age + g", design), 4, seed=1)
    risks, folds, rows = validated.risks, validated.folds, design.data
    covariance = 0
    for pair in combinations(range(4), 2):
        flag = cohort["sampled"] & ~cohort.index.isin(folds.index[folds.isin(pair)])
        without = tp.fit("y ~ age + g", tp.TwoPhaseDesign(cohort, "~ y + z", subset=flag))
        effects = [
            pairs_within_folds(design, risks, folds, fold)
            - pairs_within_folds(design, without.predict(rows), folds, fold)
            for fold in pair
        ]
        covariance += 2 * np.mean(effects) ** 2
    influence = validated.influences["AUC"].influence
    fixed = validated.scored.covariance(influence).matrix.item()
    assert validated.auc.se**2 == pytest.approx(fixed + covariance)
    assert covariance > 0.05 * fixed


def test_folds_do_not_break_ties_against_the_cases():
    design = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    result = tp.fit("relapse ~ histology", design)
    # Every fold's model ranks by histology, so nothing is lost by holding rows out.
    expected = tp.auc("relapse", result.predict().to_numpy(), design).estimate
    assert tp.cross_validate(result, seed=1).auc.estimate == pytest.approx(expected, abs=3e-4)
    with pytest.warns(tp.TwoPhaseWarning, match="Using 100 folds, not 1142"):
        one_out = tp.cross_validate(result, 1142, seed=1)
    assert [expected, one_out.auc.estimate] == pytest.approx([0.631, 0.631], abs=0.003)


def test_two_folds_say_what_they_leave_out(design):
    assert "covariance between folds" in str(tp.cross_validate(tp.fit("y ~ x", design), 2, seed=1))


def test_repeats_average_the_metrics(design):
    validated = tp.cross_validate(tp.fit("y ~ x", design), 5, repeats=3, seed=1)
    each = [pairs_within_folds(design, validated.risks[r], validated.folds[r]) for r in range(3)]
    assert len(set(each)) == 3
    assert validated.auc.estimate == pytest.approx(np.mean(each))


@pytest.fixture
def fits(design):
    return {
        "age": tp.fit("y ~ age", design),
        "x": tp.fit("y ~ x + z", design),
        "forest": tp.fit("y ~ x + z", design, learner="forest", n_estimators=20, seed=1),
    }


def test_compare_shares_folds_and_adjusts(fits):
    table = tp.compare(fits, folds=4, seed=2).to_frame()
    areas = {name: tp.cross_validate(fit, 4, seed=2).auc.estimate for name, fit in fits.items()}
    test = tp.compare(fits, folds=4, seed=2).test("x")
    expected = [areas["x"], areas["x"] - areas["age"], min(1, 2 * test.pvalue)]
    assert_allclose(table.loc["x", ["auc", "difference", "pvalue"]], expected)
    plain = tp.compare(fits, folds=4, seed=2, adjust=None, reference="x", n_jobs=2).to_frame()
    assert plain.loc["age", "pvalue"] == pytest.approx(test.pvalue)
    assert_array_equal(plain["auc"], table["auc"])


def test_compare_on_test_data(cohort, fits):
    with pytest.warns(tp.TwoPhaseWarning, match="lack its cases"):
        tp.compare(fits, cohort.query("not sampled"))
    others = cohort.assign(x=cohort["x"] + 1e-6, age=cohort["age"] + 0.1)
    test = others.set_axis(cohort.index + len(cohort))
    table = tp.compare(fits, test).to_frame()
    assert_allclose(
        table.loc["x", ["lower", "upper"]], tp.auc(test["y"], fits["x"].predict(test)).conf_int()
    )
    design = tp.draw(test, "y", 100, seed=1)
    expected = tp.performance("y", fits["x"].predict(design.data), design).to_frame()
    assert_allclose(tp.compare(fits, design).metrics("x").to_frame(), expected)
    with pytest.warns(tp.TwoPhaseWarning, match="optimistic"):
        tp.compare(fits, cohort)
    with pytest.raises(ValueError, match="'y' has the level 2"):
        tp.compare(fits, test.assign(y=test["y"] + 1))


def test_compare_refuses_other_outcomes_and_rows(design, fits):
    for other, message in [
        (tp.fit("z ~ x", design), "one outcome"),
        (tp.fit("y ~ x", design, event=0), "one outcome"),
        (tp.fit("y ~ x", design, subset="age > 40"), "same rows"),
        (tp.fit("y ~ x", tp.WeightedDesign(design.data, probs="p")), "same rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            tp.compare({**fits, "other": other})


def test_dropna_gives_models_the_same_rows(cohort):
    cohort.loc[::10, "x"] = np.nan
    design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled")
    with pytest.warns(tp.TwoPhaseWarning):
        expected = tp.fit("y ~ x", design)
    fits = {right: tp.fit(f"y ~ {right}", design.dropna(["x", "age"])) for right in ("x", "age")}
    assert_allclose(fits["x"].to_frame(), expected.to_frame())
    assert len(tp.compare(fits, seed=1).scored.y) == expected.nobs


def test_figures_are_labelled(fits):
    comparison = tp.compare(fits, folds=3, seed=1)
    assert [t.get_text() for t in comparison.plot().get_yticklabels()] == list(fits)
    for kind in ("roc", "calibration", "decision"):
        ax = comparison.plot(kind=kind)
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        assert [t.get_text() for t in ax.get_legend().get_texts()][:3] == list(fits)


def test_coefficients_side_by_side(fits):
    table = tp.compare_coefficients({name: fits[name] for name in ("age", "x")}, exp=True)
    assert table.to_frame().loc["z", ("x", "odds ratio")] == np.exp(fits["x"].params["z"])
    assert [t.get_text() for t in table.plot().get_yticklabels()] == ["age", "x", "z: 0", "z: 1"]
    with pytest.raises(ValueError, match="no coefficients"):
        tp.compare_coefficients(fits)
