import numpy as np
import pandas as pd
import pytest
from conftest import members
from numpy.testing import assert_allclose
from scipy import special
from sklearn.ensemble import GradientBoostingClassifier

import twophase as tp
from twophase.estimators.smooth import fit_smooth

FORMULA = "y ~ exposed + x1 + x2 + x3 + x4 + x5"


@pytest.mark.parametrize("scenario", ["normal", "nonlinear"])
def test_the_default_forest_comes_close_to_the_true_risks(scenario):
    population = tp.study.simulate(scenario, 60_000, seed=5)
    design, test = tp.draw(population[:50_000], "~ y + exposed", 2000, seed=1), population[50_000:]
    blend, plain = (
        tp.fit(FORMULA, design, learner="forest", method=m, n_estimators=60, seed=1)
        for m in (None, "none")
    )
    risks = [test["risk"], blend.predict(test), plain.predict(test)]
    best, ours, theirs = (tp.auc(test["y"], each).estimate for each in risks)
    assert isinstance(blend.model, tp.BlendedCorrection)
    assert best - ours < 0.5 * (best - theirs)
    assert risks[1].mean() == pytest.approx(0.1, rel=0.1)


def test_the_forest_dominates_where_the_risk_is_rugged():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((20_000, 3)), columns=list("abc"))
    frame["y"] = rng.random(len(frame)) < np.where((frame > 0.5).sum(axis=1) % 2, 0.25, 0.01)
    result = tp.fit(
        "y ~ a + b + c", tp.draw(frame, "y", 2000, seed=1), method="blend", n_estimators=60, seed=1
    )
    forest, smooth = result.predictor.shares
    assert forest > 2 * smooth
    assert tp.auc(frame["y"], result.predict(frame).to_numpy()).estimate > 0.7


@pytest.mark.parametrize(
    "learner", ["forest", "naive_bayes", GradientBoostingClassifier(n_estimators=10)]
)
def test_every_design_class_with_categorical_features(cohort, design, learner):
    rows, prevalence = design.data, cohort["y"].mean()
    designs = [
        design,
        design.calibrate("~ age"),
        tp.CaseControlDesign(
            rows,
            "y",
            cohort.groupby("z")["y"].mean(),
            strata="z",
            population=cohort["z"].value_counts(),
        ),
        tp.WeightedDesign(rows, weights=design.weights),
        tp.SelectionModelDesign(cohort, "sampled ~ y*z + age"),
    ]
    for each in designs:
        result = tp.fit(
            "y ~ g + z + x",
            each,
            method="blend",
            learner=learner,
            seed=1,
            **members(30, "blend", learner),
        )
        assert result.predict(cohort).mean() == pytest.approx(prevalence, rel=0.15)


def test_approximate_leave_one_out_is_close_to_refitting():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 6))
    y = 1.0 * (rng.random(150) < special.expit(x[:, 0]))

    def fit(rows):
        zeros = np.zeros(len(rows), dtype=int)
        return fit_smooth(
            x[rows], y[rows], zeros + 1.0, zeros + 0.0, zeros, np.zeros(6, int), np.ones(1)
        )

    whole = fit(np.arange(150))
    refitted = np.array([x[i] @ fit(np.delete(np.arange(150), i)).params for i in range(150)])
    assert (
        np.abs(whole.left_out - refitted).mean() < 0.25 * np.abs(x @ whole.params - refitted).mean()
    )


def test_units_do_not_matter(cohort):
    frames = (cohort, cohort.assign(x=cohort["x"] * 2.0**-40, age=cohort["age"] * 2.0**30))
    designs = (tp.TwoPhaseDesign(each, "~ y + z", subset="sampled") for each in frames)
    risks = [
        tp.fit("y ~ x + age", d, learner="forest", n_estimators=20, seed=1).predict()
        for d in designs
    ]
    assert_allclose(*risks)
