"""Clustered surveys and cohorts."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import REFERENCE
from numpy.testing import assert_allclose
from scipy import stats

import twophase as tp

R = json.loads((REFERENCE / "case_control.json").read_text())["clusters"]


@pytest.fixture
def people(cohort):
    return cohort.assign(
        psu=cohort["id"] % 4, region=cohort["id"] // 300 % 5, clinic=cohort["id"] // 25
    )


def survey(frame, **options):
    return tp.WeightedDesign(frame, probs="p", strata="region", cluster="psu", **options)


@pytest.mark.parametrize("kind", R)
def test_equal_to_survey(people, kind):
    design = survey(people, small_sample=False)
    if kind == "unstratified":
        design = tp.WeightedDesign(people, probs="p", cluster="clinic", small_sample=False)
    if kind == "calibrated":
        design = design.calibrate("~ age", method="linear", totals={"Intercept": 2e4, "age": 1e6})
    fits = {
        "logit": tp.fit("y ~ g + x", design),
        "subgroup": tp.fit("cost ~ x", design, family="gaussian", subset="id > 400 and age > 40"),
    }
    for name, result in fits.items():
        assert_allclose(result.params, R[kind][name]["params"], atol=1e-7)
        assert_allclose(result.cov_params(), R[kind][name]["cov"], atol=1e-8)
        assert result.df_resid == R[kind][name]["df"]
    for name in ("mean", "total"):
        table = getattr(design, name)("~ x + g")
        assert_allclose([table.estimate, table.se], list(R[kind][name].values()), rtol=1e-8)


def test_labels_count_within_their_stratum():
    frame = pd.DataFrame({"region": np.repeat([1, 2], 4), "psu": [1, 1, 2, 2] * 2, "p": 0.1})
    mean = survey(frame.assign(v=[1, 2, 5, 6, 9, 8, 3, 2])).mean("v")
    assert_allclose([mean.estimate, mean.se, mean.df], [[4.5], [1.8028], [2]], atol=1e-4)
    with pytest.raises(ValueError, match=r"\(region=2\) has only 1 cluster"):
        survey(frame.assign(v=range(8))[:6]).mean("v")


def test_two_groups_of_equal_clusters_give_the_t_test_of_their_means():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"clinic": np.arange(80) // 8, "v": rng.normal(size=80), "p": 0.5})
    frame["treated"] = frame["clinic"] % 2
    result = tp.fit(
        "v ~ treated", tp.WeightedDesign(frame, probs="p", cluster="clinic"), family="gaussian"
    )
    means = frame.groupby("clinic")["v"].mean()
    expected = stats.ttest_ind(means[1::2], means[::2])
    assert_allclose(result.to_frame().loc["treated", ["statistic", "df"]], [expected.statistic, 8])


def test_a_clusters_own_coefficient_has_no_interval(people):
    design = tp.WeightedDesign(people[:199], probs="p", cluster="clinic")
    errors = tp.fit("cost ~ x + C(clinic)", design, family="gaussian").bse
    assert errors.notna().tolist() == [False] * 8 + [True]


@pytest.mark.parametrize("is_calibrated", [False, True])
@pytest.mark.parametrize("is_survey", [False, True])
def test_two_phases_equal_the_infinitesimal_jackknife_over_clusters(
    people, is_survey, is_calibrated
):
    people["w"] = 1 + people["id"] % 3 * is_survey
    flag, cells = people["sampled"], people.groupby(["y", "z"]).ngroup()

    def total(counts):
        first = people["w"] * counts
        members, drawn = (each.groupby(cells).transform("sum") for each in (counts, counts * flag))
        weights = (first * members / drawn)[flag]
        if is_calibrated:
            x = np.column_stack([people["w"] ** 0, people["proxy"]])
            gaps = first @ x - weights @ x[flag]
            weights *= 1 + x[flag] @ np.linalg.solve((x[flag].T * weights.values) @ x[flag], gaps)
        return weights @ people["x"][flag]

    ones = pd.Series(1.0, people.index)
    changes = [total(ones + 1e-6 * (people["clinic"] == g)) - total(ones) for g in range(61)]
    options = {"subset": "sampled", "small_sample": False}
    if is_survey:
        design = tp.TwoPhaseDesign(
            tp.WeightedDesign(people, weights="w", cluster="clinic"), "~ y + z", **options
        )
    else:
        design = tp.TwoPhaseDesign(people, "~ y + z", cluster="clinic", **options)
    table = (design.calibrate("~ proxy", method="linear") if is_calibrated else design).total("x")
    assert table.estimate.item() == pytest.approx(total(ones))
    assert table.se.item() ** 2 == pytest.approx(61 * np.var(changes, ddof=1) * 1e12, rel=1e-4)


def test_clusters_of_one_are_independent_rows(people, first_order):
    options = {"subset": "sampled", "small_sample": False}
    clustered = tp.TwoPhaseDesign(people, "~ y + z", cluster="id", **options)
    of_survey = tp.TwoPhaseDesign(
        tp.WeightedDesign(people, weights=people["id"] ** 0), "~ y + z", **options
    )
    for each in (clustered, of_survey):
        assert_allclose(tp.fit("y ~ x", each).bse, tp.fit("y ~ x", first_order).bse, rtol=0.01)


def test_whole_clusters_raise_no_false_alarm(people):
    people["sampled"], people["river"] = (
        people["clinic"] % 4 == 0,
        people["clinic"].isin([0, 4, 8, 9]),
    )
    assert tp.TwoPhaseDesign(people, None, subset="sampled").check().unbalanced
    assert (
        not tp.TwoPhaseDesign(people, None, subset="sampled", cluster="clinic").check().unbalanced
    )


@pytest.mark.parametrize("method", ["prior", "blend", "bagging"])
def test_folds_and_learners_keep_clusters_whole(method):
    """x tells the cluster and the cluster tells y, so only a leak can predict."""
    rng, clinic = np.random.default_rng(0), np.arange(1200) // 8
    frame = pd.DataFrame(
        {"clinic": clinic, "x": rng.normal(size=150)[clinic], "y": clinic % 2, "p": 0.5}
    )
    design = tp.WeightedDesign(frame, probs="p", cluster="clinic")
    result = tp.fit("y ~ x", design, learner="forest", method=method, n_estimators=5, seed=1)
    validated = tp.cross_validate(result, 4, seed=1)
    assert validated.folds.groupby(clinic).nunique().max() == 1
    assert validated.auc.estimate < 0.65
    if method != "bagging":
        assert result.predict().between(0.2, 0.8).all()


def test_methods_that_take_rows_as_independent_refuse(people):
    design = tp.TwoPhaseDesign(people, "~ y + z", subset="sampled", cluster="clinic")
    for options in ({"method": "ml"}, {"method": "prior", "bias": "firth"}):
        with pytest.raises(tp.OptionError, match="has clusters"):
            tp.fit("y ~ x", design, **options)
    result = tp.fit("y ~ x + z", design, method="prior")
    assert result.df.max() <= 60
    assert result.check_model().df_denom <= 60
    assert tp.performance("y", "p", design).df.max() <= 60
    assert np.isfinite(result.standardize("z").conf_int()).all(axis=None)
