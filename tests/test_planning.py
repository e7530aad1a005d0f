import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twophase as tp

STRATA = "~ y + z"


def cohort_of(sizes):
    return pd.DataFrame({"h": np.repeat(np.arange(len(sizes)), sizes)})


@given(
    st.lists(st.tuples(st.integers(1, 9), st.floats(0.1, 20)), min_size=2, max_size=4),
    st.floats(0, 1),
)
def test_neyman_allocation_is_the_best_of_all(strata, fraction):
    sizes, spreads = map(np.array, zip(*strata, strict=True))
    least = np.minimum(sizes, 2)
    n = int(least.sum() + fraction * (sizes - least).sum())
    found = tp.allocate(cohort_of(sizes), "h", n, method="neyman", sd=dict(enumerate(spreads)))
    options = [o for o in itertools.product(*map(range, least, sizes + 1)) if sum(o) == n]
    assert tuple(found) in options
    variance = (sizes * spreads) ** 2
    assert (variance / found).sum() == pytest.approx(
        (variance / np.array(options)).sum(axis=1).min()
    )


def test_balanced_proportional_and_costs():
    cohort = cohort_of([6000, 3000, 990, 10])
    assert tp.allocate(cohort, "h", 400).tolist() == [130, 130, 130, 10]
    assert tp.allocate(cohort, "h", 1001, method="proportional").tolist() == [600, 300, 99, 2]
    options = {
        "method": "neyman",
        "sd": {0: 1, 1: 2, 2: 0, 3: 0},
        "costs": {0: 1, 1: 4, 2: 1, 3: 1},
    }
    assert tp.allocate(cohort, "h", 304, **options).tolist() == [200, 100, 2, 2]
    assert tp.allocate(cohort, "h", budget=604, **options).tolist() == [200, 100, 2, 2]
    for n, message in ((7, "minimum of 2"), (10_001, "more than the 10,000")):
        with pytest.raises(ValueError, match=message):
            tp.allocate(cohort, "h", n)


@pytest.mark.parametrize("target", ["x", "auc", ["x", "z"]])
def test_neyman_from_a_pilot_is_near_that_from_the_truth(cohort, target):
    cohort = pd.concat([cohort] * 8, ignore_index=True)
    options = {"method": "neyman", "formula": "y ~ x + z", "target": target}
    best = tp.allocate(cohort, STRATA, 600, **options)
    pilot = tp.draw(cohort, STRATA, 600, seed=1)
    hidden = cohort.drop(columns="x")
    for how in (
        {"pilot": pilot},
        {"pilot": pilot, "impute": "x ~ proxy + z + y"},
        {
            "impute": lambda rows, rng: rows.assign(
                x=0.75 * rows["proxy"] + rng.normal(0, 0.5, len(rows))
            )
        },
    ):
        assert_allclose(tp.allocate(hidden, STRATA, 600, **options, **how), best, rtol=0.3)


def test_proxies_without_spread_are_refused(cohort):
    with pytest.raises(ValueError, match="does not vary within any stratum"):
        tp.allocate(cohort, STRATA, 100, method="neyman", formula="y ~ z", target="z")


def test_draw_is_seeded_and_uniform(cohort):
    first = tp.draw(cohort, STRATA, 80, seed=1)
    assert first.table["sampled"].tolist() == [20] * 4
    assert first.ids.equals(tp.draw(cohort, STRATA, 80, seed=1).ids)
    assert "seed 1" in str(first)
    picks = np.concatenate([tp.draw(cohort_of([8]), "h", 2, seed=s).ids for s in range(400)])
    assert_allclose(np.bincount(picks), 100, atol=30)
    with pytest.raises(ValueError, match=r"stratum \(h=0\), which has 8"):
        tp.draw(cohort_of([8]), "h", {0: 9})


def test_two_waves_joined_by_id(cohort):
    cohort["id"] = "P" + cohort["id"].astype(str)
    hidden, laboratory = cohort.drop(columns=["x", "g"]), cohort.set_index("id")[["x", "g"]]
    first = tp.draw(hidden, STRATA, 60, seed=1, id="id")
    first = first.join(laboratory.loc[first.ids[::-1]].reset_index())
    more = tp.allocate(hidden, STRATA, 100, method="proportional", previous=first)
    second = tp.draw(hidden, STRATA, more, seed=1, previous=first)
    assert (len(second.ids), len(second.data), second.data["x"].count()) == (100, 160, 60)
    assert not set(second.ids) & set(first.ids)
    done = second.join(laboratory.loc[second.ids])
    expected = tp.TwoPhaseDesign(cohort, STRATA, subset=cohort["id"].isin(done.data["id"]))
    assert_allclose(*(tp.fit("y ~ x + g", each).to_frame() for each in (done, expected)))
    calibrated = [each.calibrate("y ~ x", impute="x ~ proxy").weights for each in (done, expected)]
    assert_allclose(*calibrated)
    assert not np.allclose(calibrated[0], done.weights, rtol=0.01)
    with pytest.raises(ValueError, match="or finer"):
        tp.draw(hidden, "~ y", 20, previous=first)


def test_bad_ids(cohort):
    design = tp.draw(cohort.drop(columns="x"), STRATA, 40, seed=1, id="id")
    measured = cohort.loc[cohort["id"].isin(design.ids), ["id", "x"]]
    for frame, message in [
        (cohort[["id", "x"]], "are unknown"),
        (pd.concat([measured, measured[:1]]), "repeated"),
        (measured.assign(age=1), "'age' already has other values"),
    ]:
        with pytest.raises(ValueError, match=message):
            design.join(frame)
    with pytest.warns(tp.TwoPhaseWarning, match="3 sampled rows got no measurement"):
        design.join(measured[3:])
    assert_allclose(design.join(measured.astype({"id": str})).data["x"], measured["x"])
    with pytest.raises(ValueError, match="repeated in the index"):
        _ = tp.draw(cohort.set_axis(cohort["z"].to_numpy()), STRATA, 40).ids


def test_power_agrees_with_drawing_and_fitting(cohort):
    cohort = pd.concat([cohort] * 4, ignore_index=True)
    options = {"formula": "y ~ x + z", "target": "x", "repetitions": 400, "seed": 1}
    methods = ["weighted", "prior", "ml"]
    result = tp.power(
        cohort, STRATA, [200, 400], methods=methods, allocations=["balanced", "neyman"], **options
    )
    table = result.to_frame()
    designs = [tp.draw(cohort, STRATA, 400, seed=s) for s in range(20)]
    for method in methods:
        expected = np.median([tp.fit("y ~ x + z", d, method=method).bse["x"] for d in designs])
        assert_allclose(
            table.loc[("balanced", method, 400), ["se", "reported_se"]], expected, rtol=0.12
        )
    se = table["se"]
    assert se["everybody"].item() < se["neyman", "weighted", 400] < se["balanced", "weighted", 400]
    assert se["balanced", "prior", 400] < se["simple random", "unweighted", 400]
    assert len(result.plot().lines) == 8


def test_power_holds_its_level_and_counts_failures(cohort):
    cohort["null"] = np.resize([0, 1], len(cohort))
    cohort = pd.concat([cohort, cohort.assign(null=1 - cohort["null"])], ignore_index=True)
    table = tp.power(cohort, "y", 300, formula="y ~ null", target="null", seed=1).to_frame()
    assert_allclose(table["power"], 0.05, atol=0.02)
    rare = tp.power(
        cohort,
        "y",
        40,
        formula="y ~ I(age > 67)",
        target="I(age > 67)[T.True]",
        repetitions=50,
        seed=1,
    )
    assert rare.to_frame()["failed"].iloc[0] > 10
