"""Identities that hold for any data, over designs and methods."""

import random

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import members
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import twophase as tp
from twophase.fit import METHODS

OF_THE_SAMPLE = [method for method in METHODS if method != "raking"]  # which needs the cohort
FORMULA = "y ~ x + g + z"
DESIGNS = {
    "flag": lambda f: tp.TwoPhaseDesign(f, "~ y + z", subset="sampled"),
    "counts": lambda f: tp.TwoPhaseDesign(
        f[f["sampled"].to_numpy()], "~ y + z", counts=f[["z", "y"]].value_counts()
    ),
    "case-control phase one": lambda f: tp.TwoPhaseDesign(
        f, "~ y + z", subset="sampled", outcome="y", prevalence=0.05
    ),
    "case-control": lambda f: tp.CaseControlDesign(f[f["sampled"].to_numpy()], "y", 0.05),
    "matched": lambda f: tp.CaseControlDesign(
        f[f["sampled"].to_numpy()], "y", {0: 0.02, 1: 0.1}, strata="z"
    ),
    "weighted": lambda f: tp.WeightedDesign(
        f[f["sampled"].to_numpy()], probs="p", strata="~ y + z"
    ),
}
UNSTRATIFIED = {"selection": lambda f: tp.SelectionModelDesign(f, "sampled ~ y*z + x")}
DETERMINISTIC = [
    {"method": "weighted"},
    {"method": "prior"},
    {"method": "prior", "bias": "firth"},
    {"method": "ml"},
    {"method": "none", "bias": "king-zeng"},
    {"method": "oversampling"},
]


@st.composite
def cohorts(draw):
    rng, size = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(700, 1200))
    frame = pd.DataFrame({"x": rng.normal(size=size), "z": rng.integers(2, size=size)})
    frame["g"] = rng.choice(list("abc"), size)
    frame["y"] = 1 * (rng.random(size) < special.expit(draw(st.floats(-1, 1)) * frame["x"] - 1.3))
    frame["p"] = np.where(frame["y"], 0.9, draw(st.floats(0.2, 0.6))) * (1 - 0.2 * frame["z"])
    return frame.assign(sampled=rng.random(size) < frame["p"])


@pytest.mark.parametrize("options", DETERMINISTIC, ids=str)
@settings(max_examples=12)
@given(
    cohorts(),
    st.sampled_from(list(DESIGNS | UNSTRATIFIED)),
    st.integers(-9, 9),
    st.floats(-1e4, 1e4),
)
def test_order_index_names_and_units_do_not_matter(options, frame, kind, power, origin):
    build = (DESIGNS | UNSTRATIFIED)[
        "flag" if options["method"] != "weighted" and kind == "selection" else kind
    ]
    other = frame.assign(
        x=(frame["x"] + origin) * 10.0**power, g=frame["g"].map({"a": "z", "b": "y", "c": "x"})
    )
    shuffled = other.sample(frac=1, random_state=0).set_axis(np.arange(len(frame)) % 5)
    first, second = (
        tp.fit(FORMULA, build(frame), **options),
        tp.fit(FORMULA, build(shuffled), **options),
    )
    assert_allclose(second.predict(other), first.predict(frame), rtol=1e-6)
    assert_allclose(second.tvalues[["x", "z"]], first.tvalues[["x", "z"]], rtol=1e-5, atol=1e-6)


@given(cohorts(), st.sampled_from(["weighted", "prior", "ml", "none", "oversampling"]))
def test_sampling_everyone_gives_the_ordinary_glm(frame, method):
    everyone = tp.TwoPhaseDesign(frame, "~ y + z", subset="y >= 0", small_sample=False)
    result = tp.fit(FORMULA, everyone, method=method)
    kind = "nonrobust" if method in ("ml", "none") else "HC0"
    expected = smf.glm(FORMULA, frame, family=sm.families.Binomial()).fit(cov_type=kind, tol=1e-12)
    assert_allclose(result.params, expected.params, atol=1e-8)
    assert_allclose(result.bse, expected.bse, rtol=0.02 if method == "prior" else 1e-6)


@given(cohorts(), st.sampled_from(OF_THE_SAMPLE))
def test_flag_and_counts_agree(frame, method):
    options = {"method": method, "seed": 1, **members(3, method)}
    flag, counts = (tp.fit(FORMULA, DESIGNS[kind](frame), **options) for kind in ("flag", "counts"))
    assert str(flag).split("\n- This fit leaves unused")[0] == str(counts)
    assert flag.predict().equals(counts.predict())


@settings(max_examples=60)
@given(
    cohorts(),
    st.sampled_from(list(DESIGNS)),
    st.sampled_from(OF_THE_SAMPLE),
    st.sampled_from(["glm", "forest", "naive_bayes"]),
)
def test_risks_are_risks_and_nothing_of_the_callers_changes(frame, kind, method, learner):
    learner = {"weighted": "glm", "ml": "glm", "blend": "forest"}.get(method, learner)
    before, states = frame.copy(), (random.getstate(), np.random.get_state()[1].copy())  # noqa: NPY002
    result = tp.fit(
        FORMULA, DESIGNS[kind](frame), method=method, learner=learner, **members(3, method, learner)
    )
    for scale in (1, 1e6):
        assert result.predict(frame.assign(x=frame["x"] * scale)).between(0, 1).all()
    pd.testing.assert_frame_equal(frame, before)
    assert random.getstate() == states[0]
    assert (np.random.get_state()[1] == states[1]).all()  # noqa: NPY002
