"""Grouped rows give what the expanded frame gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import twophase as tp

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.fixture
def table(cohort):
    frame = cohort[cohort["sampled"] | (cohort["id"] % 4 == 0)]
    return frame.assign(n=frame["id"] % 5, gappy=frame["x"].mask(frame["id"] % 7 == 0))


def sample_of(frame):
    return frame[frame["sampled"]]


def flagged(frame, **options):
    return tp.TwoPhaseDesign(frame, "~ y + z", subset=frame["sampled"], check=False, **options)


DESIGNS = {
    "flag": flagged,
    "case-control phase one": lambda f, **o: flagged(f, outcome="y", prevalence=0.02, **o),
    "counts": lambda f, **o: tp.TwoPhaseDesign(sample_of(f), "y", counts={0: 9000, 1: 900}, **o),
    "frequency-matched": lambda f, **o: tp.CaseControlDesign(
        sample_of(f), "y", {0: 0.02, 1: 0.1}, strata="z", **o
    ),
    "weights": lambda f, **o: tp.WeightedDesign(sample_of(f), probs="p", strata="~ y + z", **o),
    "selection": lambda f, **o: tp.SelectionModelDesign(
        f, "sampled ~ y + z + age", check=False, **o
    ),
    "calibrated": lambda f, **o: flagged(f, **o).calibrate("~ age + g"),
    "influence": lambda f, **o: flagged(f, **o).calibrate("y ~ x", impute="x ~ proxy"),
    "no prevalence": lambda f, **o: tp.CaseControlDesign(sample_of(f), "y", strata="z", **o),
}


def fitted(formula="y ~ x + g", **options):
    return lambda d: tp.fit(formula, d, **options).to_frame()


CALLS = {
    "table": lambda d: d.table,
    "mean": lambda d: d.mean("~ x + g + gappy", subset="age > 40").to_frame(),
    "total": lambda d: d.total("~ x").to_frame(),
    "default": fitted(),
    "learnt constants": fitted("y ~ standardize(x) + bs(age, df=4) + pd.qcut(time, 2)"),
    "losses": fitted("y ~ gappy", subset="age > 40"),
    "gaussian": fitted("cost ~ x", family="gaussian"),
    "poisson": fitted(family="poisson", exposure="time"),
    "prior": fitted(method="prior"),
    "prior, model": fitted(method="prior", cov_type="model"),
    "ml": fitted(method="ml"),
    "none": fitted("cost ~ x", family="gaussian", method="none"),
    "firth": fitted(method="prior", bias="firth"),
    "king-zeng": fitted(method="prior", bias="king-zeng"),
    "joint": lambda d: tp.fit("y ~ x + g", d).wald_test("g").to_frame(),
    "standardize": lambda d: tp.fit("y ~ x + g", d, method="ml").standardize("g").to_frame(),
    "check_model": lambda d: tp.fit("y ~ x", d, method="prior").check_model().to_frame(),
    "performance": lambda d: tp.performance("y", d.data["p"] / 2, d).to_frame(),
    "cross_validate": lambda d: tp.cross_validate(tp.fit("y ~ x", d), 3, seed=1).to_frame(),
    "bagging": lambda d: tp.fit("y ~ x", d, method="bagging", n_estimators=3, seed=1).predict(
        {"x": [1]}
    ),
}


@pytest.mark.parametrize("small_sample", [True, False])
@pytest.mark.parametrize("kind", DESIGNS)
def test_every_estimate_and_variance(table, kind, small_sample):
    expanded = table.loc[table.index.repeat(table["n"])].reset_index(drop=True)
    grouped = DESIGNS[kind](table, frequency="n", small_sample=small_sample)
    whole, compared = DESIGNS[kind](expanded, small_sample=small_sample), 0
    for name, call in CALLS.items():
        try:
            expected = call(whole)
        except (ValueError, AttributeError) as refusal:
            with pytest.raises(type(refusal)):
                call(grouped)
            continue
        assert_allclose(call(grouped), expected, rtol=1e-5, atol=1e-9, err_msg=name)
        compared += 1
    assert compared >= 8


def test_a_hundred_million_people_are_never_expanded():
    frame = pd.DataFrame({"y": [1, 1, 0, 0], "x": [1, 0, 1, 0], "n": [3e6, 1e6, 48e6, 48e6]})
    for prevalence in (None, 0.01):
        design = tp.CaseControlDesign(frame, "y", prevalence, frequency="n")
        result = tp.fit("y ~ x", design)
        assert result.nobs == 100_000_000
        assert_allclose(
            [result.params["x"], result.bse["x"] ** 2], [np.log(3), sum(1 / frame["n"])], rtol=1e-5
        )
    with pytest.raises(ValueError, match="limit is 20,000,000"):
        tp.auc("y", "x", design)


def test_a_grouped_cohort_is_checked():
    table = (
        tp.datasets.wilms().astype({"histology": object}).value_counts(dropna=False).reset_index()
    )
    options = {"subset": "sampled", "frequency": "count"}
    assert not tp.TwoPhaseDesign(table, "~ relapse + local_histology", **options).check().unbalanced
    assert tp.TwoPhaseDesign(table, "relapse", **options).check().unbalanced == ["local_histology"]


@pytest.mark.parametrize("wrong", [0.5, -1, np.nan])
def test_frequencies_must_count_people(table, wrong):
    with pytest.raises(ValueError, match="'n' must count people"):
        tp.CaseControlDesign(
            table.assign(n=table["n"].mask(table["id"] == 4, wrong)), "y", frequency="n"
        )
