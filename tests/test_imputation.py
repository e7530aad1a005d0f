"""Rows with gaps in a regression or a mean: made up for, imputed, or pooled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import twophase as tp
from twophase.inference.covariance import Covariance
from twophase.inference.estimates import Estimate, Estimates
from twophase.inference.joint_test import Test
from twophase.inference.pooling import PooledCovariance

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def survey(seed, size=1500):
    """The model is y ~ x*z with -1, 0.5, 0.3 and 0.6. `proxy` goes with x."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=size), "z": rng.integers(2, size=size)})
    frame["proxy"], frame["w"] = frame["x"] + rng.normal(size=size), rng.uniform(1, 3, size)
    eta = -1 + 0.5 * frame["x"] + 0.3 * frame["z"] + 0.6 * frame["x"] * frame["z"]
    frame["y"], frame["u"] = 1 * (rng.random(size) < special.expit(eta)), rng.random(size)
    return frame


def weighted(frame, **options):
    return tp.WeightedDesign(frame, weights="w", **options)


def tables(values, df):
    return [Estimates("", {"a": Estimate(value, 1.0, df)}) for value in values]


@pytest.mark.parametrize(
    ("values", "complete", "variance", "df"),
    [
        ([1, 2, 3], np.inf, 7 / 3, 6.125),
        ([1, 2, 3], 20, 7 / 3, 3.435917),
        ([2, 2], 20, 1, 420 / 23),
    ],
)
def test_rubins_rules_by_hand(values, complete, variance, df):
    pooled = tp.pool(tables(values, complete))
    assert_allclose(
        [pooled.estimate["a"], pooled.se["a"] ** 2, pooled.df["a"]], [2, variance, df], 1e-6
    )
    one = np.ones((1, 1))
    matrices = np.ones((len(values), 1, 1))
    covariance = PooledCovariance.of(np.c_[values], matrices, Covariance(one, complete), one)
    assert_allclose([covariance.df(one)[0], covariance.joint_df(one)[0]], df, 1e-6)


def test_a_pooled_joint_test_uses_the_covariance():
    matrix, values = np.array([[1, 0.8], [0.8, 1]]), np.array([[2.0, -1.0]] * 3)
    covariance = PooledCovariance.of(
        values, np.array([matrix] * 3), Covariance(matrix, 50), np.eye(2)
    )
    assert Test.wald("", values[0], np.eye(2), covariance).statistic == pytest.approx(11.389, 1e-4)


def test_pooling_ones_own_imputations():
    frame = survey(0, 300)
    rng = np.random.default_rng(0)
    completed = [
        frame.assign(x=frame["x"].mask(frame["u"] < 0.3, rng.normal(size=300))) for _ in range(4)
    ]
    fits = [tp.fit("y ~ x + z", weighted(each)) for each in completed]
    pooled, params = tp.pool(fits), pd.DataFrame([each.params for each in fits])
    assert_allclose(pooled.params, params.mean())
    assert_allclose(
        pooled.cov_params(), sum(f.cov_params() for f in fits) / 4 + 1.25 * params.cov()
    )
    assert pooled.wald_test("x").pvalue == pytest.approx(pooled.pvalues["x"], rel=0.02)
    person = {"x": [0], "z": [0]}
    assert_allclose(pooled.predict(person), special.expit(pooled.params["Intercept"]))
    assert_allclose(
        special.logit(pooled.get_prediction(person).conf_int()), pooled.conf_int()[:1], 0.01
    )
    with pytest.raises(ValueError, match="Write those constants"):
        tp.pool(tp.fit("y ~ standardize(x)", weighted(each)) for each in completed)
    with pytest.raises(ValueError, match="number 2 differs"):
        tp.pool([fits[0], tp.fit("y ~ x", weighted(frame))])
    with pytest.raises(TypeError, match="Pool the fits"):
        tp.pool(each.effect("x") for each in fits)
    with pytest.raises(ValueError, match="at least 2"):
        tp.pool(fits[:1])


def test_imputation_keeps_an_interaction_when_gaps_depend_on_the_outcome():
    errors, said = [], []
    for seed in range(40):
        frame = survey(seed)
        gaps = frame["u"] < 0.15 + 0.5 * frame["y"] * frame["z"]
        design = weighted(frame.assign(x=frame["x"].mask(gaps)))
        result = tp.fit("y ~ x*z", design, missing="impute", n_imputations=5, seed=seed)
        errors.append(result.params - [-1, 0.5, 0.3, 0.6])
        said.append(result.bse)
    assert result.nobs == 1500
    assert (np.abs(np.mean(errors, axis=0)) < 0.5 * np.std(errors, axis=0)).all()
    assert_allclose(np.mean(said, axis=0), np.std(errors, axis=0), rtol=0.25)


def test_a_loss_that_depends_on_another_column_is_named_and_imputing_mends_it():
    frame = survey(1, 4000)
    design = weighted(
        frame.assign(x=frame["x"].mask(frame["u"] < special.expit(2 * frame["proxy"])))
    )
    with pytest.warns(tp.TwoPhaseWarning, match="clearly depends on 'proxy'"):
        dropped = design.mean("~ x")
    imputed = design.mean("~ x + I(x > 1)", missing="impute", auxiliary="proxy", seed=1)
    assert dropped.estimate["x"] < -0.4
    assert "depends on 'proxy'" in " ".join(dropped.notes)
    assert (abs(imputed.estimate - [0, 0.1587]) < 3 * imputed.se).all()
    assert_allclose(imputed.conf_int().diff(axis=1)["upper"], 4.1 * imputed.se, rtol=0.1)
    assert weighted(frame).mean("x").se["x"] < imputed.se["x"] < 0.05


def test_losses_are_made_up_for_within_the_outcome():
    errors, said = [], []
    for seed in range(150):
        frame = survey(seed, 600)
        design = weighted(
            frame.assign(x=frame["x"].mask(frame["u"] < 0.1 + 0.5 * frame["y"])).drop(columns="u")
        )
        result = tp.fit("y ~ x*z", design)
        errors.append(
            [each.params["Intercept"] for each in (result, tp.fit("y ~ x*z", weighted(frame)))]
        )
        said.append(result.bse["Intercept"])
    errors, complete = np.transpose(errors)
    assert abs(np.mean(errors - complete)) < 0.025  # -0.81 without it
    assert np.mean(said) == pytest.approx(np.std(errors), rel=0.15)
    assert not result.warnings
    assert_allclose(tp.fit("y ~ x*z", design.dropna("y ~ x")).bse, result.bse)
    prevalence = tp.fit("y ~ 1", design.dropna("y ~ x")).predict().iloc[0]
    assert prevalence == pytest.approx(design.mean("y").estimate["y"])


def test_the_count_of_grouped_rows_is_no_cause_of_losses():
    table = pd.DataFrame({"x": [1, 2, np.nan], "n": [500, 400, 100], "w": 2})
    assert "depends" not in str(weighted(table, frequency="n").mean("x"))


def test_a_selection_model_makes_up_for_losses_within_the_outcome_too():
    frame = survey(2, 20_000).assign(flag=lambda f: np.arange(len(f)) % (2 + f["z"]) == 0)
    gappy = frame.assign(
        x=frame["x"].mask(frame["u"] < 0.6 * frame["y"]), y=frame["y"].mask(frame.index < 99)
    )
    result = tp.fit("y ~ x*z", tp.SelectionModelDesign(gappy, "flag ~ z"))
    assert (abs(result.params - [-1, 0.5, 0.3, 0.6]) < 3 * result.bse).all()


@pytest.mark.parametrize("method", ["weighted", "raking", "prior", "ml", "none"])
def test_every_regression_imputes_columns_of_any_type(cohort, method):
    rows = np.arange(len(cohort))
    gappy = cohort.assign(
        x=cohort["x"].where(cohort["sampled"]).astype("float32").mask(rows % 9 == 0),
        g=cohort["g"].astype("category").mask(rows % 11 == 0),
        old=(cohort["age"] > 50).astype("boolean").mask(rows % 13 == 0),
    )
    before, formula = gappy.copy(), "y ~ standardize(x) + g + old"
    design = tp.TwoPhaseDesign(gappy, "~ y + z", subset="sampled")
    options = {"method": method, "missing": "impute", "n_imputations": 4, "seed": 3}
    result = tp.fit(formula, design, **options)
    whole = tp.TwoPhaseDesign(
        cohort.assign(old=cohort["age"] > 50), "~ y + z", subset="sampled", phase_two="x"
    )
    complete = tp.fit(formula, whole, method=method)
    assert (abs(result.params - complete.params) < 1.2 * result.bse).all()
    assert result.params.equals(tp.fit(formula, design, **options).params)
    pd.testing.assert_frame_equal(gappy, before)
    text = str(result)
    result.remove_data()
    assert str(pickle.loads(pickle.dumps(result))) == text
    assert "4 times, with seed 3" in text


def test_a_cox_model_imputes_and_gives_risks(followed):
    gappy = followed.assign(x=followed["x"].mask(followed.index % 4 == 0), w=1)
    formula = "Surv(time, status > 0) ~ x + z"
    result = tp.fit(formula, weighted(gappy), missing="impute", seed=1)
    complete = tp.fit(formula, weighted(followed.assign(w=1)))
    assert (abs(result.params - complete.params) < result.bse).all()
    assert result.missing_share["x"] > 0.1 > result.missing_share["z"]
    risks = [r.standardize("z", time=followed["time"].median()) for r in (result, complete)]
    assert_allclose(*(each.conf_int() for each in risks), atol=0.05, rtol=0.05)


def test_without_gaps_or_outside_the_subgroup_nothing_is_imputed():
    frame = survey(3, 300)
    design = weighted(frame.assign(x=frame["x"].mask(frame["z"] == 0)))
    plain, imputed = (
        tp.fit("y ~ x", design, subset="z == 1", missing=m) for m in ("raise", "impute")
    )
    assert str(plain) == str(imputed)


def test_mistakes():
    frame = survey(4, 200)
    design = weighted(frame.assign(x=frame["x"].mask(frame["u"] < 0.2), few=frame["x"][:5]))
    with pytest.raises(tp.OptionError, match="Learners keep rows"):
        tp.fit("y ~ x", design, learner="forest", missing="impute")
    with pytest.raises(tp.OptionError, match="is for missing='impute'"):
        design.mean("x", auxiliary="proxy")
    with pytest.raises(ValueError, match="'few' is known in under 10"):
        tp.fit("y ~ few", design, missing="impute")
    with pytest.raises(ValueError, match="made from the outcome"):
        tp.cross_validate(tp.fit("y ~ x", design, missing="impute", n_imputations=2))
