import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.iolib.summary2 import summary_col

import twophase as tp

COEFFICIENTS = [-3.6243409, 1.0986123]


def fit(frame, formula="y ~ x", strata="~ y", small_sample=True, **options):
    design = tp.TwoPhaseDesign(frame, strata, subset="sampled", small_sample=small_sample)
    return tp.fit(formula, design, **options)


def test_two_by_two_table(small):
    result = fit(small, small_sample=False)
    assert_allclose([*result.params, result.bse["x"]], [*COEFFICIENTS, 0.4864313], atol=1e-7)
    assert result.df_resid == 77
    ratios = result.to_frame(exp=True).loc["x"]
    assert_allclose(ratios, [3, 1.13883, 7.90283, 0.0267442, 77], atol=1e-5)
    risks = result.predict(pd.DataFrame({"x": [0, np.nan, 1]}, index=[7, 8, 9]))
    assert risks.index.tolist() == [7, 8, 9]
    assert_allclose(risks, [0.025974, np.nan, 0.074074], atol=1e-6)
    assert np.average(result.predict(), weights=result.model.design.weights) == pytest.approx(
        1 / 26
    )


def test_king_zeng(small):
    plain, corrected = (fit(small, method="prior", bias=bias) for bias in (None, "king-zeng"))
    assert_allclose(corrected.params, [-3.6160076, 1.0652790], atol=1e-7)
    assert_allclose(corrected.bse, plain.bse * 80 / 82)
    risk, x = corrected.predict({"x": 1}).item(), np.ones(2)
    expected = risk + (0.5 - risk) * risk * (1 - risk) * (x @ corrected.cov_params() @ x)
    assert corrected.predict({"x": 1}, correction="king-zeng").item() == pytest.approx(expected)


def test_weighted_king_zeng_follows_the_formula(design):
    rows, tau = design.data, 0.02
    sample = tp.CaseControlDesign(rows, "y", tau)
    plain, y = tp.fit("y ~ x", sample), rows["y"]
    x, p, case_weight = sm.add_constant(rows["x"]).to_numpy(), plain.predict(), tau / y.mean()
    w = np.diag(np.where(y, case_weight, (1 - tau) / (1 - y.mean())) * p * (1 - p))
    inverse = np.linalg.inv(x.T @ w @ x)
    xi = np.diag(x @ inverse @ x.T) * ((1 + case_weight) * p - case_weight) / 2
    corrected = tp.fit("y ~ x", sample, bias="king-zeng")
    assert_allclose(corrected.params, plain.params - inverse @ x.T @ w @ xi)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bias": "firth"}, "not defined with weights"),
        ({"bias": "king-zeng"}, "one weight for cases"),
        ({"method": "prior", "family": sm.families.Poisson()}, "only for logistic"),
        ({"method": "none", "bias": "firth", "learner": "forest"}, "'bias' is not an option"),
        ({"method": "ml", "learner": "forest"}, "only learner='glm'"),
        ({"method": "blend", "learner": "glm"}, "smooth already"),
        ({"method": "ml", "subset": "age > 50"}, "whole strata"),
        ({"method": "wieghted"}, "Did you mean 'weighted'"),
        ({"learner": "forrest"}, "'naive_bayes'"),
        ({"learner": "forest", "n_estimator": 5}, "Did you mean 'n_estimators'.* 'shrinkage'"),
        ({"n_estimators": 7}, "'n_estimators' is not an option of method='weighted'"),
        ({"method": "smote", "n_estimators": 7}, "'n_estimators' is not an option"),
        ({"method": "prior", "learner": "forest", "cov_type": "model"}, "'cov_type' is not an"),
        ({"family": "poison"}, "sm.families.Poisson"),
        ({"learner": "forest", "offset": "age"}, "'offset' is not an option"),
    ],
)
def test_undefined_combinations_are_refused(design, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tp.fit("y ~ x", design, **options)


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        ((False, True), None),
        (("no", "yes"), None),
        (("Control", "Case"), None),
        ((2, 1), 1),
        (("well", "ill"), "ill"),
    ],
)
def test_outcome_labels_keep_the_signs(small, labels, event):
    frame = small.assign(y=small["y"].map(dict(enumerate(labels))))
    for method in ("weighted", "prior", "ml"):
        result = fit(frame, event=event, method=method)
        assert_allclose(result.params, COEFFICIENTS, atol=1e-7)
        assert f"y = {labels[1]}" in str(result)
    if event:
        with pytest.raises(ValueError, match="event="):
            fit(frame)


@pytest.mark.parametrize("method", ["weighted", "prior", "ml", "none"])
def test_separation_is_reported_by_term_without_a_p_value(small, method):
    small.loc[(small["y"] == 0) & small["sampled"], "x"] = 0
    small["v"] = np.sin(np.arange(len(small)))
    with pytest.warns(tp.TwoPhaseWarning, match="Separation in 'x'"):
        result = fit(small, "y ~ x + v", method=method)
    assert result.separated == ["x"]
    assert result.params["x"] == np.inf
    assert result.pvalues.isna().tolist() == [False, True, False]
    assert np.isnan(result.wald_test("x").pvalue)
    assert "Separation" in str(result)
    if method in ("weighted", "none"):  # the other coefficients are those of the other rows
        rest = fit(small, "y ~ v", method=method, subset="x == 0")
        assert_allclose(result.to_frame().iloc[[0, 2], :2], rest.to_frame().iloc[:, :2], rtol=1e-6)


def test_firth_survives_separation(small):
    small.loc[(small["y"] == 0) & small["sampled"], "x"] = 0
    result = fit(small, method="prior", bias="firth")
    assert result.params["x"] == pytest.approx(np.log(20.5 / 0.5 * 40.5 / 20.5))  # adds one half
    assert (
        0 < result.conf_int().loc["x", 0] < result.params["x"] < result.conf_int().loc["x", 1] < 20
    )
    with pytest.raises(tp.FitError, match="firth"):
        fit(small, method="prior", bias="king-zeng")


def test_separation_by_a_combination_and_in_counts(cohort):
    cohort["y"] = 1 * (cohort["x"] + cohort["age"] / 10 > 6)
    with pytest.warns(tp.TwoPhaseWarning, match="'x', 'age'"):
        assert fit(cohort, "y ~ x + age", "~ z").bse.isna().all()
    cohort.loc[cohort["g"] == "c", "count"] = 0
    with pytest.warns(tp.TwoPhaseWarning, match=r"'g\[T.c\]' has no finite"):
        result = fit(cohort, "count ~ g + x", "~ z", family=sm.families.Poisson())
    assert result.params["g[T.c]"] == -np.inf


def test_an_outlier_is_not_separation(cohort):
    cohort.loc[cohort.query("sampled and y == 1").index[0], "x"] = 1e4
    assert fit(cohort, "y ~ x + g").separated == []


def test_collinear_and_empty_terms_are_named(cohort):
    with pytest.raises(ValueError, match="terms 'x', 'age', 'v' are collinear"):
        fit(cohort.assign(v=2 * cohort["x"] - cohort["age"]), "y ~ x + age + v + z")
    with pytest.raises(ValueError, match=r"'g:C\(z\)' has an empty cell"):
        fit(cohort.query("not (g == 'c' and z == 1)"), "y ~ g*C(z)")


@pytest.mark.parametrize("method", ["weighted", "prior", "ml"])
def test_badly_scaled_columns(cohort, method):
    plain = fit(cohort, "y ~ x + age + I(age**2)", method=method)
    scaled = cohort.assign(x=cohort["x"] * 1e-12, age=cohort["age"] * 1e6 + 1e9)
    result = fit(scaled, "y ~ x + age + I(age**2)", method=method)
    assert_allclose(result.tvalues.iloc[[1, 3]], plain.tvalues.iloc[[1, 3]], rtol=1e-6)
    assert_allclose(
        result.get_prediction().to_frame(), plain.get_prediction().to_frame(), rtol=1e-6
    )


@pytest.mark.parametrize("method", ["weighted", "prior", "ml"])
def test_incomplete_rows_count_as_not_sampled(cohort, method):
    lost = cohort.index.isin(cohort.query("sampled").index[::9])
    gappy = cohort.assign(x=cohort["x"].mask(lost))
    with pytest.warns(tp.TwoPhaseWarning, match=f"{lost.sum()} sampled rows .*'x'"):
        result = fit(gappy, strata="~ y + z", method=method)
    unflagged = cohort.assign(sampled=cohort["sampled"] & ~lost)
    assert_allclose(result.to_frame(), fit(unflagged, strata="~ y + z", method=method).to_frame())
    assert f"{lost.sum()} sampled rows" in str(result)
    with pytest.raises(ValueError, match="missing values"):
        fit(gappy, missing="raise")


@pytest.mark.parametrize("subset", ["female", "female and parity > 35"])
def test_missing_values_outside_a_subgroup_change_nothing(cohort, subset):
    cohort = cohort.assign(female=cohort["id"] % 2 == 0, parity=cohort["age"])
    gappy = cohort.assign(parity=cohort["parity"].where(cohort["female"]))
    assert_allclose(*(fit(f, "y ~ x + parity", subset=subset).to_frame() for f in (gappy, cohort)))


def test_losses_in_a_subgroup_are_made_up_for_within_it(cohort):
    gappy = cohort.assign(v=cohort["x"].mask(cohort["id"] % 4 == 0))
    design = tp.TwoPhaseDesign(gappy, "~ y", subset="sampled")
    with pytest.warns(tp.TwoPhaseWarning):
        total = design.total("v", subset="age > 50").estimate.item()
    inside = design.data.assign(weight=design.weights).query("age > 50").groupby("y")
    assert total == pytest.approx(inside["weight"].sum() @ inside["v"].mean())


@pytest.mark.parametrize("method", ["prior", "ml"])
def test_an_outcome_that_the_sample_was_not_drawn_on(cohort, design, method):
    with pytest.raises(ValueError, match=r"drawn on 'y', 'z'.*method='weighted'"):
        tp.fit("I(count > 1) ~ x", design, method=method)
    result = tp.fit("I(count > 1) ~ x + y + z", design, method=method)
    assert_allclose(result.params, tp.fit("I(count > 1) ~ x + y + z", design, method="none").params)
    with pytest.raises(ValueError, match="ignore the calibration"):
        tp.fit("y ~ x", design.calibrate("~ age"), method=method)


def test_a_stratum_without_cases(cohort):
    frame = cohort.query("not (g == 'c' and y == 1)")
    with pytest.raises(ValueError, match=r"\(g=c\) has no cases.*'ml'"):
        fit(frame, strata="~ y + g", method="prior")
    assert np.isfinite(fit(frame, strata="~ y + g", method="ml").bse).all()


def test_prior_correction_is_king_and_zengs_intercept_shift(design):
    rows = design.data
    expected = smf.logit("y ~ x", rows).fit(disp=0).params
    expected["Intercept"] -= special.logit(rows["y"].mean()) - special.logit(0.02)
    sample = tp.CaseControlDesign(rows, "y", 0.02)
    for each in (sample, tp.WeightedDesign(rows, weights=sample.weights)):
        assert_allclose(tp.fit("y ~ x", each, method="prior").params, expected, atol=1e-8)
    ml, prior = (
        tp.fit("y ~ x", sample, method="ml"),
        tp.fit("y ~ x", sample, method="prior", cov_type="model"),
    )
    assert_allclose(ml.to_frame(), prior.to_frame(), rtol=1e-5, atol=1e-8)
    assert "'z' is not in the formula" in str(tp.fit("y ~ x", design, method="prior"))


def test_maximum_likelihood_with_free_strata_is_prior_correction(design):
    ml, prior = (tp.fit("y ~ x + z", design, method=m) for m in ("ml", "prior"))
    assert_allclose(ml.params, prior.params, atol=1e-8)


def test_likelihood_ratio_is_the_usual_one_when_everyone_is_sampled(cohort):
    result = fit(cohort.assign(sampled=True), "y ~ x + g", method="ml")
    large, small = (smf.logit(f, cohort).fit(disp=0).llf for f in ("y ~ x + g", "y ~ x"))
    test = result.lr_test("g")
    assert_allclose(
        [test.statistic, test.pvalue], [2 * (large - small), stats.chi2.sf(2 * (large - small), 2)]
    )
    upper = result.conf_int(method="profile").loc["x", 1]
    assert result.lr_test(f"x = {upper}").pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("method", ["weighted", "prior", "ml"])
def test_case_control_phase_one(cohort, method):
    def result(prevalence):
        options = {"outcome": "y", "prevalence": prevalence, "small_sample": False}
        design = tp.TwoPhaseDesign(cohort, "~ y + z", subset="sampled", **options)
        return tp.fit("y ~ z", design, method=method)

    plain, share = fit(cohort, "y ~ z", "~ y + z", False, method=method), cohort["y"].mean()
    shift = special.logit(0.01) - special.logit(share)
    assert_allclose(result(0.01).params, plain.params + np.array([shift, 0]), atol=1e-7)
    fixed = 1 / cohort["y"].sum() + 1 / (1 - cohort["y"]).sum()
    part = tp.fit("y ~ 1", result(0.01).model.design, method=method, subset="z == 0")
    assert part.bse.item() == pytest.approx(result(0.01).bse["Intercept"])
    assert_allclose(result(0.01).bse ** 2, plain.bse**2 - np.array([fixed, 0]), rtol=1e-6)


@pytest.mark.parametrize(
    "family", [sm.families.Binomial(), sm.families.Poisson(), sm.families.Gaussian()]
)
def test_uncorrected_equals_statsmodels(design, family):
    ours = tp.fit("y ~ g*x", design, method="none", family=family)
    theirs = smf.glm("y ~ g*x", design.data, family=family).fit(tol=1e-13)
    pd.testing.assert_series_equal(ours.pvalues, theirs.pvalues, rtol=1e-5)
    for name, hypothesis in (("t_test", "x = g[T.b]"), ("wald_test", "x = 1, g[T.b] = 0")):
        options = {"scalar": True} if name == "wald_test" else {}
        tests = [getattr(each, name)(hypothesis, **options) for each in (ours, theirs)]
        assert_allclose(*[np.append(t.statistic, t.pvalue) for t in tests], rtol=1e-5)
    if not isinstance(family, sm.families.Poisson):
        expected = theirs.get_prediction(design.data).summary_frame().set_axis(design.data.index)
        pd.testing.assert_frame_equal(
            ours.get_prediction(design.data).summary_frame(), expected, rtol=1e-5
        )
    assert "NOT CORRECTED" in str(ours)


def test_offsets_in_every_form(design):
    rows, poisson = design.data, {"family": sm.families.Poisson()}
    expected = tp.fit("count ~ x + offset(np.log(time))", design, **poisson)
    for given in ({"exposure": "time"}, {"offset": "np.log(time)"}):
        assert_allclose(
            tp.fit("count ~ x", design, **given, **poisson).predict(rows), expected.predict()
        )
    result = tp.fit("count ~ x", design, exposure=rows["time"][::-1], **poisson)
    assert_allclose(result.predict(rows, exposure=rows["time"]), expected.predict())
    with pytest.raises(ValueError, match="exposure="):
        result.predict(rows)
    assert expected.to_frame(exp=True).columns[0] == "rate ratio"


def test_a_log_binomial_fit_on_the_boundary_is_refused(cohort):
    cohort["y"] = 1 * (cohort["proxy"] > 0)
    with pytest.raises(tp.FitError, match="Poisson"):
        fit(cohort, strata="~ z", family=sm.families.Binomial(sm.families.links.Log()))


def test_standardised_risks(design):
    result = tp.fit("y ~ z + x", design)
    table = result.standardize("z").estimate
    risks = [
        np.average(result.predict(design.data.assign(z=z)), weights=design.weights) for z in (0, 1)
    ]
    assert_allclose(table, [*risks, risks[1] - risks[0], risks[1] / risks[0]])
    # Without other terms they are the subgroups' means, standard errors included.
    strata = "~ relapse + local_histology + stage"
    wilms = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled", small_sample=False)
    crude = tp.fit("relapse ~ histology", wilms).standardize("histology").to_frame().iloc[1, :2]
    assert_allclose(
        crude, wilms.mean("relapse", subset="histology == 'unfavorable'").to_frame().iloc[0, :2]
    )
    assert len(result.standardize("x").estimate) == 7 + 2 * 6  # at seven percentiles


def test_share_of_variance_due_to_subsampling(cohort, small):
    everyone = fit(cohort.assign(sampled=True))
    assert_allclose(everyone.subsampling_share, 0, atol=1e-12)
    full_cohort_variance = 1 / 20 + 1 / 20 + 1 / 250 + 1 / 750
    assert fit(small).subsampling_share["x"] == pytest.approx(
        1 - full_cohort_variance / 0.4864313**2
    )


def test_statsmodels_names(wilms):
    result = tp.fit("relapse ~ C(stage) + histology", wilms)
    joint, single = result.f_test("histology"), result.t_test([[0, 0, 0, 0, 1]])
    assert joint.fvalue == pytest.approx(single.tvalue**2)
    stage, covariance = result.params[1:4], result.cov_params().iloc[1:4, 1:4]
    chi2 = stage @ np.linalg.solve(covariance, stage)
    assert result.wald_test("C(stage)", use_f=False).fvalue == pytest.approx(chi2 / 3)
    assert_allclose(single.conf_int(), result.conf_int().iloc[-1:])
    assert_allclose(result.fittedvalues, result.predict(wilms.data))


def test_maximum_likelihood_far_from_its_start():
    """The model omits a strong stratum variable, so a full Newton step overshoots."""
    sample = pd.DataFrame({"y": np.repeat([0, 1], 60), "z": np.tile(np.repeat([0, 1, 2], 20), 2)})
    sample["x"] = (sample.index % 20 < np.where(sample["y"], sample["z"] == 2, 4)) * 1
    counts = dict(zip(np.ndindex(2, 3), [14000, 15000, 16000, 2800, 1200, 470], strict=True))
    result = tp.fit("y ~ x", tp.TwoPhaseDesign(sample, "~ y + z", counts=counts), method="ml")
    for shift in (-0.05, 0.05):
        assert result.lr_test(f"x = {result.params['x'] + shift}").statistic > 0


SPECIAL = {"standardize", "check_model", "lr_test", "training_set", "plot_synthetic", "params"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "params standardize"),
        ({"method": "none"}, "params"),
        ({"method": "none", "bias": "firth"}, "params lr_test"),
        ({"method": "prior"}, "params standardize check_model"),
        ({"method": "prior", "bias": "firth"}, "params standardize check_model lr_test"),
        ({"method": "ml"}, "params standardize check_model lr_test"),
        ({"method": "oversampling"}, "params standardize training_set"),
        ({"method": "smote"}, "params standardize training_set plot_synthetic"),
        ({"learner": "naive_bayes"}, "standardize training_set"),
        ({"method": "smote", "learner": "naive_bayes"}, "standardize training_set plot_synthetic"),
    ],
)
def test_a_result_has_only_the_methods_that_apply(design, options, expected):
    result = tp.fit("y ~ x + z", design, **options)
    assert SPECIAL.intersection(dir(result)) == set(expected.split())
    arguments = {"standardize": ["z"], "lr_test": ["x"]}
    for name in set(expected.split()) - {"params"}:
        assert getattr(result, name)(*arguments.get(name, [])) is not None


def test_an_exposure_without_a_frame_is_used_or_refused(design):
    time, poisson = design.data["time"], sm.families.Poisson()
    result = tp.fit("count ~ x", design, exposure=time, family=poisson)
    assert_allclose(result.predict(exposure=1), result.predict() / time)
    with pytest.raises(ValueError, match="exposure="):
        tp.fit("count ~ x", design, exposure="time", family=poisson).predict(exposure=1)
    with pytest.raises(ValueError, match="only to learner='glm'"):
        tp.fit("y ~ x + offset(age)", design, learner="forest")


def test_summary_col(wilms):
    results = [
        tp.fit("relapse ~ C(stage)*histology", wilms, method=m) for m in ("weighted", "prior")
    ]
    text = str(summary_col(results, stars=True, info_dict={"N": lambda r: r.nobs}))
    assert all(part in text for part in ("1.4584***", "(0.3235)", "1.3800***", "1142"))


@pytest.mark.parametrize(
    "options", [{}, {"method": "ml"}, {"learner": "forest", "n_estimators": 5}]
)
def test_a_pickle_predicts_the_same_in_a_new_process(design, tmp_path, options):
    def tens(values):
        return values / 10

    result = tp.fit("y ~ center(x) + C(g) + bs(tens(age), df=4)", design, **options)
    (tmp_path / "fit").write_bytes(pickle.dumps((result, design.data[:5])))
    script = "import pickle; r, f = pickle.load(open('fit', 'rb')); str(r); print(*r.predict(f))"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert_allclose(np.array(output.split(), float), result.predict(design.data[:5]))


def test_slow_libraries_are_not_imported_by_a_logistic_fit():
    script = (
        "import sys, twophase as tp; "
        "d = tp.TwoPhaseDesign(tp.datasets.wilms(), 'relapse', subset='sampled'); "
        "str(tp.fit('relapse ~ stage', d)); "
        "print(*{'statsmodels', 'sklearn', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_a_long_and_wide_fit_equals_statsmodels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 40))).add_prefix("x")
    formula = "y ~ " + " + ".join(frame.columns)
    frame = frame.assign(y=1 * (rng.random(5000) < 0.3), sampled=True)
    ours = fit(frame, formula, small_sample=False)
    theirs = smf.glm(formula, frame, family=sm.families.Binomial()).fit(cov_type="HC0")
    assert_allclose(ours.cov_params(), theirs.cov_params(), atol=1e-9)


def test_a_log_binomial_cell_with_a_risk_of_one_is_refused(small):
    small.loc[(small["y"] == 0) & small["sampled"], "x"] = 0
    with pytest.raises(tp.FitError, match="edge of the possible means"):
        fit(small, family=sm.families.Binomial(sm.families.links.Log()))


def test_a_stratum_id_that_encodes_the_outcome(cohort):
    design = tp.TwoPhaseDesign(
        cohort.assign(s=2 * cohort["y"] + cohort["z"]), "s", subset="sampled"
    )
    assert design.bias("y").kind == "complete"
    # The shift undoes the outcome's part of the selection, and weights undo the rest.
    prior, weighted = (tp.fit("y ~ z", design, method=m) for m in ("prior", "weighted"))
    assert_allclose(prior.to_frame(), weighted.to_frame(), rtol=0.05, atol=1e-20)
