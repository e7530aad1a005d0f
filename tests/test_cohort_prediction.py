"""Learners that also learn from the cohort's unsampled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LogisticRegression

import twophase as tp
from twophase.fitting.data import ModelMatrix
from twophase.prediction.with_cohort import _ridge

CHEAP = [f"z{j}" for j in range(8)]
FORMULA = "y ~ x + " + " + ".join(CHEAP)
QUICK = {"learner": "forest", "n_estimators": 30, "seed": 1, "n_jobs": 1}


def people(seed, size=6000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(size, 8)), columns=CHEAP)
    frame["x"] = 0.7 * frame["z0"] + rng.normal(size=size)
    frame["eta"] = -2.6 + 0.6 * frame["x"] + frame[CHEAP] @ np.linspace(-0.4, 0.4, 8)
    return frame.assign(y=1 * (rng.random(size) < special.expit(frame["eta"])))


def design_of(frame, seed=0, hidden="x", **options):
    flag = frame.index.isin(tp.draw(frame, "y", 200, seed=seed).ids)
    return tp.TwoPhaseDesign(frame, "y", subset=flag, phase_two=hidden, **options)


@pytest.mark.parametrize(
    "learner", ["forest", "lasso", "ridge", "naive_bayes", LogisticRegression()]
)
def test_the_cohort_brings_risks_nearer_to_the_truth(learner):
    test, errors, levels = people(99), [], []
    options = QUICK if learner == "forest" else {"learner": learner, "seed": 1}
    for seed in range(3):
        fits = [
            tp.fit(FORMULA, design_of(people(seed)), use_cohort=u, **options) for u in (True, False)
        ]
        errors.append([np.var(special.logit(each.predict(test)) - test["eta"]) for each in fits])
        levels.append(fits[0].predict(test).mean() / special.expit(test["eta"]).mean())
    with_cohort, alone = np.mean(errors, axis=0)
    assert with_cohort < 0.6 * alone
    assert np.mean(levels) == pytest.approx(1, abs=0.1)
    assert dict(fits[0].facts())["Known for all"] == ", ".join(["y", *CHEAP])


@pytest.mark.parametrize(
    ("hidden", "formula", "subset"),
    [
        ([], FORMULA, None),
        (["x"], "y ~ x", None),
        (["x"], FORMULA, "x > -1"),
        (["x", "v"], "v ~ x + z0", None),
    ],
    ids=["all is known", "nothing is", "a phase-two subgroup", "a validated outcome"],
)
def test_otherwise_the_sample_is_fitted_alone(hidden, formula, subset):
    frame = people(0).assign(v=lambda f: f["y"] ^ (f["z1"] > 1))
    design = design_of(frame, hidden=hidden)
    default, alone = (
        tp.fit(formula, design, subset=subset, use_cohort=u, **QUICK) for u in (None, False)
    )
    assert default.predict().equals(alone.predict())
    assert "Cohort" not in dict(default.facts())


def test_a_rare_predictor_that_only_the_sample_has_does_not_bring_the_cohort_in():
    frame = people(0)
    ids = design_of(frame).ids
    frame["rare"] = 1 * (frame.index == ids[0])
    design = tp.TwoPhaseDesign(frame, "y", subset=frame.index.isin(ids))
    assert "rare" in design.check().phase_two
    assert "Cohort" not in dict(tp.fit(f"{FORMULA} + rare", design, learner="lasso").facts())


def test_a_placeholder_changes_nothing():
    frame = people(1)
    design = design_of(frame)
    flag = frame.index.isin(design.ids)
    with pytest.warns(tp.TwoPhaseWarning, match="placeholder"):
        careless = tp.TwoPhaseDesign(frame.assign(x=frame["x"].where(flag, 0)), "y", subset=flag)
    assert_allclose(*(tp.fit(FORMULA, each, **QUICK).predict() for each in (design, careless)))


@pytest.mark.parametrize("clustered", [False, True])
def test_no_held_out_outcome_reaches_the_cohorts_model(clustered):
    frame = people(2, 3000).assign(z0=np.arange(3000.0), family=np.arange(3000) // 2)
    design = design_of(frame, check=False, cluster="family" if clustered else None)
    data = tp.fit(FORMULA, design, **QUICK).model.data
    held = data.folds(5, np.random.default_rng(0)) == 0
    training, ids = data.keep(~held), data.columns["z0"][held]
    seen, size = training.cohort.data.columns["z0"], 2 if clustered else 1
    assert set(range(3000)) - set(seen) == {i for i in range(3000) if i // size in ids // size}
    assert_allclose(seen[training.cohort.places], training.columns["z0"])
    assert training.cohort.data.weights @ training.cohort.data.y == pytest.approx(frame["y"].sum())


def test_cross_validation_of_noise_finds_nothing():
    frame = people(3, 2000)
    frame["y"] = 1 * (frame.index % 20 == 0)  # all of whom are sampled
    result = tp.fit(FORMULA, design_of(frame, small_sample=False), **QUICK)
    assert tp.cross_validate(result, 4, seed=1).auc.estimate < 0.58
    assert tp.auc(result.model.data.y, result.predict().to_numpy()).estimate > 0.65


def test_someone_unmeasured_gets_the_cohorts_risk():
    result, test = tp.fit(FORMULA, design_of(people(4)), **QUICK), people(5, 50)
    with pytest.warns(tp.TwoPhaseWarning, match="'x' is missing in 50 rows"):
        risks = result.predict(test.assign(x=np.nan))
    cheap = ModelMatrix({}, test[CHEAP].to_numpy(), 0.0)
    assert_allclose(risks, result.predictor.cohort.predict(cheap))


def test_a_lassos_coefficients_are_those_that_it_predicts_with():
    result, test = tp.fit(FORMULA, design_of(people(6)), learner="lasso", seed=1), people(7, 50)
    eta = result.params["Intercept"] + test[["x", *CHEAP]] @ result.params.iloc[1:]
    assert "Cohort" in dict(result.facts())
    assert_allclose(special.logit(result.predict(test)), eta)


def test_the_cohort_may_have_gaps_and_levels_that_the_sample_lacks():
    frame = people(8).assign(site=lambda f: np.where(f["z1"] > 0, "a", "b"))
    frame["z2"] = frame["z2"].mask(frame.index % 5 == 0)
    flag = frame.index.isin(design_of(frame).ids)
    odd = frame.index[~flag & (frame["y"] == 1)]
    frame.loc[odd[:2], "site"], frame.loc[odd[2:5], "z3"], frame.loc[odd[5], "z4"] = "c", np.nan, -9
    design = tp.TwoPhaseDesign(frame, "y", subset=flag, phase_two="x")
    result = tp.fit("y ~ x + site + z2 + z3 + np.log(z4 + 8)", design, **QUICK)
    assert result.model.data.cohort.data.y.sum() == frame["y"].sum() - 6
    risks = result.predict(design.data)
    result.remove_data()
    stored = pickle.dumps(result)
    assert_allclose(pickle.loads(stored).predict(design.data), risks)
    assert not any(
        np.float64(value).tobytes() in stored for value in np.sort(frame["z3"])[1000:1020]
    )


def test_the_projection_picks_its_penalty_by_leaving_rows_out():
    rng = np.random.default_rng(0)
    free, x, weights = np.ones((40, 1)), rng.normal(size=(40, 6)), rng.uniform(1, 2, 40)
    target, both = 0.3 * x[:, 0] + rng.normal(size=40), np.hstack([free, x])

    def solved(penalty, rows):
        weighted = both[rows].T * weights[rows]
        return np.linalg.solve(
            weighted @ both[rows] + np.diag([0] + [penalty] * 6), weighted @ target[rows]
        )

    def error(penalty):
        return weights @ [
            (target[i] - both[i] @ solved(penalty, np.arange(40) != i)) ** 2 for i in range(40)
        ]

    best = min(np.geomspace(1, 10_000, 9), key=error)
    assert_allclose(np.concatenate(_ridge(free, x, target, weights)), solved(best, slice(None)))
