"""Values from R, made by reference/make_reference.R, and from published tables."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from conftest import REFERENCE
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import twophase as tp

two_phase = partial(tp.TwoPhaseDesign, small_sample=False)
weighted = partial(tp.WeightedDesign, small_sample=False)

MODELS = {
    "logit": ("y ~ g + x*z", None),
    "probit": ("y ~ g + x*z", families.Binomial(links.Probit())),
    "cloglog": ("y ~ g + x", families.Binomial(links.CLogLog())),
    "log_binomial": ("y ~ g + x", families.Binomial(links.Log())),
    "poisson": ("count ~ g + x + offset(log(time))", families.Poisson()),
    "gaussian": ("cost ~ g + x", families.Gaussian()),
    "gamma_log": ("cost ~ g + x", families.Gamma(links.Log())),
    "gamma": ("cost ~ g + z", families.Gamma),
}
DESIGNS = {
    "two_phase": lambda d: d,
    "weights": lambda d: weighted(d.data, probs="p"),
    "stratified_weights": lambda d: weighted(d.data, probs="p", strata="~ y + z"),
    "case_control": lambda d: tp.CaseControlDesign(
        d.data, "y", prevalence=0.02, small_sample=False
    ),
    "raking": lambda d: d.calibrate("~ age + proxy + g"),
    "linear": lambda d: d.calibrate("~ age + proxy + g", method="linear"),
    "post_stratified": lambda d: d.calibrate("~ y*z*I(age > 50)", method="linear"),
}
WILMS = json.loads((REFERENCE / "wilms.json").read_text())
WILMS_FORMULA = "relapse ~ C(stage)*histology"


@pytest.fixture
def design(first_order):
    return first_order


@pytest.fixture
def wilms():
    return two_phase(tp.datasets.wilms(), "~ relapse + local_histology + stage", subset="sampled")


def assert_same_fit(result, expected):
    assert_allclose(result.params, expected["params"], rtol=0, atol=1e-7)
    assert_allclose(result.cov_params(), expected["cov"], rtol=0, atol=1e-8)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", DESIGNS)
def test_glm_equals_survey(design, r_values, kind, model):
    formula, family = MODELS[model]
    result = tp.fit(formula, DESIGNS[kind](design), family=family)
    assert_same_fit(result, r_values["glm"][kind][model])
    assert result.df_resid == r_values["glm"][kind][model]["df"]


@pytest.mark.parametrize("kind", DESIGNS)
def test_subgroup_equals_survey(design, r_values, kind):
    result = tp.fit("y ~ g + x*z", DESIGNS[kind](design), subset="age > 45")
    assert_same_fit(result, r_values["subgroup"][kind])
    assert result.df_resid == r_values["subgroup"][kind]["df"]


@pytest.mark.parametrize("kind", list(DESIGNS)[:4])
def test_subgroup_that_empties_strata_equals_survey(design, r_values, kind):
    result = tp.fit("y ~ x", DESIGNS[kind](design), subset="z == 1")
    assert_same_fit(result, r_values["empty_strata"][kind])
    assert result.df_resid == r_values["empty_strata"][kind]["df"]


@pytest.mark.parametrize("quantity", ["mean", "total"])
@pytest.mark.parametrize("kind", DESIGNS)
def test_means_and_totals_equal_survey(design, r_values, kind, quantity):
    needs_size = (kind, quantity) == ("case_control", "total")
    options = {"population": len(design.data)} if needs_size else {}
    table = getattr(DESIGNS[kind](design), quantity)("~ x + g", **options)
    assert_allclose(table.estimate, r_values[quantity][kind]["estimate"], rtol=1e-8)
    assert_allclose(table.se, r_values[quantity][kind]["se"], rtol=1e-8)


def test_term_test_equals_survey(design, r_values):
    row = tp.fit("y ~ g + x*z", design).wald_test_terms().table.loc["g"]
    assert_allclose(row[["statistic", "pvalue"]], list(r_values["term_test"].values()), rtol=1e-6)


@pytest.mark.parametrize("method", ["none", "prior"])
@pytest.mark.parametrize(("bias", "kind"), [("king-zeng", "correction"), ("firth", "AS_mean")])
def test_bias_corrections_equal_brglm2(design, r_values, method, bias, kind):
    result = tp.fit("y ~ g + x*z", design, method=method, bias=bias)
    assert_allclose(result.params, r_values["brglm"][kind][method]["params"], rtol=0, atol=1e-8)


def test_firth_inference_equals_brglm2_and_logistf(design, r_values):
    result, expected = (
        tp.fit("y ~ g + x*z", design, method="none", bias="firth"),
        r_values["logistf"],
    )
    assert_same_fit(result, r_values["brglm"]["AS_mean"]["none"])
    assert_allclose(result.conf_int().T, [expected["lower"], expected["upper"]], atol=1e-6)
    assert_allclose(result.pvalues, expected["p"], atol=1e-7)
    assert_allclose(result.predict(), expected["flic"], atol=1e-7)


@pytest.mark.parametrize("strata", WILMS)
@pytest.mark.parametrize(
    ("method", "options", "errors"),
    [
        ("weighted", {}, "bse"),
        ("prior", {}, "bse_empirical"),
        ("prior", {"cov_type": "model"}, "bse_model"),
        ("ml", {}, None),
    ],
)
def test_wilms_equals_survey_and_osdesign(strata, method, options, errors):
    design = two_phase(tp.datasets.wilms(), strata, subset="sampled")
    result, expected = (
        tp.fit(WILMS_FORMULA, design, method=method, **options),
        WILMS[strata][method],
    )
    assert result.params.to_dict() == pytest.approx(expected["params"], abs=1e-7)
    if errors:
        assert result.bse.to_dict() == pytest.approx(expected[errors], abs=1e-7)


def test_wilms_published_values(wilms):
    everyone = two_phase(tp.datasets.wilms(complete=True), None, subset=np.ones(4088, bool))
    full = [-2.7066, 0.7679, 0.7747, 1.0506, 1.3104, 0.1477, 0.5942, 1.2619]
    assert tp.fit(WILMS_FORMULA, everyone).params.round(4).tolist() == full
    errors = [0.1080, 0.1462, 0.1512, 0.1749, 0.2817, 0.3693, 0.3522, 0.4416]
    assert tp.fit(WILMS_FORMULA, wilms, method="ml").bse.round(4).tolist() == errors
    coarse = two_phase(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    result = tp.fit(WILMS_FORMULA, coarse.calibrate("~ relapse*local_histology*C(stage)"))
    errors = [0.10878, 0.14729, 0.15212, 0.17905, 0.31757, 0.43432, 0.41231, 0.63187]
    assert result.bse.round(5).tolist() == errors


@pytest.mark.parametrize(
    ("strata", "params", "errors"),
    [
        ("~ leprosy + age", [-4.4809, -4.0906, -0.4212], [0.1144, 0.4495, 0.1785]),
        ("~ leprosy", [-4.5102, -4.3102, -0.3021], [0.1600, 0.5789, 0.1974]),
    ],
)
def test_leprosy_maximum_likelihood(strata, params, errors):
    design = two_phase(tp.datasets.leprosy(), strata, subset="sampled")
    result = tp.fit("leprosy ~ I(100/(age + 7.5)**2) + scar", design, method="ml")
    assert result.params.round(4).tolist() == params
    assert result.bse.round(4).tolist() == errors


def test_ohio_maximum_likelihood_under_a_wrong_model():
    design = two_phase(tp.datasets.ohio(), "~ death + age", subset="sampled")
    result = tp.fit("death ~ sex + race", design, method="ml")
    assert result.params.round(6).tolist() == [-5.173128, -1.849816, -0.139613]
    assert result.bse.round(6).tolist() == [0.067947, 0.132815, 0.393617]
    assert round(tp.fit("death ~ sex + race", design).params["sex"], 3) == -0.997
    assert result.check_model().pvalue < 0.001


@pytest.fixture
def scores():
    return pd.read_csv(REFERENCE / "scores.csv")


def test_auc_and_curve_equal_proc(scores, r_values):
    expected, area = r_values["pROC"], tp.auc(scores["y"], scores["a"])
    found = [area.estimate, area.se**2, *area.conf_int()]
    assert_allclose(found, [expected["auc"], expected["variance"], *expected["limits"]], 0, 1e-12)
    curve = tp.roc_curve(scores["y"], scores["a"]).to_frame()
    assert_allclose(curve.T, [expected["sensitivity"], expected["specificity"]], 0, 1e-12)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_paired_test_equals_proc(scores, r_values, alternative):
    expected = r_values["pROC"]["paired"][alternative.replace("-", ".")]
    test = tp.delong(scores["y"], scores["a"], scores["b"], alternative=alternative)
    found = [test.statistic, test.pvalue, *test.conf_int()]
    assert_allclose(found, [expected["statistic"], expected["p"], *expected["limits"]], 0, 1e-10)


def test_unpaired_test_equals_proc(scores, r_values):
    first, second, expected = scores[:150], scores[150:], r_values["pROC"]["unpaired"]
    test = tp.delong(first["y"], first["a"], second["b"], y_b=second["y"])
    assert_allclose([test.statistic, test.pvalue], [expected["statistic"], expected["p"]], 0, 1e-10)


def test_wilms_weighted_auc(wilms):
    rows = wilms.data
    area = tp.auc("relapse", rows["stage"] + 4 * (rows["histology"] == "unfavorable"), wilms)
    assert (round(area.estimate, 10), round(area.se, 6)) == (0.6973757846, 0.012842)
