"""Nested case-control samples: drawing them, their weights, and planning."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import twophase as tp

OUTCOME = "Surv(time, died)"


def test_samuelsens_probabilities():
    cohort = pd.DataFrame(
        {"id": range(8), "time": [1, 2, 2, 2, 3, 4, 5, 6], "died": [1, 1, 1, 0, 1, 0, 1, 0]}
    )
    sets = pd.DataFrame(
        {"set": np.arange(10) // 2, "id": [0, 3, 1, 2, 2, 5, 4, 5, 6, 7], "case": [1, 0] * 5}
    )
    design = tp.NestedCaseControlDesign(cohort, OUTCOME, sets=sets, id="id")
    assert_allclose(1 / design.weights[[3, 5, 7]], [0.4047619, 0.6031746, 1], atol=1e-7)
    for changed, message in [
        (sets[2:], "must be the case of one set"),
        (sets.replace({"id": {7: 3}}), "not at risk"),
        (sets.replace({"id": {7: 9}}), "not in the cohort"),
    ]:
        with pytest.raises(ValueError, match=message):
            tp.NestedCaseControlDesign(cohort, OUTCOME, sets=changed, id="id")


def test_a_total_is_unbiased_over_all_draws_of_controls():
    cohort = pd.DataFrame(
        {
            "id": range(8),
            "time": range(1, 9),
            "died": [1, 0, 1, 0, 0, 0, 0, 0],
            "v": [5, 1, 4, 9, 2, 7, 3, 8],
        }
    )
    draws = []
    for first, second in product(range(1, 8), range(3, 8)):
        sets = pd.DataFrame(
            {"set": [0, 0, 1, 1], "id": [0, first, 2, second], "case": [1, 0, 1, 0]}
        )
        design = tp.NestedCaseControlDesign(cohort, OUTCOME, sets=sets, id="id", small_sample=False)
        draws.append(design.total("v").estimate.item())
    assert np.mean(draws) == pytest.approx(cohort["v"].sum())


@pytest.mark.parametrize(
    "options", [{}, {"matching": "z"}, {"matching": "z", "caliper": {"age": 1}}]
)
@pytest.mark.parametrize("outcome", [OUTCOME, "Surv(age, age + time, died)"])
def test_draws_follow_their_stated_chances_and_variance(followed, outcome, options):
    cohort, counts, totals = followed[:400], 0, []
    for seed in range(150):
        design = tp.draw_controls(
            cohort, outcome, 3, id="id", seed=seed, small_sample=False, **options
        )
        counts = counts + design.weights.reindex(cohort.index, fill_value=0)
        scheme = design._parts.scheme
        values = design.data[["age"]].to_numpy(float)
        totals.append([(scheme.weights @ values).item(), scheme.variance(values).phase_two.item()])
    assert (counts[counts > 0] / 150).mean() == pytest.approx(1, abs=0.03)
    estimates, variances = np.transpose(totals)
    # The pair term is approximate without nested risk sets, and errs high where they are tiny.
    assert 0.7 < variances.mean() / estimates.var() < (1.7 if "caliper" in options else 1.3)
    again = tp.NestedCaseControlDesign(cohort, outcome, sets=design.sets, id="id", **options)
    assert_allclose(again.weights, design.weights)


def test_the_default_is_the_conditional_fit_and_risks_are_weighted(followed):
    design = tp.draw_controls(followed.drop(columns="x"), OUTCOME, 2, id="id", seed=1)
    design = design.join(followed.set_index("id").loc[design.ids, ["x"]].reset_index())
    result, members = tp.fit(f"{OUTCOME} ~ x + z", design), design.sets.merge(followed)
    expected = tp.fit("case ~ x + z", tp.MatchedDesign(members, "case", sets="set"))
    assert_allclose(result.to_frame(), expected.to_frame())
    assert "hazard ratio" in result.to_frame(exp=True)
    with pytest.raises(ValueError, match="method='weighted'"):
        result.predict(time=5)
    weighted = tp.fit(f"{OUTCOME} ~ x + z", design, method="weighted")
    assert_allclose(weighted.params, result.params, atol=0.25)
    assert tp.fit("Surv(age, age + time, died) ~ x", design).cov_type == "design-based"
    assert tp.cross_validate(weighted, 3, time=5, seed=1).auc.estimate > 0.55


def test_fine_matching_refuses_what_it_would_bias(followed):
    design = tp.draw_controls(
        followed.assign(g=followed["id"] % 100), OUTCOME, 2, matching="g", seed=1
    )
    assert np.isfinite(tp.fit(f"{OUTCOME} ~ x", design).bse).all()
    for call in (
        lambda: design.survival(OUTCOME),
        lambda: design.mean("x"),
        lambda: tp.fit(f"{OUTCOME} ~ x", design, method="weighted"),
    ):
        with pytest.raises(ValueError, match="no chance of being drawn"):
            call()


def test_planning_for_a_cox_target(followed):
    target = {"formula": f"{OUTCOME} ~ x + z", "target": "x"}
    sizes = tp.allocate(followed, "died", 300, method="neyman", **target)
    assert sizes[1] == followed["died"].sum()
    table = (
        tp.power(followed, "died", 300, repetitions=150, seed=1, **target)
        .to_frame()
        .droplevel([1, 2])
    )
    assert_allclose(table["reported_se"], table["se"], rtol=0.2)
    assert table["se"]["everybody"] < table["se"][["case-cohort", "nested"]].min()
    assert table["se"][["case-cohort", "nested"]].max() < table["se"]["simple random"]


def test_matching_that_was_not_declared_is_named(followed):
    followed["old"] = 1 * (followed["x"] > 0.8)
    for matching, expected in [(None, False), ("old", True)]:
        sets = tp.draw_controls(followed, OUTCOME, 3, id="id", matching=matching, seed=1).sets
        design = tp.NestedCaseControlDesign(followed, OUTCOME, sets=sets, id="id", check=False)
        assert ("old" in design.check().unbalanced) == expected
