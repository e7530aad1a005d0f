"""Raking on the cohort's expected scores, and which columns it may read."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import twophase as tp
from twophase.estimators.raking import Auxiliaries

pytestmark = pytest.mark.filterwarnings("ignore:Left out")
STRATA = "~ relapse + local_histology"


def people(seed, size=3000):
    """x is expensive and has a proxy. y is a diagnosis, and `coded` its error-prone version."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(size=size), "site": rng.choice([*"abc"], size)})
    frame["x"] = 0.3 * frame["age"] + rng.normal(size=size)
    frame["proxy"] = frame["x"] + 0.5 * rng.normal(size=size)
    frame["grade"] = np.array(["low", "mid", "top"])[np.digitize(rng.normal(frame["x"]), [0, 1])]
    eta = 0.5 * frame["x"] + 0.4 * frame["age"]
    frame["y"] = 1 * (rng.random(size) < special.expit(eta - 2))
    frame["coded"] = np.where(rng.random(size) < 0.03, 1 - frame["y"], frame["y"])
    frame["visits"], frame["cost"] = rng.poisson(np.exp(eta / 2)), rng.gamma(3, np.exp(eta / 2))
    times = rng.exponential(8 * np.exp(-eta)), rng.uniform(0.2, 2, size)
    return frame.assign(
        time=np.minimum(*times), died=1 * np.less(*times), entry=np.minimum(*times) / 4
    )


def sampled(frame, strata="y", hidden=("x", "grade"), seed=0, size=400, **options):
    flag = frame.index.isin(tp.draw(frame, strata, size, seed=seed).ids)
    return tp.TwoPhaseDesign(frame, strata, subset=flag, phase_two=list(hidden), **options)


def census(formula, frame, **options):
    return tp.fit(formula, tp.WeightedDesign(frame, weights=np.ones(len(frame))), **options)


MODELS = {
    "logistic": ("y ~ x + age", "y", {}),
    "several, of any type": ("y ~ x*site + grade + age", "y", {}),
    "Poisson": ("visits ~ x + age", "y", {"family": "poisson", "exposure": "time"}),
    "Gaussian": ("cost ~ x + age", "y", {"family": "gaussian"}),
    "Gamma": ("cost ~ x + age", "y", {"family": sm.families.Gamma(sm.families.links.Log())}),
    "Cox": ("Surv(time, died) ~ x + age", "died", {}),
    "Cox, with entry and strata": ("Surv(entry, time, died) ~ x + age + strata(site)", "died", {}),
    "a subgroup": ("y ~ x + age", "y", {"subset": "site != 'a'"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_raking_is_nearer_to_the_cohorts_fit_and_knows_it(name):
    formula, strata, options = MODELS[name]
    frame, errors, variances = people(1), [], []
    truth = census(formula, frame, **options)
    for seed in range(20):
        design = sampled(frame, strata, seed=seed, small_sample=False)
        raked = tp.fit(formula, design, method="raking", auxiliary="~ proxy", **options)
        weighted = tp.fit(formula, design, **options)
        errors.append([each.params["age"] - truth.params["age"] for each in (raked, weighted)])
        variances.append(
            raked.bse["age"] ** 2 * raked.subsampling_share["age"] if "Cox" not in name else np.nan
        )
    raked_error, weighted_error = np.mean(np.square(errors), axis=0)
    assert raked_error < 0.35 * weighted_error
    assert "Cox" in name or 0.4 < np.mean(variances) / raked_error < 2.5
    assert dict(raked.facts())["Phase two"] == ("x, grade" if "grade" in formula else "x")


def test_a_validated_outcome_borrows_from_its_proxy():
    frame = people(2)
    design = sampled(frame, "coded", ["y"])
    raked, weighted = (tp.fit("y ~ x + age", design, method=m) for m in ("raking", "weighted"))
    assert dict(raked.facts())["Phase two"] == "y"
    assert (raked.bse < 0.9 * weighted.bse)[1:].all()
    assert (abs(raked.params - census("y ~ x + age", frame).params) < 2.5 * raked.bse).all()
    assert_allclose(tp.fit("y ~ x + age", design.calibrate("y ~ x + age")).params, raked.params)
    stated = design.calibrate("y ~ x + age", impute="y ~ coded + x + age")
    assert_allclose(tp.fit("y ~ x + age", stated).bse, raked.bse, rtol=0.1)


def test_with_everything_known_it_is_all_but_the_cohorts_own_fit():
    frame = people(3, 20_000)
    raked = tp.fit("y ~ x + age", sampled(frame, hidden=[], size=5000), method="raking")
    own = smf.glm("y ~ x + age", frame, family=sm.families.Binomial()).fit(cov_type="HC0")
    assert_allclose(raked.params, own.params, atol=5e-4)
    assert_allclose(raked.bse, own.bse, rtol=0.04)


def test_coxs_scores_for_other_rows_are_the_fits_own():
    from twophase.survival.raking import cox_scorer

    frame = people(4, 400).assign(time=lambda f: f["time"].round(1) + 0.6)
    result = census("Surv(entry, time, died) ~ x + strata(site)", frame, ties="breslow")
    model = result.model
    scorer = cox_scorer(model, result.estimator, model.data.weights)
    scores = scorer(model.data.encoder.formula.read(frame))(model.data.x, 0.0)
    assert_allclose(scores[:, 1:] @ model.basis.transform, result.solution.scores, atol=1e-9)


def test_wrong_imputations_and_gaps_in_phase_one_leave_it_valid():
    """x is bent in age and has no proxy. A third of the ages are missing, more among cases."""
    errors, errors_said = [], []
    for seed in range(120):
        rng, size = np.random.default_rng(seed), 2500
        age = rng.normal(size=size)
        x = np.sin(3 * age) * rng.exponential(size=size)
        y = 1 * (rng.random(size) < special.expit(0.5 * x + 0.6 * age - 1.5))
        frame = pd.DataFrame({"y": y, "x": x, "age": age})
        frame["age"] = frame["age"].mask(rng.random(size) < 0.4 + 0.2 * y)
        result = tp.fit("y ~ x + age", sampled(frame, hidden=["x"], size=800), method="raking")
        errors.append(result.params - [-1.5, 0.5, 0.6])
        errors_said.append(result.bse)
    assert dict(result.facts())["Known for all"] == "y, age"
    assert (np.abs(np.mean(errors, axis=0)) < 0.35 * np.std(errors, axis=0)).all()
    assert_allclose(np.mean(errors_said, axis=0), np.std(errors, axis=0), rtol=0.15)


@given(st.integers(0, 1000))
def test_it_needs_no_seed_and_ignores_the_order_of_rows_and_the_coding(seed):
    frame = people(seed, 800).assign(flag=lambda f: np.arange(len(f)) % 3 == 0)

    def risks(formula, rows):
        design = tp.TwoPhaseDesign(rows, "y", subset="flag", phase_two="x", check=False)
        return tp.fit(formula, design, method="raking").predict(frame)

    shuffled = frame.sample(frac=1, random_state=seed)
    recoded = "y ~ I(10 * x + 3) + center(age) + C(site, Treatment('b'))"
    assert_allclose(risks("y ~ x + age + C(site)", frame), risks(recoded, shuffled), rtol=1e-6)


def test_a_sampled_rows_own_value_plays_no_part_in_its_imputation():
    from twophase.design.completion import Completion

    rng = np.random.default_rng(0)
    known, x = {name: rng.normal(size=80) for name in "abcdef"}, rng.normal(size=40)

    def imputed(own):
        measured = {"x": np.r_[own, x[1:]]}
        completion = Completion(known, np.zeros(80, dtype=int), np.arange(40), measured, ())
        return np.mean([each["x"] for each in completion.of(np.arange(1), 20)])

    assert imputed(1.5) == pytest.approx(imputed(-1.5), abs=0.15)  # 0.9 apart, were it left in


def test_ridge_raking_solves_its_own_equation():
    rng = np.random.default_rng(0)
    values, base, ridge = rng.normal(size=(50, 2)), rng.uniform(1, 3, 50), np.diag([20.0, 5.0])
    totals = np.array([30.0, -10.0])
    auxiliaries = Auxiliaries(("a", "b"), values, totals, None, np.empty(0), ridge=ridge)
    weights = auxiliaries.calibrate(base, "raking")
    slopes = np.linalg.lstsq(values, np.log(weights / base), rcond=None)[0]
    assert_allclose(totals - weights @ values, ridge @ slopes)


PLACEHOLDERS = {
    "a comparison": lambda f: (f["histology"] == "unfavorable") * 1,
    "a filled gap": lambda f: f["histology"].map({"favorable": 0, "unfavorable": 1}).fillna(-1),
    "the proxy": lambda f: 1 * (f["histology"].fillna(f["local_histology"]) == "unfavorable"),
}


@pytest.mark.parametrize("name", PLACEHOLDERS)
@pytest.mark.parametrize("check", [True, False])
def test_a_placeholder_is_not_taken_as_known(name, check):
    cohort = tp.datasets.wilms().astype({"histology": object, "local_histology": object})
    cohort["marker"] = PLACEHOLDERS[name](cohort)
    design = tp.TwoPhaseDesign(cohort, STRATA, subset="sampled", check=check)
    result = tp.fit("relapse ~ stage + marker", design, method="raking")
    honest = tp.fit("relapse ~ stage + histology", design, method="raking")
    assert result.params["marker"] == pytest.approx(honest.params["histology[T.unfavorable]"])
    assert dict(result.facts())["Known for all"] == "relapse, stage, local_histology"


def test_a_measurement_filled_from_its_proxy_is_not_taken_as_known():
    frame = people(5).assign(flag=lambda f: np.arange(len(f)) % 8 == 0)
    frame["twin"] = 0.7 * frame["x"] + 0.75 * np.random.default_rng(0).normal(size=len(frame))
    frame["best"] = frame["x"].where(frame["flag"], frame["twin"])
    design = tp.TwoPhaseDesign(frame.drop(columns="x"), "y", subset="flag")
    assert not design.check().unbalanced
    facts = dict(tp.fit("y ~ best + age", design, method="raking", auxiliary="twin").facts())
    assert (facts["Known for all"], facts["Phase two"]) == ("y, age, twin", "best")


def test_a_subgroup_from_a_placeholder_is_not_applied_to_the_cohort():
    frame = people(6)
    design = sampled(frame)
    flag = frame.index.isin(design.ids) & (frame["x"] > 0)
    by_text, by_array = (
        tp.fit("y ~ age", design, method="raking", subset=s) for s in ("x > 0", flag)
    )
    assert_allclose(by_text.params, by_array.params)
    truth = census("y ~ age", frame, subset="x > 0").params
    assert (abs(by_text.params - truth) < 2.5 * by_text.bse).all()


def test_rows_that_the_model_cannot_code_do_not_stop_it():
    frame = people(7)
    design = sampled(frame)
    outside = frame.index.difference(design.ids)
    frame.loc[outside[:3], "site"], frame.loc[outside[3:6], "cost"] = "unseen", 0.0
    other = tp.TwoPhaseDesign(frame, "y", subset=frame.index.isin(design.ids), phase_two="x")
    formula = "y ~ bs(x, df=4) + site + np.log(cost)"
    clean, odd = (tp.fit(formula, each, method="raking") for each in (design, other))
    assert (abs(odd.params - clean.params) < 0.2 * clean.bse).all()


def test_it_meets_the_other_designs():
    frame = people(8).assign(family=np.arange(3000) // 3, id=np.arange(3000))
    formula, flag = "Surv(time, died) ~ x + age", frame.index % 10 == 0
    frame["flag"] = flag | (frame["died"] == 1)
    hidden = frame.assign(x=frame["x"].where(frame["flag"]))
    halves = [
        hidden.assign(entry=0.0, time=frame["time"] / 2, died=0),
        hidden.assign(entry=frame["time"] / 2),
    ]
    designs = {
        "case-cohort": tp.CaseCohortDesign(hidden, "died", flag),
        "clusters": tp.CaseCohortDesign(hidden, "died", flag, cluster="family"),
        "calibrated": tp.CaseCohortDesign(hidden, "died", flag).calibrate("~ cost"),
        "selection": tp.SelectionModelDesign(
            hidden.assign(flag=np.where(frame["died"], frame.index % 4 > 0, flag)).assign(
                x=frame["x"]
            ),
            "flag ~ died",
            phase_two="x",
        ),
        "intervals": tp.CaseCohortDesign(
            pd.concat(halves, ignore_index=True), "died", "flag", id="id"
        ),
    }
    truth = census(formula, frame)
    for name, design in designs.items():
        text = formula.replace("(time", "(entry, time") if name == "intervals" else formula
        raked = tp.fit(text, design, method="raking", auxiliary="proxy")
        assert (abs(raked.params - truth.params) < raked.bse * 1.5).all(), name
        weighted = tp.fit(text, design)
        assert (truth.bse < raked.bse).all() and (raked.bse < 0.9 * weighted.bse).all(), name
    kept = tp.fit(formula, designs["calibrated"], method="raking").model.domain
    assert kept.masses @ designs["calibrated"].data["cost"] == pytest.approx(frame["cost"].sum())


def test_a_weighted_fit_says_what_it_leaves_unused(wilms):
    coarse = tp.TwoPhaseDesign(tp.datasets.wilms(), STRATA, subset="sampled")
    formula = "relapse ~ stage + histology"
    assert "knows of 'stage' outside" in tp.fit(formula, coarse).notes()[-1]
    for design, method in [
        (wilms, "weighted"),
        (coarse, "raking"),
        (coarse.calibrate("stage"), None),
    ]:
        assert "unused" not in str(tp.fit(formula, design, method=method))


def test_mistakes(wilms):
    formula = "relapse ~ stage + histology"
    with pytest.raises(ValueError, match="holds none"):
        tp.fit(formula, tp.WeightedDesign(wilms.data, weights=wilms.weights), method="raking")
    with pytest.raises(tp.OptionError, match="or for method='raking'"):
        tp.fit(formula, wilms, auxiliary="local_histology")
    with pytest.warns(tp.TwoPhaseWarning, match="auxiliary 'histology' is left out"):
        result = tp.fit("relapse ~ stage", wilms, method="raking", auxiliary="histology")
    result.remove_data()
    assert "Known for all" in str(pickle.loads(pickle.dumps(result)))
